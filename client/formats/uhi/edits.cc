#include "client/formats/uhi/edits.h"

#include <cmath>

#include "client/formats/uhi/array_reader.h"
#include "client/formats/uhi/checksum.h"
#include "client/formats/uhi/fields.h"
#include "core/reproducible.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Far above the rounding of a sum, and far below one entry among those of a real histogram.
constexpr long double kSumTolerance = 1e-12L;

// Adds up the sums of weights of cells, each with a factor that depends on its bins.
struct WeightedTotal {
  void Add(const Spec& spec, std::span<const uint64_t> bins, const Word* cell) {
    uint64_t position = 0;
    for (const uint64_t bin : bins) position = position * 31 + bin;
    const CellSummary summary = Summarize(spec, cell);
    const long double weight = IsMean(spec.storage) ? summary.sum_of_weights : summary.value;
    if (!std::isfinite(weight)) return;
    const long double term = weight * static_cast<long double>(1009 + position % 1009);
    sum += term;
    magnitude += std::abs(term);
  }

  long double sum = 0;
  long double magnitude = 0;
};

// NaN bins were added to overflow in an order that the file does not record, so the two sides may
// differ by rounding.
absl::StatusOr<bool> DisagreesWithExactCells(const Spec& spec, const StoredArrays& arrays,
                                             const Watcher& watcher) {
  WeightedTotal exact;
  bool finite = true;
  const CellRowSink add_exact = [&](const CellRow& row) {
    return ForEachCell(row, spec.storage, [&](auto bins, auto cell) {
      // An infinite NaN bin hides the finite overflow that it was added to.
      if (IsFolded(spec, bins))
        finite = finite && std::isfinite(Summarize(spec, cell.data()).value);
      if (FoldBins(spec, bins)) exact.Add(spec, bins, cell.data());
      return absl::OkStatus();
    });
  };
  BF_RETURN_IF_ERROR(ReadExactCells(spec, *arrays.exact, add_exact, watcher));
  const Spec plain = RoundedSpec(WithoutNanBins(spec));
  WeightedTotal rounded;
  const CellRowSink add_rounded = [&](const CellRow& row) {
    return ForEachCell(row, plain.storage, [&](auto bins, auto cell) {
      if (LosesState(spec.storage) || IsFolded(spec, bins)) rounded.Add(plain, bins, cell.data());
      return absl::OkStatus();
    });
  };
  BF_RETURN_IF_ERROR(ReadUhiCells(plain, arrays, add_rounded, watcher));
  return finite && std::abs(exact.sum - rounded.sum) > kSumTolerance * exact.magnitude;
}

}  // namespace

absl::StatusOr<bool> ArraysWereEdited(const StoredHistogram& histogram, const StoredArrays& arrays,
                                      const Watcher& watcher) {
  const Spec& spec = histogram.spec();
  if (arrays.storage.empty()) return false;  // That is damage, which reading the cells reports.
  if (!histogram.checksums) {
    if (!NeedsExactCells(spec)) return false;
    if (arrays.exact == nullptr) return true;  // uhi.io does not copy them from HDF5.
    return DisagreesWithExactCells(spec, arrays, watcher);
  }
  const Spec plain = RoundedSpec(WithoutNanBins(spec));
  CellChecksum checksum(ExtentsOf(plain), FieldsOf(plain.storage).size(), TypeOf(plain.storage));
  const CellRowSink add = [&](const CellRow& row) {
    checksum.Add(row);
    return absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(ReadUhiNumbers(plain, arrays, add, watcher));
  return checksum.value() != histogram.checksums->arrays;
}

absl::Status DropExactCells(StoredHistogram& histogram) {
  BF_ASSIGN_OR_RETURN(histogram.layout,
                      Layout::Create(RoundedSpec(WithoutNanBins(histogram.spec()))));
  return absl::OkStatus();
}

}  // namespace binfleet
