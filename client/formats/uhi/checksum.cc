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

// Counts the filled cells, and returns the checksum of their words, or with `as_fields` of UHI's
// numbers.
absl::StatusOr<uint64_t> SurveyOneForm(SortedCells& cells, bool as_fields) {
  const Storage storage = cells.storage;
  const size_t cell_words = CellWords(storage);
  const size_t fields = as_fields ? FieldsOf(storage).size() : cell_words;
  CellChecksum checksum(cells.order.extents(), fields,
                        as_fields ? TypeOf(storage) : NumberType::kInt64);
  std::vector<Word> extracted;
  const auto numbers_of = [&](std::span<const Word> words) -> std::span<const Word> {
    if (!as_fields || !IsMean(storage)) return words;
    extracted.resize(words.size() / cell_words * fields);
    for (size_t i = 0; i < extracted.size(); ++i) {
      ExtractField(storage, i % fields, words.subspan(i / fields * cell_words, cell_words),
                   {&extracted[i], 1});
    }
    return extracted;
  };
  const CellRowSink add_row = [&](const CellRow& row) {
    checksum.Add({row.bins, row.axis, numbers_of(row.words)});
    return absl::OkStatus();
  };
  uint64_t filled = 0;
  BF_RETURN_IF_ERROR(cells.read([&](CellKey first, std::span<const Word> words) {
    for (size_t at = 0; at < words.size(); at += cell_words) {
      filled += IsEmpty(&words[at], cell_words) ? 0 : 1;
    }
    if (!cells.order.is_c_order()) return cells.order.Split(first, words, storage, add_row);
    checksum.Add(first, numbers_of(words));
    return absl::OkStatus();
  }));
  cells.filled = filled;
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
  AddNumbers(position, strides_.empty() ? 0 : strides_[row.axis], row.words);
}

void CellChecksum::Add(CellKey first, std::span<const Word> numbers) {
  AddNumbers(1 + Low64(first) * numbers_per_cell_, numbers_per_cell_, numbers);
}

void CellChecksum::AddNumbers(uint64_t position, uint64_t step, std::span<const Word> numbers) {
  uint64_t sum = 0;
  for (size_t at = 0; at < numbers.size(); at += numbers_per_cell_, position += step) {
    for (size_t i = 0; i < numbers_per_cell_; ++i) {
      const Word number = numbers[at + i];
      // JSON keeps no NaN's bits, and uhi.io gives some empty cells NaN.
      const bool counts =
          type_ == NumberType::kInt64 ? number != 0 : std::abs(AsDouble(number)) > 0;
      if (counts) sum += HashNumber(number, position + i);
    }
  }
  value_ += sum;
}

absl::StatusOr<Checksums> SurveyCells(const Spec& spec, HistogramCells& cells) {
  BF_ASSIGN_OR_RETURN(const uint64_t arrays, SurveyOneForm(cells.uhi, /*as_fields=*/true));
  if (!NeedsExactCells(spec)) return Checksums{arrays};
  BF_ASSIGN_OR_RETURN(const uint64_t exact, SurveyOneForm(cells.exact, /*as_fields=*/false));
  return Checksums{arrays, exact};
}

}  // namespace binfleet
