#include "kernels/cpu/chunk_reader.h"

#include <algorithm>

#include "core/reproducible.h"
#include "kernels/cpu/simd.h"
#include "kernels/cpu/tuning.h"

namespace binfleet::cpu {
namespace {

// Buffers grow on first use, so that a small fill allocates little.
template <typename T>
T* Room(std::vector<T>& buffer, size_t count) {
  if (buffer.size() < count) buffer.resize(count);
  return buffer.data();
}

const double* Reals(const Column& column, size_t first, size_t count, std::vector<double>& buffer) {
  const bool in_place = column.is_array() && column.type == ColumnType::kFloat64;
  return Widen(column, first, count, in_place ? buffer.data() : Room(buffer, count));
}

size_t RowsOfChunk(size_t width, ChunkReader::ItemKind items) {
  const size_t entries = items == ChunkReader::ItemKind::kRuns ? kRunChunkEntries : kChunkEntries;
  return std::max<size_t>(entries / width, 1);
}

}  // namespace

bool Source::HasRuns() const {
  if (events.width < kMinRunWidth || !events.weight.present()) return false;
  for (size_t i = 0; i < events.bases.size(); ++i) {
    if (events.bases[i] == kDropped) return false;
    if (i % events.width != 0 && events.bases[i] != events.bases[i - 1] + 1) return false;
  }
  return true;
}

ChunkReader::ChunkReader(const Source& source, ItemKind items)
    : source_(source),
      events_(source.events),
      spreads_(events_.width > 1 && items != ItemKind::kRuns),
      leaves_plain_axes_(items == ItemKind::kPartlyBinned && !spreads_),
      max_rows_(std::min(events_.rows, RowsOfChunk(events_.width, items))) {
  if (source.cells.present()) return;
  for (size_t axis = 0; axis < events_.coordinates.size(); ++axis) {
    const Binner& binner = source.layout.binners()[axis];
    guides_.push_back(EdgeGuide::Create(binner, events_.coordinates[axis].size));
    if (!events_.coordinates[axis].scalar) continue;
    scalar_offset_ =
        CellAt(scalar_offset_, OffsetOfBin(binner, binner.Bin(events_.coordinates[axis], 0)));
  }
  if (leaves_plain_axes_) unbinned_values_.resize(events_.coordinates.size());
  starts_.assign(max_rows_, spreads_ ? scalar_offset_ : CellAt(*BasesOf(0), scalar_offset_));
}

Chunk ChunkReader::Read(size_t first, size_t count) {
  Chunk chunk;
  if (source_.cells.present()) {
    auto* buffer = reinterpret_cast<int64_t*>(Room(cells_, count));
    chunk.cells = {reinterpret_cast<const uint64_t*>(Widen(source_.cells, first, count, buffer)),
                   count};
  } else if (spreads_) {
    chunk.cells = {SpreadCells(first, count, BinRows(first, count)), count * events_.width};
  } else {
    chunk = {.cells = {BinRows(first, count), count}, .width = events_.width};
    chunk.unbinned = unbinned_;
    chunk.cells_are_equal = chunk.cells.data() == starts_.data() && !events_.group.is_array();
  }
  chunk.weights = ReadWeights(first * events_.width, count * events_.width);
  chunk.samples = ReadSamples(first, count);
  return chunk;
}

const uint64_t* ChunkReader::BasesOf(size_t row) const {
  const size_t group = events_.group.present() ? events_.group.At<uint32_t>(row) : 0;
  return &events_.bases[group * events_.width];
}

// Each row's first cell or, if it is to be spread, its offset.
const uint64_t* ChunkReader::BinRows(size_t first, size_t count) {
  if (events_.group.is_array() && !spreads_) {
    const uint32_t* groups = static_cast<const uint32_t*>(events_.group.data) + first;
    for (size_t i = 0; i < count; ++i) {
      starts_[i] = CellAt(events_.bases[groups[i] * events_.width], scalar_offset_);
    }
  }
  const uint64_t* cells = starts_.data();
  unbinned_.clear();
  for (size_t axis = 0; axis < events_.coordinates.size(); ++axis) {
    const Column& column = events_.coordinates[axis];
    if (!column.is_array()) continue;
    const Binner& binner = source_.layout.binners()[axis];
    if (leaves_plain_axes_ && PlainAxis::Suits(binner)) {
      unbinned_.push_back({&binner, Reals(column, first, count, unbinned_values_[axis])});
      continue;
    }
    Column values = binner.takes_floats()
                        ? Column(std::span(Reals(column, first, count, reals_), count))
                        : std::span(Widen(column, first, count, Room(integers_, count)), count);
    if (!values.is_float() && column.type == ColumnType::kUint64) values.type = column.type;
    AddBins(binner, guides_[axis], values, cells, Room(cells_, max_rows_));
    cells = cells_.data();
  }
  return cells;
}

const uint64_t* ChunkReader::SpreadCells(size_t first, size_t count, const uint64_t* offsets) {
  const size_t width = events_.width;
  uint64_t* cells = Room(spread_cells_, count * width);
  for (size_t i = 0; i < count; ++i) {
    const uint64_t* bases = BasesOf(first + i);
    const uint64_t offset = offsets[i];
    for (size_t k = 0; k < width; ++k) cells[i * width + k] = CellAt(bases[k], offset);
  }
  return cells;
}

const void* ChunkReader::ReadWeights(size_t first, size_t count) {
  if (IsFixed(source_.layout.storage())) return ScaleWeights(first, count);
  if (!events_.weight.present()) return nullptr;
  if (source_.layout.storage() == Storage::kInt64) {
    return Widen(events_.weight, first, count, Room(integers_, count));
  }
  return Reals(events_.weight, first, count, reals_);
}

const double* ChunkReader::ScaleWeights(size_t first, size_t count) {
  const double scale = WeightScale(source_.layout.spec());
  double* scaled = Room(reals_, count);
  const double* weights =
      Widen(events_.weight.present() ? events_.weight : Column(1.0), first, count, scaled);
  for (size_t i = 0; i < count; ++i) scaled[i] = weights[i] * scale;
  return scaled;
}

const double* ChunkReader::ReadSamples(size_t first, size_t count) {
  if (!events_.sample.present()) return nullptr;
  if (!spreads_) return Reals(events_.sample, first, count, samples_);
  double* samples = Room(samples_, count * events_.width);
  for (size_t i = 0; i < count; ++i) {
    std::fill_n(samples + i * events_.width, events_.width, events_.sample.At<double>(first + i));
  }
  return samples;
}

}  // namespace binfleet::cpu
