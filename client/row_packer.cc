#include "client/row_packer.h"

#include <algorithm>

#include "core/status.h"
#include "proto/column_codec.h"

namespace binfleet {
namespace {

ColumnType IndexType(uint64_t cells) {
  if (cells <= uint64_t{1} << 16) return ColumnType::kUint16;
  return cells <= uint64_t{1} << 32 ? ColumnType::kUint32 : ColumnType::kUint64;
}

size_t ValueBytes(const Column& column) { return column.is_array() ? SizeOf(column.type) : 0; }

// The distance in cells from a row's first weight to each of its weights, if that is the same for
// every row, so that one index serves a row. Otherwise each weight needs its own index.
std::vector<int64_t> CommonSpread(const Events& events) {
  std::vector<int64_t> spread;
  for (size_t i = 0; events.width > 1 && i < events.bases.size(); ++i) {
    const size_t k = i % events.width;
    const auto distance = static_cast<int64_t>(events.bases[i] - events.bases[i - k]);
    if (i == k) spread.push_back(distance);
    if (events.bases[i] == kDropped || spread[k] != distance) return {};
  }
  return spread;
}

// Appends the cells that are not dropped, and returns their count.
size_t AppendIndices(std::span<const uint64_t> cells, ColumnType type, v1::Array& array) {
  const size_t before = array.data().size();
  const size_t kept = VisitType(type, [&](auto zero) {
    using T = decltype(zero);
    T* indices = static_cast<T*>(GrowArray(type, cells.size(), array));
    size_t count = 0;
    for (const uint64_t cell : cells) {
      indices[count] = static_cast<T>(cell);  // The next one overwrites a dropped cell.
      count += cell != kDropped ? 1 : 0;
    }
    return count;
  });
  array.mutable_data()->resize(before + kept * SizeOf(type));
  return kept;
}

// Appends the values of the cells that are kept. Each cell has `width` values of its own, or shares
// one with `repeat` cells.
absl::Status AppendValues(const Column& column, std::span<const uint64_t> cells, size_t kept,
                          size_t width, size_t repeat, Backend& backend, v1::Column& message) {
  if (!column.is_array()) {
    SetColumn(column, message);
    return absl::OkStatus();
  }
  v1::Array& array = *message.mutable_array();
  const bool whole = kept == cells.size() && repeat == 1;
  const auto* values = static_cast<const char*>(column.data);
  if (whole && !column.on_device) {  // GrowArray would first write zeros.
    array.set_type(static_cast<v1::Array::Type>(column.type));
    array.mutable_data()->append(values, column.bytes());
    return absl::OkStatus();
  }
  auto* out = static_cast<char*>(GrowArray(column.type, kept * width, array));
  if (whole) return backend.Fetch(column, out);
  std::vector<char> fetched;
  if (column.on_device) {
    fetched.resize(column.bytes());
    BF_RETURN_IF_ERROR(backend.Fetch(column, fetched.data()));
    values = fetched.data();
  }
  const size_t bytes = width * SizeOf(column.type);
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != kDropped) out = std::copy_n(&values[i / repeat * bytes], bytes, out);
  }
  return absl::OkStatus();
}

}  // namespace

size_t RowPacker::RowBytes(const Events& events, uint64_t cells) {
  return SizeOf(IndexType(cells)) + events.width * ValueBytes(events.weight) +
         ValueBytes(events.sample);
}

absl::Status RowPacker::Add(const Events& events, uint64_t cells, Backend& backend) {
  const auto values = [](const Column& column) {
    return Form::Values{column.type, column.scalar, column.bits};
  };
  Form form = {IndexType(cells), values(events.weight), values(events.sample),
               CommonSpread(events)};
  if (form != form_) {
    BF_RETURN_IF_ERROR(Flush());
    form_ = std::move(form);
  }
  std::vector<uint64_t> first_bases;
  for (size_t i = 0; i < events.bases.size(); i += events.width) {
    first_bases.push_back(events.bases[i]);
  }
  const size_t step =
      std::max<size_t>(kBatchBytes / std::max<size_t>(RowBytes(events, cells), 8), 1);
  std::vector<uint64_t> scratch;
  for (size_t first = 0; first < events.rows; first += step) {
    const Events chunk = events.Slice(first, std::min(step, events.rows - first));
    Events indexed = chunk;
    if (!form_.spread.empty()) {
      indexed.width = 1;
      indexed.bases = first_bases;
    }
    BF_RETURN_IF_ERROR(AddChunk(chunk, indexed, backend, scratch));
    if (held_bytes_ >= kBatchBytes / 2) BF_RETURN_IF_ERROR(Flush());
  }
  return absl::OkStatus();
}

// `indexed` is `chunk` with only those weights that get an index. `cells` is scratch memory.
absl::Status RowPacker::AddChunk(const Events& chunk, const Events& indexed, Backend& backend,
                                 std::vector<uint64_t>& cells) {
  cells.resize(chunk.rows);
  BF_RETURN_IF_ERROR(backend.Bin(layout_, chunk, cells));
  indexed.ToCells(cells);
  if (std::ranges::all_of(cells, [](uint64_t cell) { return cell == kDropped; })) {
    return absl::OkStatus();
  }

  v1::Sparse& sparse = *batch_.mutable_sparse();
  const size_t kept = AppendIndices(cells, form_.index, *sparse.mutable_indices());
  BF_RETURN_IF_ERROR(AppendValues(chunk.weight, cells, kept, chunk.width / indexed.width, 1,
                                  backend, *sparse.mutable_weight()));
  BF_RETURN_IF_ERROR(
      AppendValues(chunk.sample, cells, kept, 1, indexed.width, backend, *sparse.mutable_sample()));
  held_bytes_ = sparse.ByteSizeLong();
  return absl::OkStatus();
}

absl::Status RowPacker::Flush() {
  if (!batch_.has_sparse()) return absl::OkStatus();
  batch_.mutable_sparse()->mutable_spread()->Add(form_.spread.begin(), form_.spread.end());
  held_bytes_ = 0;
  return sink_(std::exchange(batch_, {}));
}

}  // namespace binfleet
