// A sample sort. The cells are kept in parts as they arrive. Each part then gets keys and is
// sorted, and each bucket of keys is merged from all parts into its place in the result.
#include "client/coo.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "client/bin_decoder.h"
#include "client/chunk_threads.h"
#include "client/merge_sort.h"
#include "core/bytes.h"
#include "core/plan.h"
#include "core/status.h"
#include "kernels/cpu/memory.h"
#include "kernels/host.h"

namespace binfleet {
namespace {

constexpr size_t kPartCells = size_t{1} << 17;
// A bucket is merged in a core's own cache, unless there would be too many to look up in each part.
constexpr size_t kBucketCells = size_t{1} << 15;
constexpr size_t kMaxBuckets = 2048;
constexpr size_t kCellsPerSample = 1024;

// How an axis of the result enters the keys.
struct ListedAxis {
  size_t source;    // Its position in the read.
  uint64_t first;   // The first bin that is listed.
  uint64_t extent;  // How many are.
  bool folds;       // Whether the bin after those is added to the last.
};

ListedAxis ListAxis(const Axis& axis, size_t source, CooBins bins) {
  if (bins == CooBins::kInner) {
    return {source, axis.underflow ? 1U : 0U, static_cast<uint64_t>(axis.size()), false};
  }
  const bool loses_nan = bins == CooBins::kFolded && axis.nanflow;
  return {source, 0, axis.extent() - (loses_nan ? 1 : 0), loses_nan && axis.overflow};
}

}  // namespace

class CooBuilder::List {
 public:
  virtual ~List() = default;

  virtual absl::Status AddBlocks(std::span<const BlockLabels> blocks) = 0;
  virtual absl::Status AddCells(const Sums& cells) = 0;
  virtual absl::StatusOr<size_t> Sort() = 0;
  virtual absl::Status Write(std::span<int64_t> bins, std::span<Word> words) = 0;
};

// A key is the cell's position in C order. Below that it has a bit for each axis that folds, which
// is set for the NaN bin, so that the cells of one sum are neighbours.
template <typename Key>
class CooBuilder::KeyedList final : public List {
 public:
  KeyedList(const std::shared_ptr<const Layout>& layout, std::vector<ListedAxis> axes)
      : decoder_(layout),
        axes_(std::move(axes)),
        storage_(layout->storage()),
        cell_words_(layout->cell_words()),
        fold_bits_(static_cast<int>(std::ranges::count_if(axes_, &ListedAxis::folds))) {
    for (const ListedAxis& axis : axes_) extents_.emplace_back(axis.extent);
  }

  absl::Status AddBlocks(std::span<const BlockLabels> blocks) override {
    return decoder_.AddBlocks(blocks);
  }

  absl::Status AddCells(const Sums& cells) override {
    const Word* from = cells.words.data();
    for (const Run& run : cells.runs) {
      for (uint64_t i = 0; i < run.count; ++i, from += cell_words_) {
        if (IsEmpty(from, cell_words_)) continue;
        if (parts_.empty() || parts_.back().count == kPartCells) BF_RETURN_IF_ERROR(AddPart());
        Part& part = parts_.back();
        Word* cell = part.cells + part.count * cell_words_;
        for (size_t k = 0; k < cell_words_; ++k) cell[k] = from[k];
        part.items[part.count++] = {run.first + i, cell};
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Sort() override {
    BF_RETURN_IF_ERROR(threads_.ForEach(parts_.size(), [this](size_t i) {
      SortPart(parts_[i]);
      return absl::OkStatus();
    }));
    ChooseBuckets();
    starts_.assign(splitters_.size() + 2, 0);
    BF_RETURN_IF_ERROR(threads_.ForEach(splitters_.size() + 1, [this](size_t bucket) {
      starts_[bucket + 1] = CountBucket(bucket);
      return absl::OkStatus();
    }));
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    return starts_.back();
  }

  absl::Status Write(std::span<int64_t> bins, std::span<Word> words) override {
    const size_t total = starts_.empty() ? 0 : starts_.back();
    if (starts_.empty() || bins.size() != total * axes_.size() ||
        words.size() != total * cell_words_) {
      return Invalid("the arrays do not fit the sorted cells");
    }
    return threads_.ForEach(splitters_.size() + 1, [&](size_t bucket) {
      std::vector<Key> positions;
      positions.reserve(starts_[bucket + 1] - starts_[bucket]);
      Word* next = words.data() + starts_[bucket] * cell_words_;
      VisitBucket(bucket, [&](Key position, const Word* cell) {
        positions.push_back(position);
        for (size_t k = 0; k < cell_words_; ++k) *next++ = cell[k];
      });
      for (size_t axis = axes_.size(); axis-- > 0;) {
        int64_t* bin = bins.data() + axis * total + starts_[bucket];
        const Divisor extent = extents_[axis];
        for (Key& position : positions)
          *bin++ = static_cast<int64_t>(extent.TakeRemainder(position));
      }
      return absl::OkStatus();
    });
  }

 private:
  struct Item {
    Key key;  // The cell's number in the read, until its part is sorted.
    const Word* cell;
  };
  struct Part {
    cpu::ZeroedWords memory;
    Item* items;
    Word* cells;
    size_t count;
  };
  struct ByKey {
    bool operator()(const Item& a, const Item& b) const { return a.key < b.key; }
  };
  using Cell = std::array<Word, kMaxCellWords>;

  absl::Status AddPart() {
    constexpr size_t kItemWords = sizeof(Item) / sizeof(Word);
    // Half of the memory for these parts, and half for the result.
    const size_t held = parts_.size() * kPartCells;
    const size_t bytes = held * (std::max(kItemWords, axes_.size()) + cell_words_) * sizeof(Word);
    if (parts_.size() == 1) usable_bytes_ = UsableMemoryBytes();
    if (bytes > usable_bytes_ / 2) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the result has over ", held, " filled cells, which would take over ",
                       FormatBytes(static_cast<double>(bytes)),
                       " of memory; select or project a part of it, or write a snapshot"));
    }
    BF_ASSIGN_OR_RETURN(cpu::ZeroedWords memory,
                        cpu::ZeroedWords::Allocate(kPartCells * (kItemWords + cell_words_)));
    if (!parts_.empty()) memory.PreferHugePages();  // Page faults would hold up the stream.
    Word* start = memory.words().data();
    parts_.push_back(
        {std::move(memory), reinterpret_cast<Item*>(start), start + kPartCells * kItemWords, 0});
    return absl::OkStatus();
  }

  // Returns false if the cell is not listed.
  bool SetKey(Item& item) const {
    std::array<uint64_t, kMaxAxes> bins;
    decoder_.FindBins(static_cast<uint64_t>(item.key), bins);
    Key position = 0;
    uint64_t nans = 0;
    int bit = 0;
    for (const ListedAxis& axis : axes_) {
      uint64_t bin = bins[axis.source] - axis.first;  // Underflow wraps round.
      if (bin >= axis.extent) {
        if (!axis.folds) return false;
        bin = axis.extent - 1;
        nans |= uint64_t{1} << bit;
      }
      bit += axis.folds ? 1 : 0;
      position = position * axis.extent + bin;
    }
    item.key = position << fold_bits_ | nans;
    return true;
  }

  void SortPart(Part& part) const {
    size_t kept = 0;
    for (Item item : std::span(part.items, part.count)) {
      if (SetKey(item)) part.items[kept++] = item;
    }
    part.count = kept;
    MergeSort(part.items, part.items + kept, ByKey());
  }

  void ChooseBuckets() {
    std::vector<Key> samples;
    for (const Part& part : parts_) {
      for (size_t i = 0; i < part.count; i += kCellsPerSample) {
        samples.push_back(part.items[i].key >> fold_bits_ << fold_bits_);
      }
    }
    std::sort(samples.begin(), samples.end());
    const size_t step = std::max(kBucketCells / kCellsPerSample, samples.size() / kMaxBuckets);
    for (size_t i = step; i < samples.size(); i += step) splitters_.push_back(samples[i]);
  }

  std::span<const Item> SliceOf(const Part& part, size_t bucket) const {
    const Item* begin = part.items;
    const Item* end = begin + part.count;
    const auto find = [&](Key key) { return std::lower_bound(begin, end, Item{key}, ByKey()); };
    return {bucket == 0 ? begin : find(splitters_[bucket - 1]),
            bucket == splitters_.size() ? end : find(splitters_[bucket])};
  }

  size_t CountBucket(size_t bucket) const {
    size_t count = 0;
    if (fold_bits_ > 0) {
      VisitBucket(bucket, [&](Key /*position*/, const Word* /*cell*/) { ++count; });
    } else {
      for (const Part& part : parts_) count += SliceOf(part, bucket).size();
    }
    return count;
  }

  // Calls `visit` with the position and the words of each filled cell, in order.
  template <typename Visit>
  void VisitBucket(size_t bucket, const Visit& visit) const {
    std::vector<Item> items;
    for (const Part& part : parts_) {
      const std::span<const Item> slice = SliceOf(part, bucket);
      items.insert(items.end(), slice.begin(), slice.end());
    }
    MergeSort(items.begin(), items.end(), ByKey());
    for (size_t first = 0, end = 0; first < items.size(); first = end) {
      const Key position = items[end++].key >> fold_bits_;
      while (fold_bits_ > 0 && end < items.size() && items[end].key >> fold_bits_ == position)
        ++end;
      if (end == first + 1) {
        visit(position, items[first].cell);
      } else if (const Cell sum = Fold({&items[first], end - first});
                 !IsEmpty(sum.data(), cell_words_)) {
        visit(position, sum.data());
      }
    }
  }

  // Adds axis by axis, from the first, which gives the bits of a dense read.
  Cell Fold(std::span<const Item> items) const {
    Cell sum = {};
    const auto differing = static_cast<uint64_t>(items.front().key ^ items.back().key);
    if (differing == 0) {
      std::copy_n(items[0].cell, cell_words_, sum.begin());
      return sum;
    }
    const auto numbers = std::ranges::count_if(items, [differing](const Item& item) {
      return (static_cast<uint64_t>(item.key) & std::bit_floor(differing)) == 0;
    });
    sum = Fold(items.first(numbers));
    AddCell(storage_, sum.data(), Fold(items.subspan(numbers)).data());
    return sum;
  }

  BinDecoder decoder_;
  const std::vector<ListedAxis> axes_;
  const Storage storage_;
  const size_t cell_words_;
  const int fold_bits_;
  std::vector<Divisor> extents_;
  uint64_t usable_bytes_ = 0;
  std::vector<Part> parts_;
  std::vector<Key> splitters_;  // The least key of each bucket but the first.
  std::vector<size_t> starts_;  // Of each bucket in the result, and then its end.
  ChunkThreads threads_;
};

CooBuilder::CooBuilder(std::vector<size_t> order, CooBins bins)
    : order_(std::move(order)), bins_(bins) {}

CooBuilder::~CooBuilder() = default;

absl::Status CooBuilder::OnHistogram(const std::string& /*name*/,
                                     std::shared_ptr<const Layout> layout) {
  list_.reset();
  BF_ASSIGN_OR_RETURN(const std::vector<size_t> order, CompleteOrder(*layout, order_));
  spec_ = InOrder(layout->spec(), order);
  std::vector<ListedAxis> axes;
  Uint128 keys = 1;
  for (const size_t source : order) {
    const ListedAxis& axis = axes.emplace_back(ListAxis(layout->axes()[source], source, bins_));
    const Uint128 factor = Uint128{std::max<uint64_t>(axis.extent, 1)} << axis.folds;
    if (keys > ~Uint128{0} / factor) {
      return absl::ResourceExhaustedError("the axes span more than 2^128 cells; select fewer");
    }
    keys *= factor;
  }
  if (High64(keys) == 0) {
    list_ = std::make_unique<KeyedList<uint64_t>>(layout, std::move(axes));
  } else {
    list_ = std::make_unique<KeyedList<Uint128>>(layout, std::move(axes));
  }
  return absl::OkStatus();
}

absl::Status CooBuilder::OnBlocks(std::span<const BlockLabels> blocks) {
  return list_->AddBlocks(blocks);
}

absl::Status CooBuilder::OnCells(const Sums& cells) { return list_->AddCells(cells); }

absl::StatusOr<size_t> CooBuilder::Sort() {
  if (list_ == nullptr) return absl::FailedPreconditionError("the read gave no result");
  return list_->Sort();
}

absl::Status CooBuilder::Write(std::span<int64_t> bins, std::span<Word> words) {
  if (list_ == nullptr) return absl::FailedPreconditionError("the read gave no result");
  return std::exchange(list_, nullptr)->Write(bins, words);
}

absl::StatusOr<Coo> CooBuilder::Finish() {
  BF_ASSIGN_OR_RETURN(const size_t cells, Sort());
  Coo coo = {spec_, std::vector<int64_t>(cells * spec_.axes.size()),
             std::vector<Word>(cells * CellWords(spec_.storage))};
  BF_RETURN_IF_ERROR(Write(coo.bins, coo.words));
  return coo;
}

}  // namespace binfleet
