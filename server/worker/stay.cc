#include "server/worker/stay.h"

#include <algorithm>
#include <string>

#include "core/status.h"
#include "proto/column_codec.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Long enough for the slowest rank to project a full GPU first.
constexpr absl::Duration kCollectiveTimeout = absl::Seconds(60);

KeepWaiting WaitForRanks(const KeepWaiting& wait) {
  return WaitAtMost(kCollectiveTimeout,
                    absl::DeadlineExceededError("the other NCCL ranks did not arrive"), wait);
}

absl::Status SendCells(Shelf::Collected& collected, const Stay::PieceSink& sink) {
  const size_t cell_words = CellWords(collected.storage);
  const size_t step = kBatchBytes / sizeof(Word) / cell_words * cell_words;
  wire::Piece piece;
  for (size_t first = 0; first < collected.scratch->words(); first += step) {
    const size_t count = std::min(step, collected.scratch->words() - first);
    piece.set_first_word(first);
    piece.mutable_words()->resize(count * sizeof(Word));
    const std::span words(reinterpret_cast<Word*>(piece.mutable_words()->data()), count);
    BF_RETURN_IF_ERROR(collected.scratch->Read(first, words));
    if (!IsEmpty(words.data(), count)) BF_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

}  // namespace

wire::ApplyResponse Stay::Apply(const wire::ApplyRequest& request) {
  wire::ApplyResponse response;
  for (const wire::Change& change : request.changes()) {
    const absl::Status status = shelf_.Apply(change);
    if (status.ok() || response.failures().contains(change.book())) continue;
    spdlog::error("a change failed: {}", status.ToString());
    (*response.mutable_failures())[change.book()] = std::string(status.message());
  }
  return response;
}

absl::Status Stay::Collect(const wire::CollectRequest& request, const PieceSink& sink,
                           const KeepWaiting& wait) {
  BF_ASSIGN_OR_RETURN(Shelf::Collected collected, shelf_.Collect(request));
  if (request.communicator() != 0) {
    BF_ASSIGN_OR_RETURN(const uint32_t rank, AllReduce(request.communicator(), collected, wait));
    if (rank != 0) return absl::OkStatus();
  }
  return SendCells(collected, sink);
}

absl::StatusOr<uint32_t> Stay::AllReduce(uint64_t communicator, Shelf::Collected& collected,
                                         const KeepWaiting& wait) {
  const absl::MutexLock lock(&mutex_);
  if (communicator_ == nullptr || communicator != communicator_number_) {
    return absl::FailedPreconditionError("this worker has not joined the communicator");
  }
  const absl::Status status =
      communicator_->AllReduce(collected.storage, *collected.scratch, WaitForRanks(wait));
  if (status.ok()) return rank_;
  communicator_.reset();
  return status;
}

absl::StatusOr<wire::CommunicatorId> Stay::NewCommunicator() {
  wire::CommunicatorId answer;
  BF_ASSIGN_OR_RETURN(*answer.mutable_id(), backend_.NewCommunicatorId());
  return answer;
}

absl::Status Stay::JoinCommunicator(const wire::JoinRequest& request, const KeepWaiting& wait) {
  const absl::MutexLock lock(&mutex_);
  communicator_.reset();
  BF_ASSIGN_OR_RETURN(communicator_, backend_.JoinCommunicator(
                                         request.id(), static_cast<int>(request.rank()),
                                         static_cast<int>(request.ranks()), WaitForRanks(wait)));
  communicator_number_ = request.communicator();
  rank_ = request.rank();
  spdlog::debug("joined NCCL as rank {} of {}", request.rank(), request.ranks());
  return absl::OkStatus();
}

}  // namespace binfleet
