#include "server/worker/slices.h"

#include <map>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "core/status.h"
#include "rpc/channel.h"
#include "server/protocol/heartbeat.h"
#include "server/storage/frame.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Meanwhile its slices come from the store, so that a frozen coordinator costs one wait.
constexpr absl::Duration kPauseAfterFailure = absl::Seconds(5);
constexpr size_t kMaxPeers = 256;

class GrpcSliceFetcher final : public SliceFetcher {
 public:
  explicit GrpcSliceFetcher(Credentials credentials) : credentials_(std::move(credentials)) {}

  std::vector<Changes> Fetch(std::span<const worker_pb::Slice* const> slices) override {
    std::map<std::string, Transfer> transfers;
    for (size_t i = 0; i < slices.size(); ++i) {
      Transfer& transfer = transfers[slices[i]->coordinator()];
      *transfer.request.add_slices() = *slices[i];
      transfer.positions.push_back(i);
    }
    // All are asked before any is read, so that they work at once.
    for (auto& [address, transfer] : transfers) Begin(address, transfer);
    std::vector<Changes> fetched(slices.size());
    for (auto& [address, transfer] : transfers) {
      if (!transfer.call) continue;
      const absl::Status status = Receive(transfer, fetched);
      if (status.ok()) continue;
      spdlog::warn("cannot fetch from the coordinator at {}, and so reading the store: {}", address,
                   std::string(status.message()));
      const absl::MutexLock lock(&mutex_);
      peers_[address].paused_until = MonotonicNow() + kPauseAfterFailure;
    }
    return fetched;
  }

 private:
  struct Peer {
    std::shared_ptr<const Channel> channel;
    MonotonicTime paused_until;
  };
  struct Transfer {
    worker_pb::FetchRequest request;
    std::vector<size_t> positions;
    std::shared_ptr<const Channel> channel;
    MonotonicTime heard_at = MonotonicNow();
    std::optional<Call> call;
  };

  void Begin(const std::string& address, Transfer& transfer) {
    {
      const absl::MutexLock lock(&mutex_);
      if (peers_.size() > kMaxPeers) peers_.clear();
      Peer& peer = peers_[address];
      if (MonotonicNow() < peer.paused_until) return;
      if (peer.channel == nullptr) {
        peer.channel =
            std::make_shared<Channel>(address, "binfleet.worker.v1.Segments", credentials_);
      }
      transfer.channel = peer.channel;
    }
    transfer.heard_at = MonotonicNow();
    transfer.call = transfer.channel->Send("Fetch", transfer.request, [&transfer] {
      if (MonotonicNow() - transfer.heard_at < kAwayAfter) return absl::OkStatus();
      return absl::UnavailableError("it does not answer");
    });
  }

  static absl::Status Receive(Transfer& transfer, std::vector<Changes>& fetched) {
    for (int i = 0; i < transfer.request.slices_size(); ++i) {
      Changes changes(transfer.request.slices(i).changes());
      bool is_there = true;
      for (auto change = changes.begin(); is_there && change != changes.end(); ++change) {
        transfer.heard_at = MonotonicNow();
        if (!transfer.call->Read(*change)) return transfer.call->Finish();
        is_there = change->action_case() != worker_pb::Change::ACTION_NOT_SET;
      }
      if (is_there) fetched[transfer.positions[i]] = std::move(changes);
    }
    return transfer.call->Finish();
  }

  const Credentials credentials_;
  absl::Mutex mutex_;
  std::map<std::string, Peer> peers_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<SliceFetcher::Changes> ReadSlice(const worker_pb::Slice& slice,
                                                ObjectAccess& store) {
  const worker_pb::ObjectRange& range = slice.range();
  std::string bytes;
  BF_RETURN_IF_ERROR(store.GetRange(range.name(), {range.offset(), range.count()}, bytes));
  std::string_view rest = bytes;
  SliceFetcher::Changes changes(slice.changes());
  for (worker_pb::Change& change : changes) {
    const std::optional<std::string_view> frame = TakeFrame(rest);
    if (frame && change.ParseFromArray(frame->data(), static_cast<int>(frame->size()))) continue;
    return absl::DataLossError(store.Describe(range.name()) + " is damaged");
  }
  return changes;
}

}  // namespace

std::unique_ptr<SliceFetcher> FetchByGrpc(Credentials credentials) {
  return std::make_unique<GrpcSliceFetcher>(std::move(credentials));
}

void ExpandSlices(worker_pb::ApplyRequest& request,
                  absl::FunctionRef<bool(const worker_pb::Change&)> is_needed,
                  SliceFetcher& fetcher, ObjectAccess& store) {
  std::vector<const worker_pb::Slice*> slices;
  for (const worker_pb::Change& change : request.changes()) {
    if (change.has_slice() && is_needed(change)) slices.push_back(&change.slice());
  }
  if (slices.empty()) return;
  std::vector<SliceFetcher::Changes> fetched = fetcher.Fetch(slices);
  for (size_t i = 0; i < slices.size(); ++i) {
    if (!fetched[i].empty()) continue;
    absl::StatusOr<SliceFetcher::Changes> read = ReadSlice(*slices[i], store);
    if (!read.ok()) {
      spdlog::warn("{}", std::string(read.status().message()));
      break;  // A store that is away takes long to say so.
    }
    fetched[i] = *std::move(read);
  }
  google::protobuf::RepeatedPtrField<worker_pb::Change> expanded;
  size_t next = 0;
  for (worker_pb::Change& change : *request.mutable_changes()) {
    const bool was_asked = next < slices.size() && slices[next] == &change.slice();
    const std::span own = was_asked ? std::span(fetched[next++]) : std::span<worker_pb::Change>();
    uint32_t part = change.part() - own.size();
    for (worker_pb::Change& one : own) {
      one.set_home(change.home());
      one.set_position(change.position());
      one.set_part(++part);
      *expanded.Add() = std::move(one);
    }
    if (own.empty()) *expanded.Add() = std::move(change);
  }
  request.mutable_changes()->Swap(&expanded);
}

}  // namespace binfleet
