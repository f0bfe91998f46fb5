// A few sums over what one task fills into one histogram. They are linear in the weights, so they
// do not depend on the order of the rows, their batches, or whether the client summed them first.
#ifndef BINFLEET_CORE_HISTOGRAM_DIGEST_H_
#define BINFLEET_CORE_HISTOGRAM_DIGEST_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/batch.h"
#include "core/layout.h"
#include "core/ledger_entry.h"
#include "core/value_sums.h"

namespace binfleet {

struct HistogramDigest {
  std::shared_ptr<const FilledHistogram> filled;
  ValueSums weights;
  std::optional<ValueSums> samples;  // For means: of weight * sample.
  bool has_variances = false;        // The cells keep `weights.squares`, so it is exact.
};

// Lists the labels of the blocks that a task filled, as a digest does.
std::shared_ptr<const FilledHistogram> DescribeBlocks(std::string name, const Layout& layout,
                                                      std::span<const BlockLabels> blocks);

// Ledgers store what this computes, so a cell's key can never change.
class DigestBuilder {
 public:
  // The layout must outlive the builder.
  DigestBuilder(std::string name, const Layout& layout);

  // Must come before the block's cells, if an axis grows.
  void AddBlock(uint64_t number, const BlockLabels& labels);

  // There are `width` cells, each with its weight, for each sample. kDropped cells are skipped.
  void AddRows(std::span<const uint64_t> cells, size_t width, const Column& weight,
               const Column& sample);
  void AddCells(const Sums& sums);
  // The client's sum of squared weights, for summed cells whose storage does not keep it.
  void AddWeightSquares(double squares) { reported_squares_ += squares; }

  // Returns nullopt if the task has no effect on the histogram.
  std::optional<HistogramDigest> Finish(bool weighted) const;

 private:
  uint64_t KeyShiftOfBlock(uint64_t block);
  void AddCell(uint64_t key, const Word* cell);

  const std::string name_;
  const Layout& layout_;
  const uint64_t seed_;
  // A cell's key is its number plus its block's shift, and does not depend on the block's number.
  absl::flat_hash_map<uint64_t, uint64_t> key_shifts_;
  std::vector<std::set<Label>> labels_;
  ValueSums weights_;
  ValueSums samples_;
  double cell_magnitudes_ = 0;  // Of the summed cells that keep no squares.
  double reported_squares_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_HISTOGRAM_DIGEST_H_
