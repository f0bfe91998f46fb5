// Cells with their numbers in device memory: the form in which a store keeps its sparse regions.
#ifndef BINFLEET_KERNELS_CELL_LIST_H_
#define BINFLEET_KERNELS_CELL_LIST_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/batch.h"

namespace binfleet {

// Room for `capacity` numbers, and after those for as many Plain cells.
class ListMemory {
 public:
  explicit ListMemory(size_t capacity) : capacity_(capacity) {}
  virtual ~ListMemory() = default;

  size_t capacity() const { return capacity_; }
  // For its device alone, which may move it between calls.
  virtual Word* data() const = 0;

 private:
  const size_t capacity_;
};

// A view of some places of a ListMemory.
struct CellList {
  CellList Part(size_t from, size_t size) const { return {memory, first + from, size, bounds}; }
  uint64_t* numbers() const { return memory->data() + first; }
  Word* words(size_t cell_words) const {
    return memory->data() + memory->capacity() + first * cell_words;
  }

  const ListMemory* memory = nullptr;
  size_t first = 0;
  size_t count = 0;
  Run bounds = {0, UINT64_MAX};  // Holds every number of the list.
};

struct OwnedList {
  CellList view(Run bounds = {0, UINT64_MAX}) const { return {memory.get(), 0, count, bounds}; }

  std::unique_ptr<ListMemory> memory;
  size_t count = 0;
};

struct ListCopy {
  CellList from;
  CellList to;
};

// What a device does with the lists of one storage. Lists that it takes are not empty, and those
// that it returns are working memory.
class ListKernels {
 public:
  virtual ~ListKernels() = default;

  // The sizes that suit the device: of a page, and of the entries that are listed at once.
  virtual size_t page_cells() const = 0;
  virtual size_t batch_cells() const = 0;

  // Pages count against the budget, and working memory does not.
  virtual absl::StatusOr<std::unique_ptr<ListMemory>> NewPage(size_t capacity) = 0;
  virtual absl::StatusOr<std::unique_ptr<ListMemory>> NewWorkingList(size_t capacity) = 0;

  // These two copy from and to the host. Either array may be empty, and is then left out.
  virtual absl::Status Write(std::span<const uint64_t> numbers, std::span<const Word> words,
                             CellList to) = 0;
  virtual absl::Status Read(CellList from, std::span<uint64_t> numbers, std::span<Word> words) = 0;

  virtual absl::Status Copy(std::span<const ListCopy> copies) = 0;

  // By number. Equal numbers keep their order.
  virtual absl::StatusOr<OwnedList> Sort(CellList list) = 0;

  // For each of the ascending `numbers`, how many of the list's are lower.
  virtual absl::StatusOr<std::vector<uint64_t>> Search(CellList sorted,
                                                       std::span<const uint64_t> numbers) = 0;

  // Has each number once, with the sum of its cells. So must `unique`, which may be empty.
  virtual absl::StatusOr<OwnedList> Merge(CellList unique, CellList sorted) = 0;

  // The tiles that have at least `min_cells` of a merged list, ascending.
  virtual absl::StatusOr<std::vector<uint64_t>> FindTiles(CellList merged, int tile_shift,
                                                          size_t min_cells) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_CELL_LIST_H_
