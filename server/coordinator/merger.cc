#include "server/coordinator/merger.h"

#include <algorithm>
#include <string>

#include "core/status.h"
#include "proto/column_codec.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// After a failure, the same ranks merge over gRPC for this long before they try NCCL again.
constexpr absl::Duration kNcclRetryAfter = absl::Minutes(5);

absl::Status Receive(Call& call, Storage storage, std::span<Word> sum) {
  wire::Piece piece;
  while (call.Read(piece)) {
    const std::span<const Word> words = ViewAs<Word>(piece.words());
    if (piece.first_word() > sum.size() || words.size() > sum.size() - piece.first_word() ||
        words.size() % CellWords(storage) != 0) {
      return absl::InternalError("it sent cells outside the piece");
    }
    AddCells(storage, sum.subspan(piece.first_word(), words.size()), words);
  }
  return call.Finish();
}

// Asks all workers at once, and adds their answers to `sum` in order. An error cancels the rest.
absl::Status Collect(wire::CollectRequest request, Storage storage,
                     const std::vector<MemberPtr>& workers, std::span<Word> sum,
                     const KeepWaiting& wait) {
  std::vector<Call> calls;
  for (const MemberPtr& worker : workers) {
    *request.mutable_membership() = worker->membership;
    calls.push_back(worker->channel.Send("Collect", request, wait));
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    BF_RETURN_IF_ERROR(Annotate(Receive(calls[i], storage, sum), workers[i]->Describe()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Merger::Sum(const Job& job, std::span<Word> sum, const KeepWaiting& wait) {
  std::ranges::fill(sum, 0);
  std::vector<MemberPtr> senders = job.holders;
  bool all_reduced = false;
  if (!job.ranks.empty()) {
    BF_ASSIGN_OR_RETURN(all_reduced, AllReduce(job, sum, wait));
  }
  if (all_reduced)
    std::erase_if(senders, [](const MemberPtr& worker) { return worker->has_gpu(); });
  BF_RETURN_IF_ERROR(Collect(job.request, job.storage, senders, sum, wait));
  if (senders.size() + (all_reduced ? 1 : 0) > 1) {
    const absl::MutexLock lock(&mutex_);
    merges_.set_grpc(merges_.grpc() + 1);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Merger::AllReduce(const Job& job, std::span<Word> sum,
                                       const KeepWaiting& wait) {
  const absl::MutexLock collective_lock(&collective_mutex_);
  BF_RETURN_IF_ERROR(wait());
  const bool same_ranks = job.ranks == ranks_;
  if (same_ranks && absl::Now() < retry_at_) return false;
  absl::Status status = same_ranks && joined_ ? absl::OkStatus() : Join(job.ranks, wait);
  if (status.ok()) {
    wire::CollectRequest request = job.request;
    request.set_communicator(communicator_);
    status = Collect(std::move(request), job.storage, job.ranks, sum, wait);
  }
  joined_ = status.ok();
  const absl::Status go_on = status.ok() ? status : wait();

  const absl::MutexLock lock(&mutex_);
  merges_.set_nccl_ranks(joined_ ? ranks_.size() : 0);
  BF_RETURN_IF_ERROR(go_on);  // The read has ended, which is no fault of NCCL's.
  merges_.set_nccl_error(std::string(status.message()));
  if (status.ok()) {
    merges_.set_nccl(merges_.nccl() + 1);
    return true;
  }
  spdlog::warn("NCCL failed, so GPU workers merge over gRPC for now: {}", status.ToString());
  retry_at_ = absl::Now() + kNcclRetryAfter;
  std::ranges::fill(sum, 0);
  return false;
}

absl::Status Merger::Join(const std::vector<MemberPtr>& ranks, const KeepWaiting& wait) {
  ranks_ = ranks;
  retry_at_ = absl::InfinitePast();
  const Member& root = *ranks.front();
  wire::CommunicatorId id;
  BF_RETURN_IF_ERROR(
      Annotate(root.channel.Unary("NewCommunicator", root.membership, id, wait), root.Describe()));
  wire::JoinRequest request;
  request.set_communicator(++communicator_);
  request.set_id(id.id());
  request.set_ranks(ranks.size());
  std::vector<Call> calls;
  for (const MemberPtr& rank : ranks) {
    *request.mutable_membership() = rank->membership;
    request.set_rank(calls.size());
    calls.push_back(rank->channel.Send("JoinCommunicator", request, wait));
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    wire::Done done;
    BF_RETURN_IF_ERROR(Annotate(calls[i].FinishWith(done), ranks[i]->Describe()));
  }
  return absl::OkStatus();
}

v1::FleetStatus::Merges Merger::Describe() const {
  const absl::MutexLock lock(&mutex_);
  return merges_;
}

}  // namespace binfleet
