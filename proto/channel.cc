#include "proto/channel.h"

#include <chrono>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/synchronization/mutex.h"
#include "core/status.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "grpcpp/security/credentials.h"

namespace binfleet {
namespace {

std::shared_ptr<grpc::Channel> Open(const std::string& address) {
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
  return grpc::CreateCustomChannel("dns:///" + address, grpc::InsecureChannelCredentials(),
                                   arguments);
}

grpc::ByteBuffer Borrow(const Packet& packet) {
  const grpc::Slice slice(
      const_cast<char*>(packet->data()), packet->size(),
      [](void* kept) { delete static_cast<Packet*>(kept); }, new Packet(packet));
  return {&slice, 1};
}

}  // namespace

Packet Pack(const google::protobuf::MessageLite& message) {
  return std::make_shared<const std::string>(message.SerializeAsString());
}

absl::StatusOr<HostPort> HostPort::Parse(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon == std::string::npos || colon == 0 || address.find('/') != std::string::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 0 || port > UINT16_MAX) {
    return Invalid("the address '", address, "' is not of the form HOST:PORT");
  }
  return HostPort{address.substr(0, colon), port};
}

std::string HostPort::text() const { return absl::StrCat(host, ":", port); }

// Runs one operation at a time on a queue of its own.
class Call::Impl {
 public:
  Impl(std::shared_ptr<grpc::Channel> channel, std::string method, KeepWaiting wait)
      : method_(std::move(method)), wait_(std::move(wait)), stub_(std::move(channel)) {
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

  bool Write(const Packet& packet, bool last) {
    if (result_) return false;
    grpc::WriteOptions options;
    if (last) options.set_last_message();
    stream_->Write(Borrow(packet), options, this);
    return Await();
  }

  bool Read(google::protobuf::MessageLite& message) {
    if (result_) return false;
    grpc::ByteBuffer buffer;
    stream_->Read(&buffer, this);
    if (!Await()) return false;
    using Traits = grpc::SerializationTraits<google::protobuf::MessageLite>;
    if (!Traits::Deserialize(&buffer, &message).ok()) {
      Abort(absl::InternalError(absl::StrCat("the answer to ", method_, " is malformed")));
    }
    return aborted_.ok();
  }

  absl::Status Finish() {
    if (!result_) {
      grpc::Status status;
      stream_->Finish(&status, this);
      Await();
      result_ =
          absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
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
    while (true) {
      // By the clock, so that a stream of quick operations can be interrupted too.
      if (const absl::Time now = absl::Now(); now >= next_poll_) {
        next_poll_ = now + kPollInterval;
        absl::Status go_on = aborted_.ok() && wait_ ? wait_() : absl::OkStatus();
        if (!go_on.ok()) Abort(std::move(go_on));
      }
      if (queue_.AsyncNext(&tag, &ok, absl::ToChronoTime(next_poll_)) !=
          grpc::CompletionQueue::TIMEOUT) {
        return ok && aborted_.ok();
      }
    }
  }

  const std::string method_;
  const KeepWaiting wait_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  absl::Time next_poll_ = absl::Now() + kPollInterval;
  absl::Status aborted_;
  std::optional<absl::Status> result_;
};

Call::Call(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Call::Call(Call&&) noexcept = default;
Call& Call::operator=(Call&&) noexcept = default;
Call::~Call() = default;

bool Call::Write(const Packet& packet, bool last) { return impl_->Write(packet, last); }
bool Call::Read(google::protobuf::MessageLite& message) { return impl_->Read(message); }
absl::Status Call::Finish() { return impl_->Finish(); }

absl::Status Call::FinishWith(google::protobuf::MessageLite& answer) {
  const bool answered = Read(answer);
  BF_RETURN_IF_ERROR(Finish());
  return answered ? absl::OkStatus() : absl::InternalError("the call ended without an answer");
}

class Channel::Impl {
 public:
  Impl(std::string address, std::string service)
      : address(std::move(address)), service(std::move(service)) {}

  std::shared_ptr<grpc::Channel> Get() ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    if (channel_ == nullptr) channel_ = Open(address);
    return channel_;
  }

  const std::string address;
  const std::string service;

 private:
  absl::Mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_ ABSL_GUARDED_BY(mutex_);
};

Channel::Channel(std::string address, std::string service)
    : impl_(std::make_unique<Impl>(std::move(address), std::move(service))) {}

Channel::~Channel() = default;

const std::string& Channel::address() const { return impl_->address; }

Call Channel::Start(const char* method, KeepWaiting wait) const {
  return Call(std::make_unique<Call::Impl>(
      impl_->Get(), absl::StrCat("/", impl_->service, "/", method), std::move(wait)));
}

Call Channel::Send(const char* method, const google::protobuf::MessageLite& request,
                   KeepWaiting wait) const {
  Call call = Start(method, std::move(wait));
  call.Write(Pack(request), true);  // If it fails, Finish says why.
  return call;
}

}  // namespace binfleet
