#include "client/row_packer.h"

#include <algorithm>
#include <deque>
#include <future>

#include "client/spare_buffers.h"
#include "core/status.h"
#include "kernels/host.h"
#include "proto/column_codec.h"

namespace binfleet {
namespace {

// Rows on the host are binned this many at a time, which keeps their cells in cache.
constexpr size_t kHostChunkRows = size_t{1} << 13;
// Two threads bin rows as fast as one connection takes them.
constexpr int kMaxPackingThreads = 2;

bool IsOnHost(const Events& events) {
  return !events.weight.on_device && !events.sample.on_device &&
         std::ranges::none_of(events.coordinates, &Column::on_device);
}

void ReserveMore(size_t bytes, v1::Array& array) {
  ReserveFromSpares(*array.mutable_data(), array.data().size() + bytes);
}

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

// Narrows kCount cells, in a loop that the compiler vectorises. False if one may be dropped.
template <size_t kCount, typename T>
bool NarrowAll(const uint64_t* __restrict cells, T* __restrict indices) {
  uint64_t any = 0;
  for (size_t i = 0; i < kCount; ++i) {
    any |= cells[i];
    indices[i] = static_cast<T>(cells[i]);
  }
  static_assert(kDropped >> 63 == 1);
  return any >> 63 == 0;
}

// Appends the cells that are not dropped, and returns their count.
size_t AppendIndices(std::span<const uint64_t> cells, ColumnType type, v1::Array& array) {
  const size_t before = array.data().size();
  const size_t kept = VisitType(type, [&](auto zero) {
    using T = decltype(zero);
    T* indices = static_cast<T*>(GrowArray(type, cells.size(), array));
    size_t count = 0;
    constexpr size_t kStep = 32;
    for (size_t first = 0; first < cells.size(); first += kStep) {
      const auto part = cells.subspan(first, std::min(kStep, cells.size() - first));
      if (part.size() == kStep && NarrowAll<kStep>(part.data(), indices + count)) {
        count += kStep;
        continue;
      }
      for (const uint64_t cell : part) {
        indices[count] = static_cast<T>(cell);  // The next one overwrites a dropped cell.
        count += cell != kDropped ? 1 : 0;
      }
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
  const size_t step =
      std::max<size_t>(kBatchBytes / std::max<size_t>(RowBytes(events, cells), 8), 1);
  if (events.rows >= 2 * step && IsOnHost(events)) {
    const int threads = std::min(CountCores() - 1, kMaxPackingThreads);
    if (threads > 0) return AddOnThreads(events, step, threads, backend);
  }
  for (size_t first = 0; first < events.rows; first += step) {
    const Events part = events.Slice(first, std::min(step, events.rows - first));
    BF_RETURN_IF_ERROR(Append(part, backend, batch_));
    BF_RETURN_IF_ERROR(FlushIfFull());
  }
  return absl::OkStatus();
}

absl::Status RowPacker::AddOnThreads(const Events& events, size_t step, size_t threads,
                                     Backend& backend) {
  const auto pack = [&](size_t first, size_t count) -> absl::StatusOr<v1::Batch> {
    v1::Batch batch;
    BF_RETURN_IF_ERROR(Append(events.Slice(first, count), backend, batch));
    return batch;
  };
  std::deque<std::future<absl::StatusOr<v1::Batch>>> packing;
  size_t next = 0;
  const auto start_more = [&] {
    // If no thread can be started, this policy leaves the work to the caller.
    constexpr auto kPolicy = std::launch::async | std::launch::deferred;
    while (next < events.rows && packing.size() < threads) {
      // The fleet has nothing to do until the first batch, so that is a small one.
      const size_t count = std::min(next == 0 ? (step + 1) / 2 : step, events.rows - next);
      packing.push_back(std::async(kPolicy, pack, next, count));
      next += count;
    }
  };
  start_more();
  while (!packing.empty()) {
    BF_RETURN_IF_ERROR(Flush());
    BF_ASSIGN_OR_RETURN(batch_, packing.front().get());
    packing.pop_front();
    start_more();
  }
  return FlushIfFull();
}

absl::Status RowPacker::Append(const Events& events, Backend& backend, v1::Batch& batch) const {
  std::vector<uint64_t> first_bases;
  for (size_t i = 0; i < events.bases.size(); i += events.width) {
    first_bases.push_back(events.bases[i]);
  }
  v1::Sparse& sparse = *batch.mutable_sparse();
  const size_t indices = events.rows * (form_.spread.empty() ? events.width : 1);
  ReserveMore(indices * SizeOf(form_.index), *sparse.mutable_indices());
  if (events.weight.is_array()) {
    ReserveMore(events.weight.bytes(), *sparse.mutable_weight()->mutable_array());
  }
  if (events.sample.is_array()) {
    ReserveMore(indices * ValueBytes(events.sample), *sparse.mutable_sample()->mutable_array());
  }
  const size_t step = IsOnHost(events) ? kHostChunkRows : events.rows;
  std::vector<uint64_t> scratch;
  for (size_t first = 0; first < events.rows; first += step) {
    const Events chunk = events.Slice(first, std::min(step, events.rows - first));
    Events indexed = chunk;
    if (!form_.spread.empty()) {
      indexed.width = 1;
      indexed.bases = first_bases;
    }
    BF_RETURN_IF_ERROR(AppendChunk(chunk, indexed, backend, scratch, sparse));
  }
  if (sparse.indices().data().empty()) batch.clear_sparse();
  return absl::OkStatus();
}

// `indexed` is `chunk` with only those weights that get an index. `cells` is scratch memory.
absl::Status RowPacker::AppendChunk(const Events& chunk, const Events& indexed, Backend& backend,
                                    std::vector<uint64_t>& cells, v1::Sparse& sparse) const {
  cells.resize(chunk.rows);
  BF_RETURN_IF_ERROR(backend.Bin(layout_, chunk, cells));
  indexed.ToCells(cells);
  const size_t kept = AppendIndices(cells, form_.index, *sparse.mutable_indices());
  if (kept == 0) return absl::OkStatus();
  BF_RETURN_IF_ERROR(AppendValues(chunk.weight, cells, kept, chunk.width / indexed.width, 1,
                                  backend, *sparse.mutable_weight()));
  return AppendValues(chunk.sample, cells, kept, 1, indexed.width, backend,
                      *sparse.mutable_sample());
}

absl::Status RowPacker::FlushIfFull() {
  held_bytes_ = batch_.sparse().ByteSizeLong();
  return held_bytes_ >= kBatchBytes / 2 ? Flush() : absl::OkStatus();
}

absl::Status RowPacker::Flush() {
  if (!batch_.has_sparse()) return absl::OkStatus();
  batch_.mutable_sparse()->mutable_spread()->Add(form_.spread.begin(), form_.spread.end());
  held_bytes_ = 0;
  return sink_(std::exchange(batch_, {}));
}

}  // namespace binfleet
