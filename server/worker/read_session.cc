#include "server/worker/read_session.h"

#include <algorithm>
#include <string>

#include "core/status.h"
#include "proto/column_codec.h"
#include "server/protocol/change_codec.h"
#include "server/worker/window_sum.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Long enough for the slowest rank to project a full GPU first.
constexpr absl::Duration kCollectiveTimeout = absl::Seconds(60);

CancelCheck WaitForRanks(const CancelCheck& check) {
  return WaitAtMost(kCollectiveTimeout,
                    absl::DeadlineExceededError("the other NCCL ranks did not arrive"), check);
}

absl::Status SendCells(Scratch& scratch, const ReadSession::PieceSink& sink) {
  const size_t cell_words = scratch.format().words();
  const size_t step = kBatchBytes / sizeof(Word) / cell_words * cell_words;
  worker_pb::Piece piece;
  for (size_t first = 0; first < scratch.words(); first += step) {
    const size_t count = std::min(step, scratch.words() - first);
    piece.set_first_word(first);
    piece.mutable_words()->resize(count * sizeof(Word));
    const std::span words(reinterpret_cast<Word*>(piece.mutable_words()->data()), count);
    BF_RETURN_IF_ERROR(scratch.Read(first, words));
    if (!IsEmpty(words.data(), count)) BF_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadSession::Collect(const worker_pb::CollectRequest& request, const PieceSink& sink,
                                  const CancelCheck& check) {
  BF_RETURN_IF_ERROR(CheckAtCut(request));
  if (request.has_windows()) return SendWindows(request, sink, check);
  if (request.has_likelihood()) return SendLikelihood(request, sink, check);
  if (request.has_stored()) return SendStored(request, sink, check);
  if (request.has_filled()) return SendFilled(request, sink, check);
  BF_ASSIGN_OR_RETURN(const auto cells, SumWindow(request, request.window(), check));
  return cells == nullptr ? absl::OkStatus() : SendCells(*cells, sink);
}

absl::Status ReadSession::CheckAtCut(const worker_pb::CollectRequest& request) const {
  for (const auto& [home, place] : request.places()) {
    BF_ASSIGN_OR_RETURN(const auto shard, shards_.Find(home));
    // The coordinator holds changes back during a read, so it has given this one up.
    if (LogPosition::Of(place) != shard->applied()) {
      return absl::AbortedError("the worker is not at the log position of the read");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadSession::SendStored(const worker_pb::CollectRequest& request,
                                     const PieceSink& sink, const CancelCheck& check) {
  const worker_pb::StoredRun& wanted = request.stored();
  BF_ASSIGN_OR_RETURN(const auto shard, shards_.Find(request.home()));
  worker_pb::Piece piece;
  piece.set_end(wanted.first());
  for (uint64_t sent = 0; sent < wanted.max_bytes() && piece.end() != kNoEnd;) {
    BF_RETURN_IF_ERROR(check());
    BF_ASSIGN_OR_RETURN(const StoredCells cells,
                        shard->Read(wanted.histogram(), piece.end(), kBatchBytes));
    BF_RETURN_IF_ERROR(CheckAtCut(request));
    piece.Clear();
    *piece.mutable_tiles() = ToProto(cells.tiles);
    AppendBytes(std::span(cells.tile_words), *piece.mutable_words());
    AppendBytes(std::span(cells.listed.numbers), *piece.mutable_numbers());
    AppendBytes(std::span(cells.listed.words), *piece.mutable_words());
    piece.set_end(cells.listed.end);
    sent += piece.words().size() + piece.numbers().size();
    BF_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

absl::Status ReadSession::SendFilled(const worker_pb::CollectRequest& request,
                                     const PieceSink& sink, const CancelCheck& check) {
  BF_ASSIGN_OR_RETURN(const SparseCells cells,
                      SumOwnFilledCells(request.filled(), shards_, WhileAtCut(request, check)));
  BF_RETURN_IF_ERROR(CheckAtCut(request));
  const size_t count = cells.numbers.size();
  const size_t words = count == 0 ? 0 : cells.words.size() / count;
  const size_t step = kBatchBytes / sizeof(Word) / (1 + words);
  worker_pb::Piece piece;
  for (size_t first = 0; first == 0 || first < count; first += step) {
    const size_t size = std::min(step, count - first);
    piece.Clear();
    AppendBytes(std::span(cells.numbers).subspan(first, size), *piece.mutable_numbers());
    AppendBytes(std::span(cells.words).subspan(first * words, size * words),
                *piece.mutable_words());
    piece.set_end(first + size < count ? cells.numbers[first + size] : cells.end);
    BF_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

CancelCheck ReadSession::WhileAtCut(const worker_pb::CollectRequest& request,
                                    const CancelCheck& check) const {
  return [this, &request, &check] {
    BF_RETURN_IF_ERROR(CheckAtCut(request));
    return check();
  };
}

absl::Status ReadSession::SendWindows(const worker_pb::CollectRequest& request,
                                      const PieceSink& sink, const CancelCheck& check) {
  worker_pb::Piece piece;
  std::string& bytes = *piece.mutable_words();
  for (const worker_pb::Window& window : request.windows().windows()) {
    BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> cells, SumWindow(request, window, check));
    if (cells == nullptr) return Invalid("several windows cannot be all-reduced");
    if (bytes.size() >= kBatchBytes) {
      BF_RETURN_IF_ERROR(sink(piece));
      piece.set_first_word(piece.first_word() + bytes.size() / sizeof(Word));
      bytes.clear();
    }
    const size_t before = bytes.size();
    bytes.resize(before + cells->words() * sizeof(Word));
    BF_RETURN_IF_ERROR(cells->Read(0, {reinterpret_cast<Word*>(&bytes[before]), cells->words()}));
  }
  return sink(piece);
}

absl::Status ReadSession::SendLikelihood(const worker_pb::CollectRequest& request,
                                         const PieceSink& sink, const CancelCheck& check) {
  const worker_pb::Likelihood& likelihood = request.likelihood();
  if (likelihood.observed_size() != likelihood.expected_size()) {
    return Invalid("the windows of a likelihood are not in pairs");
  }
  if (request.communicator() != 0 && likelihood.observed_size() > 1) {
    return Invalid("several windows cannot be all-reduced");
  }
  Compensated total;
  for (int i = 0; i < likelihood.observed_size(); ++i) {
    BF_ASSIGN_OR_RETURN(const auto observed, SumWindow(request, likelihood.observed(i), check));
    BF_ASSIGN_OR_RETURN(const auto expected, SumWindow(request, likelihood.expected(i), check));
    if (observed == nullptr) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(
        const Compensated part,
        backend_.SumNll(*observed, *expected, ViewAs<CountedBins>(likelihood.counted()),
                        likelihood.observed(i).first()));
    total.Add(part);
  }
  worker_pb::Piece piece;
  AppendBytes(std::span(&total, 1), *piece.mutable_words());
  return sink(piece);
}

absl::StatusOr<std::unique_ptr<Scratch>> ReadSession::SumWindow(
    const worker_pb::CollectRequest& request, const worker_pb::Window& window,
    const CancelCheck& check) {
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Scratch> cells,
                      SumOwnPart(window, shards_, backend_, WhileAtCut(request, check)));
  BF_RETURN_IF_ERROR(CheckAtCut(request));  // A shard that was dropped meanwhile looks empty.
  if (request.communicator() == 0) return cells;
  const absl::MutexLock lock(&mutex_);
  if (communicator_ == nullptr || request.communicator() != communicator_number_) {
    return absl::FailedPreconditionError("this worker has not joined the communicator");
  }
  spdlog::debug("an all-reduce begins");
  if (absl::Status status = communicator_->AllReduce(*cells, WaitForRanks(check)); !status.ok()) {
    communicator_.reset();
    spdlog::info("an all-reduce was aborted: {}", status.ToString());
    return status;
  }
  spdlog::debug("an all-reduce ends");
  if (rank_ != 0) cells.reset();
  return cells;
}

absl::StatusOr<worker_pb::CommunicatorId> ReadSession::NewCommunicator() {
  worker_pb::CommunicatorId answer;
  BF_ASSIGN_OR_RETURN(*answer.mutable_id(), backend_.NewCommunicatorId());
  return answer;
}

absl::Status ReadSession::JoinCommunicator(const worker_pb::JoinRequest& request,
                                           const CancelCheck& check) {
  const absl::MutexLock lock(&mutex_);
  communicator_.reset();
  BF_ASSIGN_OR_RETURN(communicator_, backend_.JoinCommunicator(
                                         request.id(), static_cast<int>(request.rank()),
                                         static_cast<int>(request.ranks()), WaitForRanks(check)));
  communicator_number_ = request.communicator();
  rank_ = request.rank();
  spdlog::debug("joined NCCL as rank {} of {}", request.rank(), request.ranks());
  return absl::OkStatus();
}

}  // namespace binfleet
