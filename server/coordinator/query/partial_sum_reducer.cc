#include "server/coordinator/query/partial_sum_reducer.h"

#include <algorithm>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/blocking_counter.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// After a failure, the same ranks merge over gRPC before they try NCCL again: briefly at first,
// since a rank may only have stalled, and for longer with each failure in a row.
constexpr absl::Duration kFirstRetryDelay = absl::Seconds(2);
constexpr absl::Duration kMaxRetryDelay = absl::Minutes(5);

using PieceStream = std::unique_ptr<WorkerClient::PieceStream>;

PieceStream Collect(const PartialSumReducer::Job& job, const WorkerHandle& worker,
                    uint64_t communicator, const CancelCheck& check) {
  worker_pb::CollectRequest request = job.request(worker.id());
  *request.mutable_membership() = worker.membership;
  request.set_communicator(communicator);
  return worker.client->Collect(request, check);
}

absl::Status AddPieces(PieceStream call, const PartialSumReducer::Job& job, std::span<Word> sum) {
  worker_pb::Piece piece;
  while (call->Read(piece)) {
    const std::span<const Word> words = ViewAs<Word>(piece.words());
    if (piece.first_word() > sum.size() || words.size() > sum.size() - piece.first_word() ||
        words.size() % job.format.words() != 0) {
      return absl::InternalError("it sent cells outside the piece");
    }
    const std::span<Word> into = sum.subspan(piece.first_word(), words.size());
    job.reduction == Reduction::kMaximum ? AddMaxima(into, words)
                                         : AddCells(job.format, into, words);
  }
  return call->Finish();
}

// Ranks wait for each other, so all are called at once, and the first to fail ends the others.
absl::Status OnAllRanks(Executor& executor, const std::vector<WorkerPtr>& ranks,
                        const CancelCheck& check,
                        const std::function<absl::Status(size_t, const CancelCheck&)>& call) {
  absl::Mutex mutex;
  absl::Status first_error;
  const CancelCheck until_one_fails = [&]() -> absl::Status {
    BF_RETURN_IF_ERROR(check());
    const absl::MutexLock lock(&mutex);
    return first_error;
  };
  absl::BlockingCounter running(static_cast<int>(ranks.size()));
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    executor.Post([&, rank] {
      {
        const absl::Status status = Annotate(call(rank, until_one_fails), ranks[rank]->Describe());
        const absl::MutexLock lock(&mutex);
        first_error.Update(status);
      }
      running.DecrementCount();
    });
  }
  running.Wait();
  return first_error;
}

}  // namespace

absl::Status PartialSumReducer::Sum(const Job& job, std::span<Word> sum, const CancelCheck& check) {
  BF_ASSIGN_OR_RETURN(const bool all_reduced, AllReduce(job, sum, check));
  std::vector<WorkerPtr> senders = job.holders;
  if (all_reduced) std::erase_if(senders, std::mem_fn(&WorkerHandle::has_gpu));
  // They work at once, while their answers are added in order.
  std::vector<PieceStream> calls;
  calls.reserve(senders.size());
  for (const WorkerPtr& worker : senders) calls.push_back(Collect(job, *worker, 0, check));
  for (size_t i = 0; i < calls.size(); ++i) {
    BF_RETURN_IF_ERROR(Annotate(AddPieces(std::move(calls[i]), job, sum), senders[i]->Describe()));
  }
  if (senders.size() + (all_reduced ? 1 : 0) > 1) {
    const absl::MutexLock lock(&mutex_);
    merges_.set_grpc(merges_.grpc() + 1);
  }
  return absl::OkStatus();
}

absl::Status PartialSumReducer::AwaitTurn(const CancelCheck& check) {
  while (true) {
    BF_RETURN_IF_ERROR(check());
    const absl::MutexLock lock(&mutex_);
    if (mutex_.AwaitWithTimeout(absl::Condition(&idle_), kPollInterval)) {
      idle_ = false;
      return absl::OkStatus();
    }
  }
}

absl::StatusOr<bool> PartialSumReducer::AllReduce(const Job& job, std::span<Word> sum,
                                                  const CancelCheck& check) {
  std::ranges::fill(sum, 0);
  if (job.ranks.empty()) return false;
  BF_RETURN_IF_ERROR(AwaitTurn(check));
  const absl::Cleanup end_turn = [this] {
    const absl::MutexLock lock(&mutex_);
    idle_ = true;
  };
  // Each worker that dies makes an attempt fail, which says nothing of the ranks that follow.
  if (job.ranks != collective_.ranks) collective_ = {job.ranks, collective_.number};
  if (clock_.Now() < collective_.retry_at) return false;
  absl::Status status = collective_.joined ? absl::OkStatus() : Join(check);
  if (status.ok()) {
    status = OnAllRanks(
        rank_calls_, job.ranks, check, [&](size_t rank, const CancelCheck& until_one_fails) {
          return AddPieces(Collect(job, *job.ranks[rank], collective_.number, until_one_fails), job,
                           rank == 0 ? sum : std::span<Word>());
        });
  }
  collective_.joined = status.ok();
  const absl::Status go_on = status.ok() ? status : check();

  const absl::MutexLock lock(&mutex_);
  merges_.set_nccl_ranks(status.ok() ? job.ranks.size() : 0);
  BF_RETURN_IF_ERROR(go_on);  // The read has ended, which is no fault of NCCL's.
  merges_.set_nccl_error(std::string(status.message()));
  if (status.ok()) {
    collective_.retry_delay = absl::ZeroDuration();
    merges_.set_nccl(merges_.nccl() + 1);
    return true;
  }
  spdlog::warn("NCCL failed, so GPU workers merge over gRPC for now: {}", status.ToString());
  absl::Duration& delay = collective_.retry_delay;
  delay = std::clamp(4 * delay, kFirstRetryDelay, kMaxRetryDelay);
  collective_.retry_at = clock_.Now() + delay;
  std::ranges::fill(sum, 0);
  return false;
}

absl::Status PartialSumReducer::Join(const CancelCheck& check) {
  ++collective_.number;
  const std::vector<WorkerPtr>& ranks = collective_.ranks;
  const WorkerHandle& root = *ranks.front();
  const auto id = root.client->NewCommunicator(root.membership, check);
  BF_RETURN_IF_ERROR(Annotate(id.status(), root.Describe()));
  return OnAllRanks(rank_calls_, ranks, check,
                    [&](size_t rank, const CancelCheck& until_one_fails) {
                      worker_pb::JoinRequest request;
                      *request.mutable_membership() = ranks[rank]->membership;
                      request.set_communicator(collective_.number);
                      request.set_id(id->id());
                      request.set_rank(rank);
                      request.set_ranks(ranks.size());
                      return ranks[rank]->client->JoinCommunicator(request, until_one_fails);
                    });
}

v1::FleetStatus::Merges PartialSumReducer::Describe() const {
  const absl::MutexLock lock(&mutex_);
  return merges_;
}

}  // namespace binfleet
