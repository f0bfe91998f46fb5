#include "server/worker/coordinator_client.h"

#include <atomic>
#include <deque>
#include "core/status.h"
#include "proto/column_codec.h"
#include "rpc/channel.h"
#include "server/protocol/heartbeat.h"

namespace binfleet {
namespace {

constexpr char kRegistryService[] = "binfleet.worker.v1.Registry";
constexpr absl::Duration kObjectTimeout = absl::Minutes(2);
// One carries about 1 GB/s, and several shards load at once.
constexpr size_t kObjectConnections = 4;

CancelCheck Within(absl::Duration limit) {
  return WaitAtMost(limit, absl::UnavailableError("the coordinator does not answer"));
}

class GrpcCoordinatorClient final : public CoordinatorClient {
 public:
  GrpcCoordinatorClient(const std::string& address, const Credentials& credentials)
      : registry_(address, kRegistryService, credentials) {
    while (objects_.size() < kObjectConnections)
      objects_.emplace_back(address, kRegistryService, credentials);
  }

  const std::string& address() const override { return registry_.address(); }

  absl::StatusOr<worker_pb::Welcome> Register(const worker_pb::RegisterRequest& request) override {
    return Unary<worker_pb::Welcome>("Register", request);
  }

  absl::StatusOr<worker_pb::Standing> Heartbeat(const worker_pb::Membership& request) override {
    return Unary<worker_pb::Standing>("Heartbeat", request);
  }

  absl::StatusOr<worker_pb::Standing> Leave(const worker_pb::LeaveRequest& request) override {
    return Unary<worker_pb::Standing>("Leave", request);
  }

  absl::Status Put(const std::string& name, std::span<const std::string_view> pieces) override {
    Call call = NextChannel().Start("PutObject", Within(kObjectTimeout));
    worker_pb::ObjectChunk chunk;
    chunk.set_name(name);
    bool open = true;
    for (const std::string_view piece : pieces) {
      for (size_t first = 0; open && first < piece.size(); first += kBatchBytes) {
        const std::string_view bytes = piece.substr(first, kBatchBytes);
        chunk.mutable_data()->assign(bytes);
        open = call.Write(Pack(chunk), /*last=*/false);
        chunk.Clear();
      }
    }
    chunk.set_last(true);
    if (open) call.Write(Pack(chunk), /*last=*/true);
    worker_pb::Done done;
    return call.FinishWith(done);
  }

  absl::Status GetRange(const std::string& name, ByteRange range, std::string& bytes) override {
    worker_pb::ObjectRange request;
    request.set_name(name);
    request.set_offset(range.offset);
    request.set_count(range.count);
    Call call = NextChannel().Send("GetObject", request, Within(kObjectTimeout));
    worker_pb::ObjectChunk chunk;
    for (bytes.clear(); call.Read(chunk);) bytes += chunk.data();
    return call.Finish();
  }

 private:
  template <typename Answer>
  absl::StatusOr<Answer> Unary(const char* method,
                               const google::protobuf::MessageLite& request) const {
    Answer answer;
    BF_RETURN_IF_ERROR(registry_.Unary(method, request, answer, Within(kAwayAfter)));
    return answer;
  }

  const Channel& NextChannel() { return objects_[turn_++ % objects_.size()]; }

  const Channel
      registry_;  // A connection of its own, so that no heartbeat queues behind an object.
  std::deque<Channel> objects_;
  std::atomic<size_t> turn_ = 0;
};

}  // namespace

std::unique_ptr<CoordinatorClient> ConnectToCoordinator(const std::string& address,
                                                        const Credentials& credentials) {
  return std::make_unique<GrpcCoordinatorClient>(address, credentials);
}

}  // namespace binfleet
