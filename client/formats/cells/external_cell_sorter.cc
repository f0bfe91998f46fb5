#include "client/formats/cells/external_cell_sorter.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "client/formats/io/progress_counter.h"
#include "client/merge_sort.h"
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

// In the scratch file, a piece starts with one word. Its low bits are the number of words that
// follow, and the rest the distance from the first key of the piece before. If that is kFar, the
// key itself comes first, in two words.
constexpr int kLengthBits = 12;
constexpr uint64_t kFar = UINT64_MAX >> kLengthBits;
static_assert(kPieceWords < size_t{1} << kLengthBits);
constexpr size_t kWriteWords = size_t{1} << 15;

// Most pieces of a sparse histogram are one cell, for which a call to memmove costs too much.
inline void AppendWords(std::span<const Word> words, std::vector<Word>& into) {
  if (words.size() > kMaxCellWords) {
    into.insert(into.end(), words.begin(), words.end());
  } else {
    for (const Word word : words) into.push_back(word);
  }
}

// Adds up pieces that come in order of their first keys.
class Adder {
 public:
  Adder(Storage storage, const KeyedSink& sink)
      : storage_(storage), cell_words_(CellWords(storage)), sink_(sink) {}

  absl::Status Add(CellKey first, std::span<const Word> words) {
    const bool apart = first > end_;
    size_t at = apart ? sum_.size() : static_cast<size_t>(first - first_) * cell_words_;
    end_ = std::max(end_, first + static_cast<uint32_t>(words.size()) / cell_words_);
    if (apart || at >= kPieceWords / 2) {
      BF_RETURN_IF_ERROR(Release(std::exchange(at, 0)));
      first_ = first;
    }
    const size_t common = std::min(words.size(), sum_.size() - at);
    if (common > 0) AddCells(storage_, std::span(sum_).subspan(at), words.first(common));
    AppendWords(words.subspan(common), sum_);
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
  const uint32_t cell_words_;
  const KeyedSink& sink_;
  CellKey first_ = 0;  // Of `sum_`, and its end.
  CellKey end_ = 0;
  std::vector<Word> sum_;
};

}  // namespace

// Goes through the pieces of a run.
class ExternalCellSorter::Cursor {
 public:
  Cursor(const SpillBuffer& spilled, SortedRun run, size_t buffer_bytes)
      : spilled_(spilled), rest_(run), buffer_words_(buffer_bytes / sizeof(Word)) {}

  bool at_last() const { return at_ == buffer_.size() && rest_.begin == rest_.end; }
  CellKey first() const { return first_; }
  std::span<const Word> words() const { return {&buffer_[at_ - length_], length_}; }
  // How much of the file the piece takes, unless it is far.
  size_t bytes() const { return (length_ + 1) * sizeof(Word); }

  absl::Status ReadPiece() {
    BF_RETURN_IF_ERROR(Take(1));
    const Word header = buffer_[at_ - 1];
    first_ += header >> kLengthBits;
    if (header >> kLengthBits == kFar) {
      BF_RETURN_IF_ERROR(Take(2));
      first_ = CellKey{buffer_[at_ - 2]} << 64 | buffer_[at_ - 1];
    }
    length_ = header % (Word{1} << kLengthBits);
    return Take(length_);
  }

 private:
  // The words then end at `at_`.
  absl::Status Take(size_t words) {
    if (at_ + words > buffer_.size()) BF_RETURN_IF_ERROR(Refill(words));
    at_ += words;
    return absl::OkStatus();
  }

  absl::Status Refill(size_t words) {
    const size_t kept = buffer_.size() - at_;
    if (at_ > 0) std::copy(buffer_.begin() + at_, buffer_.end(), buffer_.begin());
    buffer_.resize(
        std::min(std::max(words, buffer_words_), kept + (rest_.end - rest_.begin) / sizeof(Word)));
    at_ = 0;
    const auto bytes = std::as_writable_bytes(std::span(buffer_).subspan(kept));
    return spilled_.Read(std::exchange(rest_.begin, rest_.begin + bytes.size()), bytes);
  }

  const SpillBuffer& spilled_;
  SortedRun rest_;
  const size_t buffer_words_;
  std::vector<Word> buffer_;
  size_t at_ = 0;
  CellKey first_ = 0;
  size_t length_ = 0;
};

size_t ExternalCellSorter::AddPartition(Storage storage) {
  partitions_.push_back({storage});
  return partitions_.size() - 1;
}

absl::Status ExternalCellSorter::Add(size_t partition, CellKey first, std::span<const Word> words) {
  Partition& chosen = partitions_[partition];
  const uint32_t cell_words = CellWords(chosen.storage);
  Heap& heap = chosen.fresh;
  while (!words.empty()) {
    const Piece* last = heap.pieces.empty() ? nullptr : &heap.pieces.back();
    if (last == nullptr || last->words == kPieceWords ||
        last->first + last->words / cell_words != first) {
      Piece& piece = heap.pieces.emplace_back();
      piece.first = first;
      piece.offset = static_cast<uint32_t>(heap.words.size());
      fresh_bytes_ += sizeof(Piece);
    }
    const uint32_t count = std::min(words.size(), kPieceWords - heap.pieces.back().words);
    AppendWords(words.first(count), heap.words);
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
  MergeSort(heap.pieces.begin(), heap.pieces.end(),
            [](const Piece& a, const Piece& b) { return a.first < b.first; });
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
    Next next = queue.top();
    queue.pop();
    // A source mostly has many pieces in a row, for which the queue is left alone.
    for (bool more = true; more;) {
      if (next.second == runs.size()) {
        BF_RETURN_IF_ERROR(adder.Add(next.first, {&heap.words[piece->offset], piece->words}));
        BF_RETURN_IF_ERROR(progress.Advance(piece->words * sizeof(Word)));
        if (++piece == heap.pieces.end()) break;
        next.first = piece->first;
      } else {
        Cursor& cursor = cursors[next.second];
        BF_RETURN_IF_ERROR(adder.Add(next.first, cursor.words()));
        BF_RETURN_IF_ERROR(progress.Advance(cursor.bytes()));
        if (cursor.at_last()) break;
        BF_RETURN_IF_ERROR(cursor.ReadPiece());
        next.first = cursor.first();
      }
      more = queue.empty() || next < queue.top();
      if (!more) queue.push(next);
    }
  }
  return adder.Finish();
}

absl::StatusOr<ExternalCellSorter::SortedRun> ExternalCellSorter::WriteRun(
    Storage storage, Heap& heap, std::span<const SortedRun> runs, SpillBuffer& into,
    const Watcher& watcher) const {
  const uint64_t begin = into.size();
  std::vector<Word> pending;
  const auto flush = [&] {
    absl::Status status = into.Append(std::as_bytes(std::span(pending)));
    pending.clear();
    return status;
  };
  CellKey previous = 0;
  const auto write = [&](CellKey first, std::span<const Word> words) {
    for (size_t at = 0; at < words.size(); at += kPieceWords) {
      if (at > 0) first += kPieceWords / CellWords(storage);
      const auto piece = words.subspan(at, std::min(words.size() - at, kPieceWords));
      const auto distance = static_cast<uint64_t>(std::min<CellKey>(first - previous, kFar));
      pending.push_back(distance << kLengthBits | piece.size());
      if (distance == kFar) {
        pending.insert(pending.end(), {High64(first), Low64(first)});
      }
      AppendWords(piece, pending);
      previous = first;
    }
    return pending.size() < kWriteWords ? absl::OkStatus() : flush();
  };
  BF_RETURN_IF_ERROR(Sum(storage, heap, runs, write, watcher));
  BF_RETURN_IF_ERROR(flush());
  return SortedRun{begin, into.size()};
}

}  // namespace binfleet
