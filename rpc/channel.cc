#include "rpc/channel.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "core/status.h"
#include "google/protobuf/message_lite.h"
#include "grpc/grpc.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/security/credentials.h"
#include "rpc/byte_buffer.h"
#include "rpc/fleet_name.h"
#include "rpc/name_lookup.h"
#include "rpc/same_user.h"
#include "rpc/wait_observer.h"

namespace binfleet {
namespace {

absl::StatusOr<std::shared_ptr<grpc::Channel>> Open(const Channel& channel,
                                                    const std::string& service,
                                                    const std::string& target) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // A connection carries about 1 GB/s, so channels must not share one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Batch nodes often set http_proxy for the web, which is no way into a cluster.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Callers replay by themselves; gRPC would buffer every message for it.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // This is the time for connecting, by default 20 s, after which gRPC tries a name's next address.
  if (absl::StrContains(target, ',')) arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5'000);
  const std::string& authority = channel.credentials().authority;
  if (authority.empty()) {
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, channel.address());
    return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
  }
  BF_ASSIGN_OR_RETURN(std::string fleet_name, FindFleetName(authority));
  if (fleet_name.empty()) fleet_name = kCoordinatorName;
  // It is sent as SNI and as HTTP/2's authority, and the certificate must have it.
  arguments.SetSslTargetNameOverride(service.ends_with(".Worker") ? kWorkerName : fleet_name);
  return grpc::CreateCustomChannel(target, grpc::SslCredentials({.pem_root_certs = authority}),
                                   arguments);
}

bool HasEnded(const NameLookup& lookup, absl::Duration within = absl::ZeroDuration()) {
  return lookup.wait_for(absl::ToChronoNanoseconds(within)) == std::future_status::ready;
}

// Polls the caller's checks, as a call that waits does.
absl::Status AwaitLookup(const NameLookup& lookup, const CancelCheck& wait) {
  const MonotonicTime began = MonotonicNow();
  while (!HasEnded(lookup, kPollInterval)) {
    if (wait) BF_RETURN_IF_ERROR(wait());
    BF_RETURN_IF_ERROR(WaitObserver::Poll(began));
  }
  return absl::OkStatus();
}

// False if the check must be made again, since nobody listens yet.
absl::StatusOr<bool> CheckListener(const Channel& channel) {
  const Credentials& credentials = channel.credentials();
  const absl::StatusOr<HostPort> address = HostPort::Parse(channel.address());
  if (credentials.insecure || !credentials.authority.empty() || !address.ok() ||
      !address->loopback()) {
    return true;
  }
  return CheckListenerIsSameUser(*address);
}

// This process's use of gRPC. A child hangs if it is forked while gRPC runs, and gRPC stops only
// with its last channel. So all channels close before a fork, and open again when next needed.
class Runtime {
 public:
  // Counts a call for as long as any of its gRPC objects live.
  struct EndCall {
    void operator()(Runtime* runtime) const { --runtime->calls_; }
  };
  struct Lease {
    std::unique_ptr<Runtime, EndCall> call;
    std::shared_ptr<grpc::Channel> channel;
  };

  static Runtime& Get() {
    static auto* const runtime = new Runtime;
    return *runtime;
  }

  // The process was forked while gRPC ran. It must not touch gRPC, not even to free anything.
  bool broken() const { return broken_; }

  absl::StatusOr<Lease> BeginCall(const Channel* owner, const std::string& service,
                                  const CancelCheck& wait) {
    std::unique_lock lock(mutex_);
    std::string target;
    if (channels_[owner].NeedsOpening()) {
      BF_ASSIGN_OR_RETURN(target, Resolve(owner, lock, wait));
    }
    OpenChannel& open = channels_[owner];
    // Before each new connection, since another user can take the port of a fleet that has ended.
    if (open.state() != GRPC_CHANNEL_READY || !open.listener_checked) {
      const absl::StatusOr<bool> checked = CheckListener(*owner);
      open.listener_checked = checked.value_or(false);
      if (!checked.ok()) {
        open.channel.reset();
        return checked.status();
      }
    }
    // Another thread may have opened it meanwhile.
    if (!target.empty() && open.NeedsOpening()) {
      BF_ASSIGN_OR_RETURN(open.channel, Open(*owner, service, target));
      open.opened_at = MonotonicNow();
    }
    ++calls_;
    return Lease{std::unique_ptr<Runtime, EndCall>(this), open.channel};
  }

  void Close(const Channel* owner) {
    const std::lock_guard lock(mutex_);
    if (!broken_) channels_.erase(owner);
  }

 private:
  static constexpr absl::Duration kCallsGrace = absl::Milliseconds(250);
  static constexpr absl::Duration kStopGrace = absl::Seconds(5);
  // A new channel is idle until its first call has started.
  static constexpr absl::Duration kFirstCallGrace = absl::Seconds(1);

  struct OpenChannel {
    grpc_connectivity_state state() const {
      return channel == nullptr ? GRPC_CHANNEL_SHUTDOWN : channel->GetState(false);
    }

    // A channel that has failed to connect refuses calls until gRPC next polls it, which in a
    // client is every five seconds. The callers pace their attempts, so each gets a real one. An
    // idle channel has lost its connection, and the name may have moved since.
    bool NeedsOpening() const {
      const grpc_connectivity_state now = state();
      if (now == GRPC_CHANNEL_IDLE) return MonotonicNow() > opened_at + kFirstCallGrace;
      return now == GRPC_CHANNEL_SHUTDOWN || now == GRPC_CHANNEL_TRANSIENT_FAILURE;
    }

    std::shared_ptr<grpc::Channel> channel;
    MonotonicTime opened_at;
    bool listener_checked = false;
    // It outlasts a caller that gives up, so that a slow resolver serves a later one.
    NameLookup lookup;
  };

  Runtime() {
#ifdef NDEBUG
    // Debian builds Abseil with this on. Each lock in gRPC then walks a graph under a global lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
#endif
    pthread_atfork([] { Get().BeforeFork(); }, [] { Get().AfterFork(false); },
                   [] { Get().AfterFork(true); });
  }

  // Lets go of the lock while it waits, so a fork may empty `channels_` meanwhile.
  absl::StatusOr<std::string> Resolve(const Channel* owner, std::unique_lock<std::mutex>& lock,
                                      const CancelCheck& wait) {
    if (NameLookup& kept = channels_[owner].lookup; !kept.valid()) {
      kept = StartLookup(owner->address());
    }
    const NameLookup lookup = channels_[owner].lookup;
    if (!HasEnded(lookup)) {
      lock.unlock();
      BF_RETURN_IF_ERROR(AwaitLookup(lookup, wait));
      lock.lock();
    }
    if (NameLookup& kept = channels_[owner].lookup; kept.valid() && HasEnded(kept)) kept = {};
    return lookup.get();
  }

  static bool Within(absl::Duration limit, absl::FunctionRef<bool()> done) {
    const MonotonicTime deadline = MonotonicNow() + limit;
    while (!done() && MonotonicNow() < deadline) absl::SleepFor(absl::Milliseconds(1));
    return done();
  }

  void BeforeFork() {
    mutex_.lock();
    stopped_ = !broken_ && Within(kCallsGrace, [this] { return calls_ == 0; });
    if (!stopped_) return;
    channels_.clear();
    stopped_ = Within(kStopGrace, [] { return grpc_is_initialized() == 0; });
  }

  void AfterFork(bool in_child) {
    if (in_child) broken_ = !stopped_;
    mutex_.unlock();
  }

  // Guards the next two. In a child, an absl::Mutex would still queue the parent's threads.
  std::mutex mutex_;
  std::map<const Channel*, OpenChannel> channels_;
  bool stopped_ = false;
  std::atomic<int> calls_ = 0;
  std::atomic<bool> broken_ = false;
};

gpr_timespec ToGprTime(absl::Duration from_now) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos(absl::ToInt64Nanoseconds(from_now), GPR_TIMESPAN));
}

}  // namespace

absl::Status FromPeer(const grpc::Status& status, const std::string& method) {
  if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED && status.error_message().empty()) {
    return absl::UnimplementedError(
        absl::StrCat("what answers at the address does not serve ", method,
                     "; it is another kind of server, or another release of binfleet"));
  }
  // gRPC cancels the calls of a server that stops. To the caller that is a broken connection.
  if (status.error_code() == grpc::StatusCode::CANCELLED) {
    return absl::UnavailableError(
        "it ended the call: it is stopping, or the caller stalled for longer than --task-timeout "
        "or --read-timeout");
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

Packet Pack(const google::protobuf::MessageLite& message) {
  return std::make_shared<const std::string>(message.SerializeAsString());
}

// Runs one operation at a time on a queue of its own.
class Call::Impl {
 public:
  Impl(Runtime::Lease lease, std::string method, const std::string& token, CancelCheck wait)
      : lease_(std::move(lease)),
        method_(std::move(method)),
        wait_(std::move(wait)),
        stub_(lease_.channel) {
    if (!token.empty()) context_.AddMetadata("authorization", "Bearer " + token);
    context_.AddMetadata(kMaxAnswerHeader, "2147483647");
    // The metadata then travels with the first message, and starting has no event of its own.
    context_.set_initial_metadata_corked(true);
    stream_ = stub_.PrepareCall(&context_, method_, &queue_);
    stream_->StartCall(this);
  }

  ~Impl() {
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  static void Destroy(std::unique_ptr<Impl> call) {
    if (!call->result_) {
      call->Abort(absl::CancelledError());
      call->Finish().IgnoreError();
    }
    if (!call->stuck_) return;
    call->wait_ = nullptr;
    std::thread([call = std::move(call)]() mutable { call.reset(); }).detach();
  }

  bool Write(std::span<const Packet> pieces, bool last) {
    if (result_ || stuck_) return false;
    grpc::WriteOptions options;
    if (last) options.set_last_message();
    stream_->Write(BorrowBytes(pieces), options, this);
    return Await();
  }

  bool Read(google::protobuf::MessageLite& message) {
    if (result_ || stuck_) return false;
    stream_->Read(&received_, this);
    if (!Await()) return false;
    if (!ParseBytes(received_, message)) {
      Abort(absl::InternalError(absl::StrCat("the answer to ", method_, " is malformed")));
    }
    return aborted_.ok();
  }

  absl::Status Finish() {
    if (!result_ && !stuck_) {
      stream_->Finish(&status_, this);
      Await();
      if (!stuck_) result_ = FromPeer(status_, method_);
    }
    return aborted_.ok() ? *result_ : aborted_;
  }

 private:
  // gRPC holds back even a cancelled operation while its socket is full, which with a frozen peer
  // lasts until the connection times out. After this long, it is left to a thread of its own.
  static constexpr absl::Duration kCancelGrace = absl::Milliseconds(250);

  void Abort(absl::Status why) {
    if (aborted_.ok()) aborted_at_ = MonotonicNow();
    aborted_.Update(std::move(why));
    context_.TryCancel();
  }

  // Empty if the operation has not ended by then, and otherwise whether it succeeded.
  std::optional<bool> Next(absl::Duration limit) {
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, ToGprTime(limit)) == grpc::CompletionQueue::TIMEOUT) return {};
    failed_ = failed_ || !ok;
    return ok && aborted_.ok();
  }

  bool Await() {
    // The steps that follow a failure are no sign of the peer.
    if (!failed_) began_ = MonotonicNow();
    while (true) {
      // By the clock, so that a stream of quick operations can be interrupted too.
      if (const MonotonicTime now = MonotonicNow(); now >= next_poll_) {
        next_poll_ = now + kPollInterval;
        absl::Status go_on = aborted_.ok() && wait_ ? wait_() : absl::OkStatus();
        if (aborted_.ok() && go_on.ok()) {
          go_on = WaitObserver::Poll(began_);
          // On a slow link a probe waits behind the data, so progress outweighs its silence.
          const auto ended = absl::IsUnavailable(go_on) ? Next(absl::ZeroDuration()) : std::nullopt;
          if (ended) return *ended;
        }
        if (!go_on.ok()) Abort(std::move(go_on));
      }
      if (const std::optional<bool> ended = Next(next_poll_ - MonotonicNow())) return *ended;
      stuck_ = !aborted_.ok() && MonotonicNow() > aborted_at_ + kCancelGrace;
      if (stuck_) return false;
    }
  }

  const Runtime::Lease lease_;  // First, so that it ends last.
  const std::string method_;
  CancelCheck wait_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer
      received_;  // These two are members since a stuck operation still writes to them.
  grpc::Status status_;
  MonotonicTime next_poll_ = MonotonicNow() + kPollInterval;
  MonotonicTime began_;  // Of the present operation.
  bool failed_ = false;
  absl::Status aborted_;
  MonotonicTime aborted_at_;
  bool stuck_ = false;  // It was aborted, and an operation is still under way.
  std::optional<absl::Status> result_;
};

Call::Call(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Call::Call(absl::Status refusal) : refusal_(std::move(refusal)) {}
Call::Call(Call&&) noexcept = default;

Call& Call::operator=(Call&& other) noexcept {
  const Call ended(std::exchange(impl_, std::move(other.impl_)));
  refusal_ = std::move(other.refusal_);
  return *this;
}

Call::~Call() {
  if (Runtime::Get().broken()) std::ignore = impl_.release();
  if (impl_ != nullptr) Impl::Destroy(std::move(impl_));
}

bool Call::Write(std::span<const Packet> pieces, bool last) {
  return !Runtime::Get().broken() && refusal_.ok() && impl_->Write(pieces, last);
}

bool Call::Read(google::protobuf::MessageLite& message) {
  return !Runtime::Get().broken() && refusal_.ok() && impl_->Read(message);
}

absl::Status Call::Finish() {
  BF_RETURN_IF_ERROR(refusal_);
  if (!Runtime::Get().broken()) return impl_->Finish();
  return absl::FailedPreconditionError(
      "this process was forked during a call to the fleet or a large task, so it cannot connect; "
      "fork between tasks, or start processes with the 'spawn' method");
}

absl::Status Call::FinishWith(google::protobuf::MessageLite& answer) {
  const bool answered = Read(answer);
  BF_RETURN_IF_ERROR(Finish());
  return answered ? absl::OkStatus() : absl::InternalError("the call ended without an answer");
}

Channel::Channel(std::string address, std::string service, Credentials credentials)
    : address_(std::move(address)),
      service_(std::move(service)),
      credentials_(std::move(credentials)) {
  if (!credentials_.CheckFor(address_).ok()) credentials_.token.clear();
}

Channel::~Channel() { Runtime::Get().Close(this); }

absl::StatusOr<std::shared_ptr<grpc::Channel>> Channel::Connect() const {
  BF_ASSIGN_OR_RETURN(Runtime::Lease lease, Runtime::Get().BeginCall(this, service_, nullptr));
  return std::move(lease.channel);
}

void Channel::Reconnect() const { Runtime::Get().Close(this); }

Call Channel::Start(const char* method, CancelCheck wait) const {
  if (Runtime::Get().broken()) return Call(std::unique_ptr<Call::Impl>());
  // A whole path names a method of another service of the same peer, such as its health check.
  std::string path = *method == '/' ? method : absl::StrCat("/", service_, "/", method);
  absl::StatusOr<Runtime::Lease> lease = Runtime::Get().BeginCall(this, service_, wait);
  if (!lease.ok()) return Call(lease.status());
  return Call(std::make_unique<Call::Impl>(*std::move(lease), std::move(path), credentials_.token,
                                           std::move(wait)));
}

Call Channel::Send(const char* method, const google::protobuf::MessageLite& request,
                   CancelCheck wait) const {
  Call call = Start(method, std::move(wait));
  call.Write(Pack(request), true);  // If it fails, Finish says why.
  return call;
}

}  // namespace binfleet
