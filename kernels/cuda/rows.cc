#include "kernels/cuda/rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/step_guide.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

double ScaleOf(const Binner& binner) {
  if (binner.rule != Binner::Rule::kRegular) return 0;
  const double scale = static_cast<double>(binner.bins) / binner.delta;
  return std::isnormal(scale) ? scale : 0;
}

BinMethod MethodOf(const Binner& binner, bool has_guide) {
  if (has_guide) return BinMethod::kGuide;
  if (ScaleOf(binner) != 0) return BinMethod::kGuess;
  const bool counts =
      binner.rule == Binner::Rule::kInteger || binner.rule == Binner::Rule::kBoolean;
  return counts ? BinMethod::kInteger : BinMethod::kExact;
}

// Returns where the values, which are whole words, start.
template <typename T>
size_t AppendTable(std::span<const T> values, std::vector<Word>& tables) {
  const size_t start = tables.size();
  tables.resize(start + values.size_bytes() / sizeof(Word));
  if (!values.empty()) std::memcpy(&tables[start], values.data(), values.size_bytes());
  return start;
}

// Calls visit(column, values in each row).
template <typename View, typename Visitor>
void ForEachColumn(View& rows, const Visitor& visit) {
  for (auto* column : {&rows.offsets, &rows.group, &rows.sample}) visit(*column, 1);
  visit(rows.weight, rows.width);
  for (uint32_t axis = 0; axis < rows.rank; ++axis) visit(rows.coordinates[axis].column, 1);
}

bool NeedsCopy(const Column& column) { return column.is_array() && !column.on_device; }

}  // namespace

absl::StatusOr<DeviceAxes> DeviceAxes::Upload(Context& context, const Layout& layout) {
  DeviceAxes axes;
  axes.block_cells_ = layout.cells_per_block();
  struct Starts {
    size_t edges, steps, guide;
  };
  std::vector<Starts> starts;
  std::vector<Word> tables;
  for (const Binner& binner : layout.binners()) {
    const size_t edge_count = binner.edges == nullptr ? 0 : binner.bins + 1;
    const std::vector<Word> guide = StepGuide::Create(binner);
    starts.push_back({AppendTable<double>({binner.edges, edge_count}, tables),
                      AppendTable<Step>(std::span(binner.steps, binner.step_count), tables),
                      AppendTable<Word>(guide, tables)});
    axes.axes_.emplace_back().binner = binner;
    axes.methods_.push_back(MethodOf(binner, !guide.empty()));
  }
  BF_ASSIGN_OR_RETURN(axes.tables_, context.Upload<Word>(context.fill_pool(), tables));
  const Word* uploaded = axes.tables_.get();
  for (size_t i = 0; i < starts.size(); ++i) {
    CoordinateView& axis = axes.axes_[i];
    axis.binner.edges = reinterpret_cast<const double*>(uploaded + starts[i].edges);
    axis.binner.steps = reinterpret_cast<const Step*>(uploaded + starts[i].steps);
    if (axes.methods_[i] == BinMethod::kGuide) {
      axis.guide = uploaded + starts[i].guide;
    } else {
      axis.scale = ScaleOf(axis.binner);
    }
  }
  return axes;
}

RowsView DeviceAxes::View(std::span<const Column> coordinates, uint64_t base) const {
  RowsView rows = {.regular = base + block_cells_ <= uint64_t{1} << 63,
                   .short_offsets = block_cells_ < uint64_t{1} << 31,
                   .base = base};
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    const Column& column = coordinates[axis];
    if (!column.present()) continue;
    const bool may_be_huge = column.type == ColumnType::kUint64 &&
                             !axes_[axis].binner.takes_floats() &&
                             (!column.scalar || column.bits > INT64_MAX);
    rows.methods[rows.rank] = may_be_huge ? BinMethod::kExact : methods_[axis];
    rows.regular = rows.regular && methods_[axis] == BinMethod::kGuess;
    rows.coordinates[rows.rank] = axes_[axis];
    rows.coordinates[rows.rank++].column = column;
  }
  return rows;
}

size_t HostBytesPerRow(const RowsView& rows) {
  size_t bytes = 0;
  ForEachColumn(rows, [&](const Column& column, size_t width) {
    if (NeedsCopy(column)) bytes += width * SizeOf(column.type);
  });
  return bytes;
}

absl::Status ForEachChunk(Context& context, const RowsView& rows, size_t count, size_t max_rows,
                          UseChunk use) {
  max_rows = std::min({max_rows, Uploader::RowsPerChunk(HostBytesPerRow(rows)),
                       RowsView::kMaxEntries / rows.width});
  for (size_t first = 0; first < count; first += max_rows) {
    const size_t size = std::min(max_rows, count - first);
    RowsView chunk = rows;
    chunk.end = size * rows.width;
    absl::InlinedVector<Uploader::Array, 8> arrays;
    ForEachColumn(chunk, [&](Column& column, size_t width) {
      column = column.Slice(first * width, size * width);
      if (NeedsCopy(column)) arrays.push_back({&column.data, column.bytes()});
    });
    BF_RETURN_IF_ERROR(context.uploader().Send(arrays, [&] { return use(chunk, first); }));
  }
  return absl::OkStatus();
}

absl::StatusOr<DeviceArray<uint64_t>> AllocateOffsets(Context& context, size_t rows) {
  return context.fill_pool().Allocate<uint64_t>(std::min(rows, tuning::kMaxBinnedRows));
}

absl::Status BinChunk(const Gpu& gpu, const RowsView& chunk, uint64_t* offsets) {
  return BF_CUDA_STATUS(LaunchBin(gpu, OneEntryPerRow(chunk), offsets));
}

}  // namespace binfleet::cuda
