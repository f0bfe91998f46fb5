#include "kernels/cpu/cpu_lists.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <new>
#include <utility>

#include "core/status.h"
#include "kernels/cpu/tuning.h"
#include "kernels/sparse/sort_order.h"

namespace binfleet::cpu {
namespace {

// A page is often rewritten on another thread than it was made on, and malloc reuses freed memory
// only for threads of the same arena. So the system gets it back before it adds up.
void TrimAfterFreeing(uint64_t bytes, const MemoryBudget& budget) {
  static std::atomic<uint64_t> freed = 0;
  if ((freed += bytes) < std::max(kMinTrimBytes, budget.used() / kUsedBytesPerUntrimmed)) return;
  freed = 0;
  malloc_trim(0);
}

class HostList final : public ListMemory {
 public:
  // Without a budget it is working memory.
  static absl::StatusOr<std::unique_ptr<ListMemory>> Allocate(size_t capacity, size_t cell_words,
                                                              MemoryBudget* budget) {
    const size_t words = capacity * (1 + cell_words);
    if (budget != nullptr) BF_RETURN_IF_ERROR(budget->Take(words * sizeof(Word)));
    auto list = std::make_unique<HostList>(capacity, words, budget);
    if (list->data() != nullptr) return list;
    return absl::ResourceExhaustedError(
        absl::StrCat("the system refused ", FormatBytes(words * sizeof(Word)), " of memory"));
  }

  HostList(size_t capacity, size_t words, MemoryBudget* budget)
      : ListMemory(capacity),
        data_(new (std::nothrow) Word[words]),
        words_(words),
        budget_(budget) {}
  ~HostList() override {
    if (budget_ == nullptr) return;
    budget_->Release(words_ * sizeof(Word));
    TrimAfterFreeing(words_ * sizeof(Word), *budget_);
  }

  Word* data() const override { return data_.get(); }

 private:
  const std::unique_ptr<Word[]> data_;
  const size_t words_;
  MemoryBudget* const budget_;
};

template <Storage kStorage>
class HostListKernels final : public ListKernels {
 public:
  HostListKernels(MemoryBudget& budget, size_t threads) : budget_(budget), threads_(threads) {}

  size_t page_cells() const override { return kPageCells; }
  size_t batch_cells() const override {
    return std::clamp(threads_ * kMinWorkPerThread, kMinListedBatch, kMaxListedBatch);
  }

  absl::StatusOr<std::unique_ptr<ListMemory>> NewPage(size_t capacity) override {
    return HostList::Allocate(capacity, kWords, &budget_);
  }
  absl::StatusOr<std::unique_ptr<ListMemory>> NewWorkingList(size_t capacity) override {
    return NewList(capacity, kWords);
  }

  absl::Status Write(std::span<const uint64_t> numbers, std::span<const Word> words,
                     CellList to) override {
    std::ranges::copy(numbers, to.numbers());
    std::ranges::copy(words, to.words(kWords));
    return absl::OkStatus();
  }

  absl::Status Read(CellList from, std::span<uint64_t> numbers, std::span<Word> words) override {
    std::copy_n(from.numbers(), numbers.size(), numbers.begin());
    std::copy_n(from.words(kWords), words.size(), words.begin());
    return absl::OkStatus();
  }

  absl::Status Copy(std::span<const ListCopy> copies) override {
    for (const auto& [from, to] : copies) {
      std::copy_n(from.numbers(), from.count, to.numbers());
      std::copy_n(from.words(kWords), from.count * kWords, to.words(kWords));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<OwnedList> Sort(CellList list) override {
    OwnedList sorted = {nullptr, list.count};
    BF_ASSIGN_OR_RETURN(sorted.memory, NewWorkingList(list.count));
    const Word* from = list.words(kWords);
    uint64_t* numbers = sorted.view().numbers();
    Word* words = sorted.view().words(kWords);
    for (const auto& [number, place] : SortOrder({list.numbers(), list.count})) {
      *numbers++ = number;
      words = CopyCell(from + place * kWords, words);
    }
    return sorted;
  }

  absl::StatusOr<std::vector<uint64_t>> Search(CellList sorted,
                                               std::span<const uint64_t> numbers) override {
    const std::span<const uint64_t> own(sorted.numbers(), sorted.count);
    std::vector<uint64_t> places;
    places.reserve(numbers.size());
    for (const uint64_t number : numbers) {
      places.push_back(std::ranges::lower_bound(own, number) - own.begin());
    }
    return places;
  }

  // A cell's entries are added in their order, so its bits are those that a tile would have.
  absl::StatusOr<OwnedList> Merge(CellList unique, CellList sorted) override {
    OwnedList merged;
    BF_ASSIGN_OR_RETURN(merged.memory, NewWorkingList(unique.count + sorted.count));
    const uint64_t* old_numbers = unique.count == 0 ? nullptr : unique.numbers();
    const Word* old_words = unique.count == 0 ? nullptr : unique.words(kWords);
    const uint64_t* new_numbers = sorted.numbers();
    const Word* new_words = sorted.words(kWords);
    uint64_t* numbers = merged.view().numbers();
    Word* words = merged.view().words(kWords);
    size_t count = 0;
    size_t old = 0;
    for (size_t next = 0; next < sorted.count;) {
      // The side is chosen without a branch, which scattered numbers would mispredict.
      const bool takes_old = old < unique.count && old_numbers[old] <= new_numbers[next];
      const uint64_t number = *(takes_old ? old_numbers + old : new_numbers + next);
      const Word* cell = takes_old ? old_words + old * kWords : new_words + next * kWords;
      old += takes_old;
      next += !takes_old;
      if (count > 0 && numbers[count - 1] == number) {
        AddCell(kStorage, words + (count - 1) * kWords, cell);
      } else {
        CopyCell(cell, words + count * kWords);
        numbers[count++] = number;
      }
    }
    std::copy(old_numbers + old, old_numbers + unique.count, numbers + count);
    std::copy(old_words + old * kWords, old_words + unique.count * kWords, words + count * kWords);
    merged.count = count + unique.count - old;
    return merged;
  }

  absl::StatusOr<std::vector<uint64_t>> FindTiles(CellList merged, int tile_shift,
                                                  size_t min_cells) override {
    const std::span<const uint64_t> numbers(merged.numbers(), merged.count);
    std::vector<uint64_t> tiles;
    // Any tile with that many cells has one at one of these places.
    for (size_t i = 0; i < numbers.size(); i += min_cells) {
      const uint64_t tile = numbers[i] >> tile_shift;
      if (!tiles.empty() && tiles.back() == tile) continue;
      const auto first = std::ranges::lower_bound(numbers, tile << tile_shift);
      const auto end = std::lower_bound(first, numbers.end(), (tile + 1) << tile_shift);
      if (static_cast<size_t>(end - first) >= min_cells) tiles.push_back(tile);
    }
    return tiles;
  }

 private:
  static constexpr size_t kWords = CellWords(kStorage);

  static Word* CopyCell(const Word* from, Word* to) {
    for (size_t i = 0; i < kWords; ++i) to[i] = from[i];
    return to + kWords;
  }

  MemoryBudget& budget_;
  const size_t threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ListMemory>> NewList(size_t capacity, size_t cell_words) {
  return HostList::Allocate(capacity, cell_words, nullptr);
}

std::unique_ptr<ListKernels> NewListKernels(Storage storage, MemoryBudget& budget, size_t threads) {
  return VisitStorage(storage,
                      [&]<Storage kStorage>(StorageTag<kStorage>) -> std::unique_ptr<ListKernels> {
                        return std::make_unique<HostListKernels<kStorage>>(budget, threads);
                      });
}

}  // namespace binfleet::cpu
