#include "client/formats/uhi/checksum.h"

#include <cmath>

#include "client/formats/uhi/fields.h"
#include "core/status.h"

namespace binfleet {
namespace {

// SplitMix64's output for the state `number`, after `steps` steps.
uint64_t HashNumber(Word number, uint64_t steps) {
  uint64_t bits = number + steps * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

absl::StatusOr<uint64_t> ChecksumOfArrays(const SortedCells& cells) {
  const size_t fields = FieldsOf(cells.storage).size();
  CellChecksum checksum(cells.order.extents(), fields, TypeOf(cells.storage));
  std::vector<Word> numbers;
  BF_RETURN_IF_ERROR(cells.ForEachRow([&](CellRow row) {
    if (IsMean(cells.storage)) {
      const size_t words = CellWords(cells.storage);
      numbers.resize(row.words.size() / words * fields);
      for (size_t i = 0; i < numbers.size(); ++i) {
        ExtractField(cells.storage, i % fields, row.words.subspan(i / fields * words, words),
                     {&numbers[i], 1});
      }
      row.words = numbers;
    }
    checksum.Add(row);
    return absl::OkStatus();
  }));
  return checksum.value();
}

}  // namespace

CellChecksum::CellChecksum(const std::vector<uint64_t>& extents, size_t numbers_per_cell,
                           NumberType type)
    : strides_(extents.size()), numbers_per_cell_(numbers_per_cell), type_(type) {
  uint64_t stride = numbers_per_cell;
  for (size_t axis = extents.size(); axis-- > 0;) {
    strides_[axis] = stride;
    stride *= extents[axis];
  }
}

void CellChecksum::Add(const CellRow& row) {
  uint64_t position = 1;
  for (size_t axis = 0; axis < strides_.size(); ++axis) {
    position += strides_[axis] * row.bins[axis];
  }
  const uint64_t step = strides_.empty() ? 0 : strides_[row.axis];
  uint64_t sum = 0;
  for (size_t at = 0; at < row.words.size(); at += numbers_per_cell_, position += step) {
    for (size_t i = 0; i < numbers_per_cell_; ++i) {
      const Word number = row.words[at + i];
      // JSON keeps no NaN's bits, and uhi.io gives some empty cells NaN.
      const bool counts =
          type_ == NumberType::kInt64 ? number != 0 : std::abs(AsDouble(number)) > 0;
      if (counts) sum += HashNumber(number, position + i);
    }
  }
  value_ += sum;
}

absl::StatusOr<Checksums> ComputeChecksums(const Spec& spec, const HistogramCells& cells) {
  BF_ASSIGN_OR_RETURN(const uint64_t arrays, ChecksumOfArrays(cells.uhi));
  if (!NeedsExactCells(spec)) return Checksums{arrays};
  CellChecksum exact(ExtentsOf(spec), CellWords(spec.storage), NumberType::kInt64);
  BF_RETURN_IF_ERROR(cells.exact.ForEachRow([&](const CellRow& row) {
    exact.Add(row);
    return absl::OkStatus();
  }));
  return Checksums{arrays, exact.value()};
}

}  // namespace binfleet
