#include "rpc/channel.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "core/status.h"
#include "google/protobuf/message_lite.h"
#include "grpc/grpc.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/security/credentials.h"
#include "rpc/byte_buffer.h"
#include "rpc/same_user.h"
#include "rpc/wait_observer.h"

namespace binfleet {
namespace {

std::shared_ptr<grpc::Channel> Open(const Channel& channel, const std::string& service) {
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
  std::shared_ptr<grpc::ChannelCredentials> transport = grpc::InsecureChannelCredentials();
  if (const std::string& authority = channel.credentials().authority; !authority.empty()) {
    transport = grpc::SslCredentials({.pem_root_certs = authority});
    arguments.SetSslTargetNameOverride(service.ends_with(".Worker") ? kWorkerName
                                                                    : kCoordinatorName);
  }
  return grpc::CreateCustomChannel("dns:///" + channel.address(), transport, arguments);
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

  absl::StatusOr<Lease> BeginCall(const Channel* owner, const std::string& service) {
    const std::lock_guard lock(mutex_);
    auto& [channel, listener_checked] = channels_[owner];
    const grpc_connectivity_state state =
        channel == nullptr ? GRPC_CHANNEL_IDLE : channel->GetState(false);
    // Before each new connection, since another user can take the port of a fleet that has ended.
    if (state != GRPC_CHANNEL_READY || !listener_checked) {
      const absl::StatusOr<bool> checked = CheckListener(*owner);
      listener_checked = checked.value_or(false);
      if (!checked.ok()) {
        channel.reset();
        return checked.status();
      }
    }
    // A channel that has failed to connect refuses calls until gRPC next polls it, which in a
    // client is every five seconds. The callers pace their attempts, so each gets a real one.
    if (channel == nullptr || state == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      channel = Open(*owner, service);
    }
    ++calls_;
    return Lease{std::unique_ptr<Runtime, EndCall>(this), channel};
  }

  void Close(const Channel* owner) {
    const std::lock_guard lock(mutex_);
    if (!broken_) channels_.erase(owner);
  }

 private:
  struct OpenChannel {
    std::shared_ptr<grpc::Channel> channel;
    bool listener_checked = false;
  };

  static constexpr absl::Duration kCallsGrace = absl::Milliseconds(250);
  static constexpr absl::Duration kStopGrace = absl::Seconds(5);

  Runtime() {
#ifdef NDEBUG
    // Debian builds Abseil with this on. Each lock in gRPC then walks a graph under a global lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
#endif
    pthread_atfork([] { Get().BeforeFork(); }, [] { Get().AfterFork(false); },
                   [] { Get().AfterFork(true); });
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
    if (!result_) {
      Abort(absl::CancelledError());
      Finish().IgnoreError();
    }
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  bool Write(std::span<const Packet> pieces, bool last) {
    if (result_) return false;
    grpc::WriteOptions options;
    if (last) options.set_last_message();
    stream_->Write(BorrowBytes(pieces), options, this);
    return Await();
  }

  bool Read(google::protobuf::MessageLite& message) {
    if (result_) return false;
    grpc::ByteBuffer buffer;
    stream_->Read(&buffer, this);
    if (!Await()) return false;
    if (!ParseBytes(buffer, message)) {
      Abort(absl::InternalError(absl::StrCat("the answer to ", method_, " is malformed")));
    }
    return aborted_.ok();
  }

  absl::Status Finish() {
    if (!result_) {
      grpc::Status status;
      stream_->Finish(&status, this);
      Await();
      result_ = FromPeer(status, method_);
    }
    return aborted_.ok() ? *result_ : aborted_;
  }

 private:
  void Abort(absl::Status why) {
    aborted_.Update(std::move(why));
    context_.TryCancel();
  }

  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    // The steps that follow a failure are no sign of the peer.
    if (!failed_) began_ = MonotonicNow();
    while (true) {
      // By the clock, so that a stream of quick operations can be interrupted too.
      if (const MonotonicTime now = MonotonicNow(); now >= next_poll_) {
        next_poll_ = now + kPollInterval;
        absl::Status go_on = aborted_.ok() && wait_ ? wait_() : absl::OkStatus();
        if (aborted_.ok() && go_on.ok()) go_on = WaitObserver::Poll(began_);
        if (!go_on.ok()) Abort(std::move(go_on));
      }
      if (queue_.AsyncNext(&tag, &ok, ToGprTime(next_poll_ - MonotonicNow())) !=
          grpc::CompletionQueue::TIMEOUT) {
        failed_ = failed_ || !ok;
        return ok && aborted_.ok();
      }
    }
  }

  const Runtime::Lease lease_;  // First, so that it ends last.
  const std::string method_;
  const CancelCheck wait_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  MonotonicTime next_poll_ = MonotonicNow() + kPollInterval;
  MonotonicTime began_;  // Of the present operation.
  bool failed_ = false;
  absl::Status aborted_;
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
  BF_ASSIGN_OR_RETURN(Runtime::Lease lease, Runtime::Get().BeginCall(this, service_));
  return std::move(lease.channel);
}

Call Channel::Start(const char* method, CancelCheck wait) const {
  if (Runtime::Get().broken()) return Call(std::unique_ptr<Call::Impl>());
  // A whole path names a method of another service of the same peer, such as its health check.
  std::string path = *method == '/' ? method : absl::StrCat("/", service_, "/", method);
  absl::StatusOr<Runtime::Lease> lease = Runtime::Get().BeginCall(this, service_);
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
