#include "client/formats/cells/external_cell_sorter.h"

#include <algorithm>
#include <cstring>
#include <queue>
#include <utility>

#include "client/formats/io/progress_counter.h"
#include "core/status.h"

namespace binfleet {
namespace {

// A spill in progress may hold the same amount again.
constexpr size_t kFreshBytes = size_t{64} << 20;
// For all the runs that are read side by side.
constexpr size_t kReadBytes = size_t{32} << 20;
constexpr size_t kMaxBufferBytes = size_t{1} << 20;
// A whole number of cells of any storage.
constexpr size_t kPieceWords = 4000;

// Adds up pieces that come in order of their first keys.
class Adder {
 public:
  Adder(Storage storage, const KeyedSink& sink) : storage_(storage), sink_(sink) {}

  absl::Status Add(CellKey first, std::span<const Word> words) {
    const size_t cell_words = CellWords(storage_);
    const bool apart = first > first_ + sum_.size() / cell_words;
    size_t at = apart ? sum_.size() : static_cast<size_t>(first - first_) * cell_words;
    if (apart || at >= kPieceWords / 2) {
      BF_RETURN_IF_ERROR(Release(std::exchange(at, 0)));
      first_ = first;
    }
    const size_t common = std::min(words.size(), sum_.size() - at);
    AddCells(storage_, std::span(sum_).subspan(at), words.first(common));
    sum_.insert(sum_.end(), words.begin() + common, words.end());
    return absl::OkStatus();
  }

  absl::Status Finish() { return Release(sum_.size()); }

 private:
  absl::Status Release(size_t words) {
    if (words > 0) BF_RETURN_IF_ERROR(sink_(first_, std::span(sum_).first(words)));
    sum_.erase(sum_.begin(), sum_.begin() + words);
    return absl::OkStatus();
  }

  const Storage storage_;
  const KeyedSink& sink_;
  CellKey first_ = 0;
  std::vector<Word> sum_;
};

}  // namespace

// Goes through the pieces of a run.
class ExternalCellSorter::Cursor {
 public:
  Cursor(const SpillBuffer& spilled, SortedRun run, size_t buffer_bytes)
      : spilled_(spilled), rest_(run), buffer_words_(buffer_bytes / sizeof(Word)) {}

  bool done() const { return at_ == buffer_.size() && rest_.begin == rest_.end; }
  CellKey first() const { return piece_.first; }

  absl::Status ReadPiece() {
    BF_ASSIGN_OR_RETURN(const std::span<const Word> header, Take(sizeof(Piece) / sizeof(Word)));
    std::memcpy(static_cast<void*>(&piece_), header.data(), sizeof(Piece));
    return absl::OkStatus();
  }
  absl::StatusOr<std::span<const Word>> ReadWords() { return Take(piece_.words); }

 private:
  absl::StatusOr<std::span<const Word>> Take(size_t words) {
    if (at_ + words > buffer_.size()) {
      const size_t kept = buffer_.size() - at_;
      if (at_ > 0) std::copy(buffer_.begin() + at_, buffer_.end(), buffer_.begin());
      buffer_.resize(std::min(std::max(words, buffer_words_),
                              kept + (rest_.end - rest_.begin) / sizeof(Word)));
      const auto bytes = std::as_writable_bytes(std::span(buffer_).subspan(kept));
      BF_RETURN_IF_ERROR(spilled_.Read(rest_.begin, bytes));
      rest_.begin += bytes.size();
      at_ = 0;
    }
    return std::span<const Word>(buffer_).subspan(std::exchange(at_, at_ + words), words);
  }

  const SpillBuffer& spilled_;
  SortedRun rest_;
  const size_t buffer_words_;
  std::vector<Word> buffer_;
  size_t at_ = 0;
  Piece piece_ = {};
};

size_t ExternalCellSorter::AddPartition(Storage storage) {
  partitions_.push_back({storage});
  return partitions_.size() - 1;
}

absl::Status ExternalCellSorter::Add(size_t partition, CellKey first, std::span<const Word> words) {
  const size_t cell_words = CellWords(partitions_[partition].storage);
  Heap& heap = partitions_[partition].fresh;
  while (!words.empty()) {
    const Piece* last = heap.pieces.empty() ? nullptr : &heap.pieces.back();
    if (last == nullptr || last->words == kPieceWords ||
        last->first + last->words / cell_words != first) {
      heap.pieces.push_back({first, static_cast<uint32_t>(heap.words.size()), 0});
      fresh_bytes_ += sizeof(Piece);
    }
    const size_t count = std::min(words.size(), kPieceWords - heap.pieces.back().words);
    heap.words.insert(heap.words.end(), words.begin(), words.begin() + count);
    heap.pieces.back().words += count;
    fresh_bytes_ += count * sizeof(Word);
    first += count / cell_words;
    words = words.subspan(count);
    if (fresh_bytes_ >= kFreshBytes) BF_RETURN_IF_ERROR(StartSpill(partition));
  }
  return absl::OkStatus();
}

absl::Status ExternalCellSorter::StartSpill(size_t busy_partition) {
  BF_RETURN_IF_ERROR(AwaitSpill());
  std::vector<Partition*> full;
  for (Partition& partition : partitions_) {
    // Only the partition in use keeps its memory for the next round.
    if (&partition != &partitions_[busy_partition]) partition.spilling = {};
    partition.spilling.pieces.clear();
    partition.spilling.words.clear();
    std::swap(partition.fresh, partition.spilling);
    if (!partition.spilling.pieces.empty()) full.push_back(&partition);
  }
  fresh_bytes_ = 0;
  spill_ = std::async(std::launch::async, [this, full]() -> absl::Status {
    for (Partition* partition : full) {
      BF_ASSIGN_OR_RETURN(const SortedRun run,
                          WriteRun(partition->storage, partition->spilling, {}, spilled_, {}));
      partition->runs.push_back(run);
    }
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status ExternalCellSorter::AwaitSpill() {
  return spill_.valid() ? spill_.get() : absl::OkStatus();
}

absl::Status ExternalCellSorter::Compact(const Watcher& watcher) {
  BF_RETURN_IF_ERROR(AwaitSpill());
  if (spilled_.size() <= 2 * compacted_bytes_) return absl::OkStatus();
  // The first input has nothing to be added to.
  if (compacted_bytes_ > 0) {
    SpillBuffer compact(folder_);
    for (Partition& partition : partitions_) {
      if (partition.runs.empty()) continue;
      Heap none;
      BF_ASSIGN_OR_RETURN(const SortedRun run,
                          WriteRun(partition.storage, none, partition.runs, compact, watcher));
      partition.runs = {run};
    }
    spilled_ = std::move(compact);
  }
  compacted_bytes_ = spilled_.size();
  return absl::OkStatus();
}

absl::Status ExternalCellSorter::Read(size_t partition, const KeyedSink& sink,
                                      const Watcher& watcher) {
  BF_RETURN_IF_ERROR(AwaitSpill());
  Partition& chosen = partitions_[partition];
  chosen.spilling = {};
  return Sum(chosen.storage, chosen.fresh, chosen.runs, sink, watcher);
}

absl::Status ExternalCellSorter::Sum(Storage storage, Heap& heap, std::span<const SortedRun> runs,
                                     const KeyedSink& sink, const Watcher& watcher) const {
  // Equal keys are ordered by age, here and in the queue, so that the same input gives the same
  // bits.
  std::ranges::sort(heap.pieces, {}, [](const Piece& p) { return std::pair(p.first, p.offset); });
  using Next = std::pair<CellKey, size_t>;  // Of a run, or of the heap, which comes after them.
  std::priority_queue<Next, std::vector<Next>, std::greater<>> queue;
  std::vector<Cursor> cursors;
  uint64_t bytes = heap.words.size() * sizeof(Word);
  for (const SortedRun& run : runs) {
    bytes += run.end - run.begin;
    cursors.emplace_back(spilled_, run, std::min(kMaxBufferBytes, kReadBytes / runs.size()));
    BF_RETURN_IF_ERROR(cursors.back().ReadPiece());
    queue.emplace(cursors.back().first(), cursors.size() - 1);
  }
  auto piece = heap.pieces.begin();
  if (piece != heap.pieces.end()) queue.emplace(piece->first, runs.size());
  Adder adder(storage, sink);
  ProgressCounter progress(watcher, bytes);
  while (!queue.empty()) {
    const auto [first, source] = queue.top();
    queue.pop();
    if (source == runs.size()) {
      BF_RETURN_IF_ERROR(adder.Add(first, {&heap.words[piece->offset], piece->words}));
      BF_RETURN_IF_ERROR(progress.Advance(piece->words * sizeof(Word)));
      if (++piece != heap.pieces.end()) queue.emplace(piece->first, source);
      continue;
    }
    BF_ASSIGN_OR_RETURN(const std::span<const Word> words, cursors[source].ReadWords());
    BF_RETURN_IF_ERROR(adder.Add(first, words));
    BF_RETURN_IF_ERROR(progress.Advance(sizeof(Piece) + words.size_bytes()));
    if (cursors[source].done()) continue;
    BF_RETURN_IF_ERROR(cursors[source].ReadPiece());
    queue.emplace(cursors[source].first(), source);
  }
  return adder.Finish();
}

absl::StatusOr<ExternalCellSorter::SortedRun> ExternalCellSorter::WriteRun(
    Storage storage, Heap& heap, std::span<const SortedRun> runs, SpillBuffer& into,
    const Watcher& watcher) const {
  const uint64_t begin = into.size();
  const auto write = [&](CellKey first, std::span<const Word> words) {
    const Piece piece = {first, 0, static_cast<uint32_t>(words.size())};
    BF_RETURN_IF_ERROR(into.Append(std::as_bytes(std::span(&piece, 1))));
    return into.Append(std::as_bytes(words));
  };
  BF_RETURN_IF_ERROR(Sum(storage, heap, runs, write, watcher));
  return SortedRun{begin, into.size()};
}

}  // namespace binfleet
