#include "server/worker/coordinator_client.h"

#include <algorithm>
#include <atomic>
#include <deque>

#include "core/status.h"
#include "proto/column_codec.h"
#include "rpc/channel_list.h"
#include "rpc/wait_observer.h"
#include "server/protocol/heartbeat.h"

namespace binfleet {
namespace {

constexpr char kRegistryService[] = "binfleet.worker.v1.Registry";
constexpr absl::Duration kObjectTimeout = absl::Minutes(2);
// One carries about 1 GB/s, and several shards load at once.
constexpr size_t kObjectConnections = 4;

// With several coordinators, one that is silent holds a call of the membership for this long. So
// the next still hears from the worker within kAwayAfter.
constexpr absl::Duration kMembershipSilence = absl::Seconds(1);
// Longer, since a probe waits behind the objects.
constexpr absl::Duration kObjectSilence = absl::Seconds(3);

absl::Status NoAnswer() { return absl::UnavailableError("the coordinator does not answer"); }

CancelCheck Within(absl::Duration limit) { return WaitAtMost(limit, NoAnswer()); }

// An attempt may take longer than `silence`, as long as its coordinator answers probes.
absl::Status CallAny(const ChannelList& channels, absl::Duration silence,
                     absl::FunctionRef<absl::Status(const Channel&)> attempt) {
  if (channels.size() == 1) return channels.TryInTurn(attempt);
  return channels.TryInTurn([&](const Channel& channel) {
    MonotonicTime probed_at = MonotonicNow();
    const WaitObserver observer([&](MonotonicTime began) {
      if (MonotonicNow() < std::max(began, probed_at) + silence / 3) return absl::OkStatus();
      const absl::Status probed = ProbePeer(channel, silence * 2 / 3);
      probed_at = MonotonicNow();
      return absl::IsDeadlineExceeded(probed) ? NoAnswer() : absl::OkStatus();
    });
    return attempt(channel);
  });
}

absl::Status SendObject(const Channel& channel, const std::string& name,
                        std::span<const std::string_view> pieces) {
  Call call = channel.Start("PutObject", Within(kObjectTimeout));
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

class GrpcCoordinatorClient final : public CoordinatorClient {
 public:
  GrpcCoordinatorClient(const std::string& address, const Credentials& credentials)
      : registry_(address, kRegistryService, credentials) {
    while (objects_.size() < kObjectConnections)
      objects_.emplace_back(address, kRegistryService, credentials);
  }

  const std::string& address() const override { return registry_.addresses(); }

  absl::StatusOr<worker_pb::Welcome> Register(const worker_pb::RegisterRequest& request) override {
    return Unary<worker_pb::Welcome>("Register", request);
  }

  absl::StatusOr<worker_pb::Standing> Heartbeat(const worker_pb::Membership& request) override {
    // No probe: a follower would answer it even while its own way to the lead is cut.
    const absl::Duration limit = registry_.size() == 1 ? kAwayAfter : kMembershipSilence;
    worker_pb::Standing answer;
    BF_RETURN_IF_ERROR(registry_.TryInTurn([&](const Channel& channel) {
      absl::Status status = channel.Unary("Heartbeat", request, answer, Within(limit));
      if (status == NoAnswer()) Reconnect();
      return status;
    }));
    return answer;
  }

  absl::StatusOr<worker_pb::Standing> Leave(const worker_pb::LeaveRequest& request) override {
    return Unary<worker_pb::Standing>("Leave", request);
  }

  absl::Status Put(const std::string& name, std::span<const std::string_view> pieces) override {
    // A repeat writes the same bytes, so it does no harm if the first attempt arrives too.
    return CallAny(NextConnection(), kObjectSilence,
                   [&](const Channel& channel) { return SendObject(channel, name, pieces); });
  }

  absl::Status GetRange(const std::string& name, ByteRange range, std::string& bytes) override {
    worker_pb::ObjectRange request;
    request.set_name(name);
    request.set_offset(range.offset);
    request.set_count(range.count);
    return CallAny(NextConnection(), kObjectSilence, [&](const Channel& channel) {
      Call call = channel.Send("GetObject", request, Within(kObjectTimeout));
      worker_pb::ObjectChunk chunk;
      for (bytes.clear(); call.Read(chunk);) bytes += chunk.data();
      return call.Finish();
    });
  }

 private:
  template <typename Answer>
  absl::StatusOr<Answer> Unary(const char* method,
                               const google::protobuf::MessageLite& request) const {
    Answer answer;
    BF_RETURN_IF_ERROR(CallAny(registry_, kMembershipSilence, [&](const Channel& channel) {
      absl::Status status = channel.Unary(method, request, answer, Within(kAwayAfter));
      if (status == NoAnswer()) Reconnect();
      return status;
    }));
    return answer;
  }

  // Behind a load balancer, a new connection may lead to a coordinator that is there.
  void Reconnect() const {
    if (registry_.size() > 1) return;
    const auto reconnect = [](const Channel& channel) {
      channel.Reconnect();
      return absl::OkStatus();
    };
    registry_.TryInTurn(reconnect).IgnoreError();
    for (const ChannelList& one : objects_) one.TryInTurn(reconnect).IgnoreError();
  }

  const ChannelList& NextConnection() { return objects_[turn_++ % objects_.size()]; }

  // A connection of its own, so that no heartbeat queues behind an object.
  const ChannelList registry_;
  std::deque<ChannelList> objects_;
  std::atomic<size_t> turn_ = 0;
};

}  // namespace

std::unique_ptr<CoordinatorClient> ConnectToCoordinator(const std::string& address,
                                                        const Credentials& credentials) {
  return std::make_unique<GrpcCoordinatorClient>(address, credentials);
}

}  // namespace binfleet
