#include "core/batch.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "core/status.h"

namespace binfleet {
namespace {

absl::Status Overflow() {
  return absl::OutOfRangeError(
      "the total of the weights could pass 2^63 in int64 cells, or 2^35 times max_weight in "
      "reproducible ones");
}

absl::StatusOr<uint64_t> MagnitudeAt(const Column& weight, size_t row) {
  if (weight.is_float()) {
    const auto value = weight.At<double>(row);
    if (!std::isfinite(value) || value != std::trunc(value)) {
      return Invalid("int64 storage takes whole weights, not ", absl::StrFormat("%.17g", value));
    }
    if (std::abs(value) >= 0x1p63) return Overflow();
    return static_cast<uint64_t>(std::abs(value));
  }
  const auto value = weight.At<uint64_t>(row);
  return weight.type != ColumnType::kUint64 && value > INT64_MAX ? -value : value;
}

}  // namespace

Events Events::Slice(size_t first, size_t count) const {
  Events part = *this;
  part.rows = count;
  for (Column& column : part.coordinates) column = column.Slice(first, count);
  part.group = group.Slice(first, count);
  part.weight = weight.Slice(first * width, count * width);
  part.sample = sample.Slice(first, count);
  return part;
}

void Events::ToCells(std::vector<uint64_t>& offsets) const {
  if (width == 1 && !group.present() && bases[0] != kDropped) {
    const uint64_t base = bases[0];
    if (base == 0) return;
    for (uint64_t& offset : offsets) offset += offset == kDropped ? 0 : base;
    return;
  }
  offsets.resize(rows * width);
  // Backwards, so that no offset is overwritten before it is read.
  for (size_t row = rows; row-- > 0;) {
    const uint64_t offset = offsets[row];
    const uint64_t* base = &bases[group.present() ? group.At<size_t>(row) * width : 0];
    for (size_t k = 0; k < width; ++k) {
      offsets[row * width + k] =
          offset == kDropped || base[k] == kDropped ? kDropped : base[k] + offset;
    }
  }
}

absl::Status CheckSample(Storage storage, const Column& sample) {
  if (sample.present() == IsMean(storage)) return absl::OkStatus();
  return Invalid(StorageName(storage), " storage ",
                 sample.present() ? "takes no sample" : "needs a sample");
}

absl::StatusOr<uint64_t> AddMagnitudes(uint64_t a, uint64_t b) {
  if (a > kMaxMagnitude || b > kMaxMagnitude - a) return Overflow();
  return a + b;
}

absl::StatusOr<uint64_t> WeightMagnitude(const Column& weight, size_t count) {
  if (!weight.present() || count == 0) return count;
  if (weight.scalar) {
    BF_ASSIGN_OR_RETURN(const uint64_t each, MagnitudeAt(weight, 0));
    if (each > kMaxMagnitude / count) return Overflow();
    return each * count;
  }
  uint64_t total = 0;
  for (size_t row = 0; row < count; ++row) {
    BF_ASSIGN_OR_RETURN(const uint64_t magnitude, MagnitudeAt(weight, row));
    if (magnitude > kMaxMagnitude - total) return Overflow();
    total += magnitude;
  }
  return total;
}

}  // namespace binfleet
