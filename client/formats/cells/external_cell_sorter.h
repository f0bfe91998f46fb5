#ifndef BINFLEET_CLIENT_FORMATS_CELLS_EXTERNAL_CELL_SORTER_H_
#define BINFLEET_CLIENT_FORMATS_CELLS_EXTERNAL_CELL_SORTER_H_

#include <cstdint>
#include <deque>
#include <future>
#include <span>
#include <string>
#include <vector>

#include "client/formats/cells/cell_row.h"
#include "client/formats/io/spill_buffer.h"
#include "client/formats/io/watcher.h"

namespace binfleet {

// Takes cells in any order and any number of times, and gives their sums back in order of key. It
// is an external merge sort, so its memory is bounded. Each partition has keys of its own.
class ExternalCellSorter {
 public:
  // What does not fit in memory goes to a scratch file in `folder`.
  explicit ExternalCellSorter(const std::string& folder) : folder_(folder), spilled_(folder) {}

  size_t AddPartition(Storage storage);
  absl::Status Add(size_t partition, CellKey first, std::span<const Word> words);

  // Adds up what the scratch file holds, if that has doubled since the last time. Called between
  // inputs, it keeps the file within a few times the size of their sum.
  absl::Status Compact(const Watcher& watcher);

  // May be repeated. Each cell comes at most once; some may be empty.
  absl::Status Read(size_t partition, const KeyedSink& sink, const Watcher& watcher);

 private:
  struct Piece {
    CellKey first;
    uint32_t offset;  // In words.
    uint32_t words;
  };
  struct Heap {
    std::vector<Piece> pieces;
    std::vector<Word> words;
  };
  // A part of the scratch file: pieces in order of key.
  struct SortedRun {
    uint64_t begin;
    uint64_t end;
  };
  struct Partition {
    Storage storage;
    Heap fresh;
    Heap spilling;
    std::vector<SortedRun> runs;
  };
  class Cursor;

  absl::Status StartSpill(size_t busy_partition);
  absl::Status AwaitSpill();
  absl::Status Sum(Storage storage, Heap& heap, std::span<const SortedRun> runs,
                   const KeyedSink& sink, const Watcher& watcher) const;
  absl::StatusOr<SortedRun> WriteRun(Storage storage, Heap& heap, std::span<const SortedRun> runs,
                                     SpillBuffer& into, const Watcher& watcher) const;

  const std::string folder_;
  std::deque<Partition> partitions_;
  size_t fresh_bytes_ = 0;
  uint64_t compacted_bytes_ = 0;
  SpillBuffer spilled_;
  // The background spill. While it runs, it owns `spilled_` and each partition's `spilling` and
  // `runs`. Declared last, so that the destructor waits for it first.
  std::future<absl::Status> spill_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CELLS_EXTERNAL_CELL_SORTER_H_
