#include "server/rpc/dispatcher.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/bytes.h"
#include "core/check.h"
#include "rpc/byte_buffer.h"
#include "rpc/channel.h"

namespace binfleet {
namespace {

constexpr size_t kStockAnswerBytes = size_t{4} << 20;
// Messages quote the caller's text, and travel in trailers, which gRPC limits to 8 KiB.
constexpr size_t kMaxStatusBytes = 2000;

size_t MaxAnswerBytes(const grpc::ServerContextBase& context) {
  const auto header = context.client_metadata().find(kMaxAnswerHeader);
  size_t bytes = 0;
  const bool given = header != context.client_metadata().end() &&
                     absl::SimpleAtoi({header->second.data(), header->second.size()}, &bytes);
  return std::max(given ? bytes : 0, kStockAnswerBytes);
}

MonotonicTime JustBeforeDeadline(const grpc::ServerContextBase& context) {
  if (context.deadline() == std::chrono::system_clock::time_point::max()) return kNever;
  const absl::Duration left =
      absl::FromChrono(context.deadline() - std::chrono::system_clock::now());
  return MonotonicNow() + left - std::min(left / 4, 3 * kPollInterval);
}

class Reactor final : public ServerCall,
                      private grpc::ServerGenericBidiReactor,
                      public std::enable_shared_from_this<Reactor> {
 public:
  Reactor(grpc::GenericCallbackServerContext& context, Watchdog& watchdog, const Method* method)
      : method_(method),
        max_answer_bytes_(MaxAnswerBytes(context)),
        deadline_(JustBeforeDeadline(context)),
        timer_(std::in_place, watchdog, context) {}

  grpc::ServerGenericBidiReactor* Start(Authenticator& authenticator,
                                        const grpc::ServerContextBase& context) {
    self_ = shared_from_this();
    if (const absl::Status status = Admit(authenticator, context); !status.ok()) {
      Finish(status);
    } else if (method_->right.scope == RequiredRight::Scope::kPublic) {
      Dispatch({});
    } else {
      Read([this](ReceivedMessage first) { Dispatch(std::move(first)); });
    }
    OrderBeforeDone();
    return this;
  }

  const Caller& caller() const override { return caller_; }
  size_t max_answer_bytes() const override { return max_answer_bytes_; }
  bool has_deadline() const override { return deadline_ != kNever; }

  CancelCheck cancel_check() const override {
    return [self = shared_from_this()] {
      if (MonotonicNow() > self->deadline_) {
        return absl::DeadlineExceededError("the call's deadline has come");
      }
      return self->cancelled_ ? CallerLeft() : absl::OkStatus();
    };
  }

  void Read(std::function<void(ReceivedMessage)> done) override {
    on_read_ = std::move(done);
    const CallLimits& limits = *method_->limits;
    timer_->Start(method_->options.streams_requests ? limits.next_request : limits.request);
    StartRead(&request_);
  }

  void Write(const Packet& answer, std::function<void(absl::Status)> done) override {
    if (absl::Status status = Prepare(answer); !status.ok()) return done(std::move(status));
    on_write_ = std::move(done);
    StartWrite(&answer_);
  }

  void Finish(const absl::Status& status) override {
    BF_CHECK(!std::exchange(finished_, true));
    if (method_ != nullptr) timer_->Start(method_->limits->answer);
    OrderBeforeDone();
    grpc::ServerGenericBidiReactor::Finish(
        {static_cast<grpc::StatusCode>(status.code()),
         std::string(status.message().substr(0, kMaxStatusBytes))});
  }

  void Reply(const google::protobuf::MessageLite& answer) override {
    if (const absl::Status status = Prepare(Pack(answer)); !status.ok()) return Finish(status);
    BF_CHECK(!std::exchange(finished_, true));
    OrderBeforeDone();
    StartWriteAndFinish(&answer_, {}, grpc::Status::OK);
  }

 private:
  absl::Status Admit(Authenticator& authenticator, const grpc::ServerContextBase& context) {
    if (method_ == nullptr) return absl::UnimplementedError("");
    BF_RETURN_IF_ERROR(authenticator.CheckUser(context));
    if (method_->right.scope != RequiredRight::Scope::kPublic) {
      BF_ASSIGN_OR_RETURN(caller_, authenticator.Identify(context));
      if (method_->right.scope != RequiredRight::Scope::kAnyToken) {
        BF_RETURN_IF_ERROR(caller_.RequireOnSomeBook(method_->right.right));
      }
    }
    if (method_->limits->streams == nullptr) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(permit_, method_->limits->streams->Take());
    return absl::OkStatus();
  }

  void Dispatch(ReceivedMessage first) {
    if (method_->executor == nullptr || first.size() < method_->options.inline_bytes) {
      return method_->start(shared_from_this(), first);
    }
    method_->executor->Post(
        [self = self_, first = std::move(first)] { self->method_->start(self, first); });
  }

  absl::Status Prepare(const Packet& answer) {
    if (answer->size() > max_answer_bytes_) {
      return absl::ResourceExhaustedError(
          absl::StrCat("an answer takes ", FormatBytes(answer->size()), ", and this call allows ",
                       FormatBytes(max_answer_bytes_),
                       "; raise the client's limit, and give it in the header ", kMaxAnswerHeader));
    }
    answer_ = BorrowBytes({&answer, 1});
    timer_->Start(method_->limits->answer);
    return absl::OkStatus();
  }

  void OnReadDone(bool ok) override {
    timer_->Stop();
    auto bytes = ok ? std::make_shared<grpc::ByteBuffer>() : nullptr;
    if (ok) bytes->Swap(&request_);
    std::exchange(on_read_, nullptr)(ReceivedMessage(std::move(bytes)));
    OrderBeforeDone();
  }

  void OnWriteDone(bool ok) override {
    timer_->Stop();
    answer_.Clear();
    std::exchange(on_write_, nullptr)(ok ? absl::OkStatus() : CallerLeft());
    OrderBeforeDone();
  }

  void OnCancel() override {
    cancelled_ = true;
    OrderBeforeDone();
  }

  // gRPC runs OnDone after everything else. This repeats that order where ThreadSanitizer sees it.
  void OrderBeforeDone() { steps_.fetch_add(1, std::memory_order_release); }

  void OnDone() override {
    steps_.exchange(0, std::memory_order_acquire);
    timer_.reset();
    permit_.reset();
    self_.reset();  // It may be the last reference.
  }

  const Method* const method_;  // Null for one that is not served.
  const size_t max_answer_bytes_;
  const MonotonicTime deadline_;
  std::optional<Watchdog::Timer> timer_;
  std::shared_ptr<Reactor> self_;  // Until gRPC is done with the call.
  Caller caller_;
  StreamLimit::Permit permit_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<int> steps_ = 0;
  bool finished_ = false;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer answer_;
  std::function<void(ReceivedMessage)> on_read_;
  std::function<void(absl::Status)> on_write_;
};

}  // namespace

Dispatcher::Dispatcher(Authenticator& authenticator, Watchdog& watchdog,
                       const std::vector<const Service*>& services)
    : authenticator_(authenticator), watchdog_(watchdog) {
  for (const Service* service : services) {
    methods_.insert(service->methods().begin(), service->methods().end());
  }
}

grpc::ServerGenericBidiReactor* Dispatcher::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  const auto found = methods_.find(context->method());
  const Method* method = found == methods_.end() ? nullptr : &found->second;
  return std::make_shared<Reactor>(*context, watchdog_, method)->Start(authenticator_, *context);
}

}  // namespace binfleet
