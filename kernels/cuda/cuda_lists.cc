#include "kernels/cuda/cuda_lists.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "kernels/cuda/sort.h"

namespace binfleet::cuda {
namespace {

class WorkingList final : public ListMemory {
 public:
  WorkingList(size_t capacity, DeviceArray<Word> words)
      : ListMemory(capacity), words_(std::move(words)) {}
  Word* data() const override { return words_.get(); }

 private:
  const DeviceArray<Word> words_;
};

// It lies among the tiles, so its address holds only under their address_mutex().
class PageList final : public ListMemory {
 public:
  PageList(size_t capacity, std::unique_ptr<TileMemory::Allocation> memory)
      : ListMemory(capacity), memory_(std::move(memory)) {}
  Word* data() const override { return memory_->data<Word>(); }

 private:
  const std::unique_ptr<TileMemory::Allocation> memory_;
};

class CudaListKernels final : public ListKernels {
 public:
  CudaListKernels(Context& context, Storage storage)
      : context_(context), storage_(storage), words_(CellWords(storage)) {}

  size_t page_cells() const override { return context_.page_bytes() / cell_bytes(); }
  size_t batch_cells() const override { return context_.listed_batch_bytes() / cell_bytes(); }

  absl::StatusOr<std::unique_ptr<ListMemory>> NewPage(size_t capacity) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    const absl::MutexLock lock(&context_.tiles().address_mutex());
    BF_ASSIGN_OR_RETURN(auto memory, context_.tiles().AllocatePage(capacity * cell_bytes()));
    return std::make_unique<PageList>(capacity, std::move(memory));
  }

  absl::StatusOr<std::unique_ptr<ListMemory>> NewWorkingList(size_t capacity) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    return NewList(context_, capacity, words_);
  }

  absl::Status Write(std::span<const uint64_t> numbers, std::span<const Word> words,
                     CellList to) override {
    return OnDevice([&] {
      BF_RETURN_IF_ERROR(context_.UploadTo(numbers, to.numbers()));
      return context_.UploadTo(words, to.words(words_));
    });
  }

  absl::Status Read(CellList from, std::span<uint64_t> numbers, std::span<Word> words) override {
    return OnDevice([&] {
      BF_RETURN_IF_ERROR(context_.Download(numbers.data(), from.numbers(), numbers.size_bytes()));
      return context_.Download(words.data(), from.words(words_), words.size_bytes());
    });
  }

  absl::Status Copy(std::span<const ListCopy> copies) override {
    if (copies.empty()) return absl::OkStatus();
    return OnDevice([&] {
      std::vector<WordCopy> moves;
      uint64_t longest = 0;
      for (const auto& [from, to] : copies) {
        moves.push_back({from.numbers(), to.numbers(), from.count});
        moves.push_back({from.words(words_), to.words(words_), from.count * words_});
        longest = std::max(longest, moves.back().count);
      }
      return context_.uploader().SendInChunks<WordCopy>(
          moves, [&](std::span<const WordCopy> chunk, size_t /*first*/) {
            return BF_CUDA_STATUS(LaunchCopyWords(gpu(), chunk.data(), chunk.size(), longest));
          });
    });
  }

  absl::StatusOr<OwnedList> Sort(CellList list) override {
    OwnedList sorted = {nullptr, list.count};
    BF_ASSIGN_OR_RETURN(sorted.memory, NewWorkingList(list.count));
    BF_RETURN_IF_ERROR(OnDevice([&] { return QueueSort(list, sorted.view()); }));
    return sorted;
  }

  absl::StatusOr<std::vector<uint64_t>> Search(CellList sorted,
                                               std::span<const uint64_t> numbers) override {
    std::vector<uint64_t> places(numbers.size());
    const size_t step = page_cells();
    for (size_t first = 0; first < numbers.size(); first += step) {
      const auto part = numbers.subspan(first, std::min(step, numbers.size() - first));
      BF_RETURN_IF_ERROR(OnDevice([&]() -> absl::Status {
        BF_ASSIGN_OR_RETURN(const auto found, context_.Upload(context_.list_pool(), part));
        BF_RETURN_IF_CUDA_ERROR(LaunchSearch(gpu(), View(sorted), found.get(), part.size()));
        return context_.Download(&places[first], found.get(), part.size_bytes());
      }));
    }
    return places;
  }

  absl::StatusOr<OwnedList> Merge(CellList unique, CellList sorted) override {
    OwnedList merged;
    BF_RETURN_IF_ERROR(OnDevice([&]() -> absl::Status {
      const Pool& pool = context_.list_pool();
      BF_ASSIGN_OR_RETURN(const auto counts, pool.Allocate<uint32_t>(2 * sorted.count));
      MergeView view = {storage_, View(unique), View(sorted), counts.get(),
                        counts.get() + sorted.count};
      size_t work_bytes = 0;
      BF_RETURN_IF_CUDA_ERROR(LaunchRankEntries(gpu(), view, nullptr, work_bytes));
      BF_ASSIGN_OR_RETURN(const auto work, pool.Allocate<char>(work_bytes));
      BF_RETURN_IF_CUDA_ERROR(LaunchRankEntries(gpu(), view, work.get(), work_bytes));
      uint32_t added = 0;
      BF_RETURN_IF_ERROR(context_.Download(&added, view.added + sorted.count - 1, sizeof(added)));
      merged.count = unique.count + added;
      BF_ASSIGN_OR_RETURN(merged.memory, NewList(context_, merged.count, words_));
      view.out = View(merged.view());
      return BF_CUDA_STATUS(LaunchMerge(gpu(), view));
    }));
    return merged;
  }

  absl::StatusOr<std::vector<uint64_t>> FindTiles(CellList merged, int tile_shift,
                                                  size_t min_cells) override {
    std::vector<uint64_t> tiles((merged.count - 1) / min_cells + 1);
    BF_RETURN_IF_ERROR(OnDevice([&]() -> absl::Status {
      BF_ASSIGN_OR_RETURN(const auto found, context_.list_pool().Allocate<uint64_t>(tiles.size()));
      BF_RETURN_IF_CUDA_ERROR(
          LaunchFindTiles(gpu(), View(merged), tile_shift, min_cells, found.get()));
      return context_.Download(tiles.data(), found.get(), std::span(tiles).size_bytes());
    }));
    std::erase(tiles, kDropped);
    tiles.erase(std::unique(tiles.begin(), tiles.end()), tiles.end());
    return tiles;
  }

 private:
  const Gpu& gpu() const { return context_.gpu(); }
  size_t cell_bytes() const { return (1 + words_) * sizeof(Word); }
  ListView View(CellList list) const { return ViewList(list, words_); }

  // Pages stay where they are during `work`.
  absl::Status OnDevice(absl::FunctionRef<absl::Status()> work) {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    const absl::ReaderMutexLock lock(&context_.tiles().address_mutex());
    return work();
  }

  // The sort carries one word with each number: the cell itself, or else its place.
  absl::Status QueueSort(CellList from, CellList to) {
    const Pool& pool = context_.list_pool();
    const uint64_t last = from.bounds.first + from.bounds.count - 1;
    SortJob job = {.count = static_cast<uint32_t>(from.count),
                   .key_bytes = sizeof(uint64_t),
                   .end_bit = static_cast<int>(std::bit_width((from.bounds.first ^ last) | 1)),
                   .keys = from.numbers(),
                   .sorted_keys = to.numbers(),
                   .values = from.words(words_),
                   .sorted_values = to.words(words_)};
    DeviceArray<uint64_t> places;
    if (words_ > 1) {
      // The unsorted places borrow the room that the cells take in the end.
      BF_RETURN_IF_CUDA_ERROR(LaunchIota(gpu(), to.words(words_), to.count));
      BF_ASSIGN_OR_RETURN(places, pool.Allocate<uint64_t>(from.count));
      job.values = to.words(words_);
      job.sorted_values = places.get();
    }
    size_t work_bytes = 0;
    BF_RETURN_IF_CUDA_ERROR(cuda::Sort(job, nullptr, work_bytes, gpu().stream));
    BF_ASSIGN_OR_RETURN(const auto work, pool.Allocate<char>(work_bytes));
    BF_RETURN_IF_CUDA_ERROR(cuda::Sort(job, work.get(), work_bytes, gpu().stream));
    if (words_ == 1) return absl::OkStatus();
    return BF_CUDA_STATUS(LaunchPermute(gpu(), View(from), places.get(), View(to)));
  }

  Context& context_;
  const Storage storage_;
  const size_t words_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ListMemory>> NewList(Context& context, size_t capacity,
                                                    size_t cell_words) {
  BF_ASSIGN_OR_RETURN(auto words, context.list_pool().Allocate<Word>(capacity * (1 + cell_words)));
  return std::make_unique<WorkingList>(capacity, std::move(words));
}

std::unique_ptr<ListKernels> NewListKernels(Context& context, Storage storage) {
  return std::make_unique<CudaListKernels>(context, storage);
}

}  // namespace binfleet::cuda
