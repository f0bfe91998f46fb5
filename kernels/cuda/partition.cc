#include "kernels/cuda/partition.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/sort.h"
#include "kernels/cuda/strategy.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

// Keys are places in memory, not cell numbers. So they are as dense as the tiles are, however
// sparse the histogram, and once sorted they need no look-up. Only for slabs, which look up
// each cell once, are they cell numbers.
class Partition {
 public:
  Partition(Context& context, const TileTable& table, const Column& weight, const Slabs& slabs)
      : context_(context),
        table_(table),
        slabs_(slabs),
        // Cells of five words in different allocations need not be whole cells apart.
        unit_bits_(table.map().cell_words == 2 ? 1 : 0),
        places_(slabs.count != 0 ? slabs.cells : table.memory().size() >> unit_bits_),
        weighted_(weight.is_array()),
        widens_(weighted_ && SizeOf(weight.type) < sizeof(Word)) {
    if (slabs.count == 0) passes_ = PartitionPasses(context.gpu(), table.memory().size_bytes());
    job_.end_bit = static_cast<int>(std::bit_width(places_));
    job_.begin_bit = std::max(0, job_.end_bit - passes_ * tuning::kPartitionPassBits);
    job_.key_bytes = job_.end_bit <= 32 ? sizeof(uint32_t) : sizeof(uint64_t);
  }

  // Entries in each of the equal pieces that fit the working memory.
  uint64_t PieceSize(uint64_t entries) const {
    const size_t entry_bytes = job_.key_bytes * (1 + passes_) +
                               sizeof(Word) * ((weighted_ ? passes_ : 0) + (widens_ ? 1 : 0));
    const uint64_t pieces = (entries * entry_bytes - 1) / context_.partition_bytes() + 1;
    return (entries - 1) / pieces + 1;
  }

  absl::Status Allocate(uint64_t entries) {
    const Pool& pool = context_.fill_pool();
    BF_ASSIGN_OR_RETURN(keys_, pool.Allocate<char>(entries * job_.key_bytes));
    BF_ASSIGN_OR_RETURN(sorted_keys_, pool.Allocate<char>(entries * job_.key_bytes));
    if (weighted_) {
      BF_ASSIGN_OR_RETURN(sorted_weights_, pool.Allocate<Word>(entries));
    }
    if (widens_) {
      BF_ASSIGN_OR_RETURN(wide_weights_, pool.Allocate<double>(entries));
    }
    job_.count = entries;
    job_.keys = keys_.get();
    job_.sorted_keys = sorted_keys_.get();
    job_.sorted_values = sorted_weights_.get();
    BF_RETURN_IF_CUDA_ERROR(Sort(job_, nullptr, work_bytes_, context_.gpu().stream));
    BF_ASSIGN_OR_RETURN(work_, pool.Allocate<char>(work_bytes_));
    return absl::OkStatus();
  }

  absl::Status Fill(const RowsView& rows) {
    const Gpu& gpu = context_.gpu();
    Word* origin = slabs_.count != 0 ? nullptr : table_.memory().data();
    const PartitionKeys keys = {.origin = origin,
                                .unit_bits = unit_bits_,
                                .first = slabs_.first,
                                .none = places_,
                                .key_bytes = job_.key_bytes,
                                .keys = keys_.get(),
                                .weights = wide_weights_.get()};
    BF_RETURN_IF_CUDA_ERROR(LaunchMakeKeys(gpu, rows, table_.map(), keys));

    job_.count = rows.end - rows.begin;
    Column weight = widens_ ? Column(ColumnType::kFloat64, wide_weights_.get(), job_.count, true)
                            : rows.weight.Slice(rows.begin, job_.count);
    if (weighted_) {
      job_.values = static_cast<const Word*>(weight.data);
      weight.data = job_.sorted_values;
    }
    BF_RETURN_IF_CUDA_ERROR(Sort(job_, work_.get(), work_bytes_, gpu.stream));

    const ColumnType key_type =
        job_.key_bytes == sizeof(uint32_t) ? ColumnType::kUint32 : ColumnType::kUint64;
    const RowsView sorted = {.end = job_.count,
                             .offsets = {key_type, job_.sorted_keys, job_.count, true},
                             .weight = weight};
    if (slabs_.count != 0) {
      return BF_CUDA_STATUS(LaunchFillInSlabs(gpu, sorted, table_.map(), slabs_));
    }
    const CellMap map = {.storage = table_.map().storage,
                         .cell_words = 1U << unit_bits_,
                         .flat = origin,
                         .flat_cells = places_,
                         .weight_scale = table_.map().weight_scale};
    if (passes_ > 1) return BF_CUDA_STATUS(LaunchFillInOrder(gpu, sorted, map));
    return BF_CUDA_STATUS(LaunchFill(gpu, sorted, map, {}));
  }

 private:
  Context& context_;
  const TileTable& table_;
  Slabs slabs_;
  int unit_bits_;
  uint64_t places_;
  bool weighted_;
  bool widens_;  // The sort carries 64-bit values. Doubles hold any narrower weight exactly.
  int passes_ = 1;
  SortJob job_;
  size_t work_bytes_ = 0;
  DeviceArray<char> keys_;
  DeviceArray<char> sorted_keys_;
  DeviceArray<double> wide_weights_;
  DeviceArray<Word> sorted_weights_;
  DeviceArray<char> work_;
};

}  // namespace

absl::Status FillPartitioned(Context& context, const TileTable& table, RowsView rows,
                             const Slabs& slabs) {
  const absl::MutexLock lock(&context.partition_mutex());
  Partition partition(context, table, rows.weight, slabs);
  const uint64_t end = rows.end;
  const uint64_t piece = partition.PieceSize(end - rows.begin);
  const absl::Status allocated = partition.Allocate(piece);
  if (absl::IsResourceExhausted(allocated)) {
    return BF_CUDA_STATUS(LaunchFill(context.gpu(), rows, table.map(), {}));
  }
  BF_RETURN_IF_ERROR(allocated);
  for (; rows.begin < end; rows.begin = rows.end) {
    rows.end = std::min(rows.begin + piece, end);
    BF_RETURN_IF_ERROR(partition.Fill(rows));
  }
  return absl::OkStatus();
}

}  // namespace binfleet::cuda
