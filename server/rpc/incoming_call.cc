#include "server/rpc/incoming_call.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/bytes.h"
#include "core/check.h"
#include "core/status.h"
#include "rpc/channel.h"

namespace binfleet {
namespace {

constexpr size_t kStockAnswerBytes = size_t{4} << 20;
// Messages quote the caller's text, and travel in trailers, which gRPC limits to 8 KiB.
constexpr size_t kMaxStatusBytes = 2000;

CallHeaders HeadersOf(const grpc::ServerContextBase& context) {
  const auto find = [&all = context.client_metadata()](const char* name) {
    const auto found = all.find(name);
    return found == all.end() ? "" : std::string(found->second.data(), found->second.size());
  };
  size_t bytes = 0;
  const bool has_bytes = absl::SimpleAtoi(find(kMaxAnswerHeader), &bytes);
  return {find("authorization"), std::max(has_bytes ? bytes : 0, kStockAnswerBytes),
          context.deadline(), !find(kForwardedHeader).empty()};
}

MonotonicTime JustBefore(std::chrono::system_clock::time_point deadline) {
  const absl::Duration left = absl::FromChrono(deadline - std::chrono::system_clock::now());
  return MonotonicNow() + left - std::min(left / 4, 3 * kPollInterval);
}

// Whether the status says anything about the fleet.
bool IsRefusal(const absl::Status& status) {
  return !status.ok() && !absl::IsUnavailable(status) && !absl::IsCancelled(status) &&
         !absl::IsDeadlineExceeded(status) && !absl::IsUnauthenticated(status) &&
         !absl::IsPermissionDenied(status);
}

}  // namespace

void IncomingCall::Listen(const Host& host, grpc::ServerCompletionQueue& queue) {
  const auto call = std::make_shared<IncomingCall>(host);
  Stream& stream = *call->stream_;
  const absl::MutexLock lock(&call->mutex_);
  void* const ended = call->Begin([&self = *call, &stream](bool /*ok*/) {
    if (stream.context.IsCancelled()) self.NoteCancelled(CallerLeft());
  });
  stream.context.AsyncNotifyWhenDone(ended);
  host.service.RequestCall(&stream.context, &stream.messages, &queue, &queue,
                           call->Begin([&host, &queue, &self = *call, ended](bool ok) {
                             if (!ok) return host.queues.Discard(ended);
                             Listen(host, queue);
                             self.Start();
                           }));
}

void* IncomingCall::Begin(std::function<void(bool)> done) {
  ++uses_;
  return host_.queues.Tag([self = shared_from_this(), done = std::move(done)](bool ok) mutable {
    std::exchange(done, nullptr)(ok);
    self->Release();
  });
}

void IncomingCall::Release() {
  std::function<void()> on_cancel;
  {
    const absl::MutexLock lock(&mutex_);
    if (--uses_ > 0) return;
    on_cancel.swap(on_cancel_);
  }
  stream_.reset();
  on_cancel = nullptr;
  if (routes_ != nullptr) routes_->RemoveCall(this);
}

void IncomingCall::Start() {
  headers_ = HeadersOf(stream_->context);
  if (has_deadline()) deadline_ = JustBefore(headers_.deadline);
  stream_->timer.emplace(host_.watchdog, stream_->context);
  if (const absl::Status status = Admit(); !status.ok()) return End(status, nullptr);
  if (method_->right.scope == RequiredRight::Scope::kPublic) return Dispatch({});
  Read([this](ReceivedMessage first) { Dispatch(std::move(first)); });
}

absl::Status IncomingCall::Admit() {
  const grpc::GenericServerContext& context = stream_->context;
  routes_ = host_.find_routes(context.method());
  method_ = routes_->Find(context.method());
  if (absl::Status open = routes_->AddCall(shared_from_this()); !open.ok()) {
    method_ = nullptr;  // Its service may have gone.
    return open;
  }
  if (method_ == nullptr) return absl::UnimplementedError("");
  BF_RETURN_IF_ERROR(host_.authenticator.CheckUser(context));
  if (method_->right.scope != RequiredRight::Scope::kPublic) {
    BF_ASSIGN_OR_RETURN(caller_, host_.authenticator.Identify(context));
    if (method_->right.scope != RequiredRight::Scope::kAnyToken) {
      BF_RETURN_IF_ERROR(caller_.RequireOnSomeBook(method_->right.right));
    }
  }
  if (method_->limits->streams == nullptr) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(stream_->permit, method_->limits->streams->Take());
  return absl::OkStatus();
}

void IncomingCall::Dispatch(ReceivedMessage first) {
  const bool is_inline =
      method_->executor == nullptr || first.size() < method_->options.inline_bytes;
  auto start = [self = shared_from_this(), first = std::move(first)] {
    self->method_->start(self, first);
  };
  if (method_->options.confirms_first && *method_->confirmation) {
    return (*method_->confirmation)(
        [this, start = std::move(start)](const absl::Status& confirmed) {
          confirmed.ok() ? method_->executor->Post(start) : End(confirmed, nullptr);
        });
  }
  is_inline ? start() : method_->executor->Post(std::move(start));
}

CancelCheck IncomingCall::cancel_check() const {
  return [self = shared_from_this()] {
    if (MonotonicNow() > self->deadline_) {
      return absl::DeadlineExceededError("the call's deadline has come");
    }
    if (!self->cancelled_) return absl::OkStatus();
    const absl::MutexLock lock(&self->mutex_);
    return self->cancellation_;
  };
}

void IncomingCall::OnCancel(std::function<void()> cancel) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (!cancelled_) return on_cancel_.swap(cancel);
  lock.Release();
  cancel();
}

void IncomingCall::NoteCancelled(const absl::Status& cause) {
  absl::ReleasableMutexLock lock(&mutex_);
  cancellation_.Update(cause);
  cancelled_ = true;
  const std::function<void()> cancel = std::exchange(on_cancel_, nullptr);
  lock.Release();
  if (cancel) cancel();
}

void IncomingCall::Read(std::function<void(ReceivedMessage)> done) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (closed_) {
    lock.Release();
    return done({});
  }
  const CallLimits& limits = *method_->limits;
  stream_->timer->Start(method_->options.streams_requests ? limits.next_request : limits.request);
  stream_->messages.Read(&stream_->request, Begin([this, done = std::move(done)](bool ok) {
    stream_->timer->Stop();
    done(ok ? ReceivedMessage(stream_->request) : ReceivedMessage());
  }));
}

absl::Status IncomingCall::CheckSize(size_t answer_bytes) const {
  if (answer_bytes <= max_answer_bytes()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("an answer takes ", FormatBytes(answer_bytes), ", and this call allows ",
                   FormatBytes(max_answer_bytes()),
                   "; raise the client's limit, and give it in the header ", kMaxAnswerHeader));
}

void IncomingCall::WriteBytes(const grpc::ByteBuffer& answer,
                              std::function<void(absl::Status)> done) {
  if (absl::Status fits = CheckSize(answer.Length()); !fits.ok()) return done(std::move(fits));
  absl::ReleasableMutexLock lock(&mutex_);
  if (closed_) {
    lock.Release();
    return done(CallerLeft());
  }
  writing_ = true;
  stream_->timer->Start(method_->limits->answer);
  stream_->messages.Write(answer, Begin([this, done = std::move(done)](bool ok) {
                            stream_->timer->Stop();
                            {
                              const absl::MutexLock written(&mutex_);
                              writing_ = false;
                              if (closed_) SendStatus(cancellation_, nullptr);  // For Abort.
                            }
                            done(ok ? absl::OkStatus() : CallerLeft());
                          }));
}

void IncomingCall::Finish(const absl::Status& status) {
  if (!IsRefusal(status) || !*method_->confirmation || cancelled_) return End(status, nullptr);
  (*method_->confirmation)([self = shared_from_this(), status](const absl::Status& confirmed) {
    self->End(confirmed.ok() ? status : confirmed, nullptr);
  });
}

void IncomingCall::Reply(const google::protobuf::MessageLite& answer) {
  const Packet packet = Pack(answer);
  if (const absl::Status fits = CheckSize(packet->size()); !fits.ok()) return Finish(fits);
  const grpc::ByteBuffer bytes = BorrowBytes({&packet, 1});
  End(absl::OkStatus(), &bytes);
}

void IncomingCall::End(const absl::Status& status, const grpc::ByteBuffer* answer) {
  {
    const absl::MutexLock lock(&mutex_);
    BF_CHECK(!std::exchange(finished_, true));
    if (!closed_) SendStatus(status, answer);
  }
  Release();
}

void IncomingCall::SendStatus(const absl::Status& status, const grpc::ByteBuffer* answer) {
  closed_ = true;
  if (method_ != nullptr) stream_->timer->Start(method_->limits->answer);
  void* const sent = Begin([](bool /*ok*/) {});
  if (answer != nullptr)
    return stream_->messages.WriteAndFinish(*answer, {}, grpc::Status::OK, sent);
  stream_->messages.Finish({static_cast<grpc::StatusCode>(status.code()),
                            std::string(status.message().substr(0, kMaxStatusBytes))},
                           sent);
}

void IncomingCall::Abort(const absl::Status& cause) {
  {
    const absl::MutexLock lock(&mutex_);
    if (closed_) return;
    if (writing_) {  // The status follows the answer, since CANCELLED would not say to try again.
      closed_ = true;
      cancellation_.Update(cause);
    } else {
      SendStatus(cause, nullptr);
    }
  }
  NoteCancelled(cause);
}

}  // namespace binfleet
