// A histogram's filled cells in its own numbering, in which they pass from a read or a file to a
// LocalHistogram. Unlike a Coo they are not sorted, and neighbours cost no more than when dense.
#ifndef BINFLEET_CLIENT_FILLED_CELLS_H_
#define BINFLEET_CLIENT_FILLED_CELLS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "client/bin_decoder.h"
#include "client/book.h"

namespace binfleet {

struct FilledCells {
  // Each is small, so that none is ever copied to grow.
  struct Piece {
    std::vector<Run> runs;  // None spans two blocks.
    std::vector<Word> words;
  };

  Spec spec;                        // Growing axes list all their labels.
  std::vector<BlockLabels> blocks;  // If no axis grows, it has one at most, with no labels.
  std::vector<Piece> pieces;        // A cell that comes again is to be added.
};

class FilledCellsBuilder {
 public:
  explicit FilledCellsBuilder(std::shared_ptr<const Layout> layout);

  // Takes neighbouring cells along an axis, from the one with these bins on. Refuses, with
  // RESOURCE_EXHAUSTED, more than the host has memory for.
  absl::Status AddRow(std::span<const uint64_t> bins, size_t axis, std::span<const Word> words);

  FilledCells Finish() && { return std::move(cells_); }

 private:
  absl::Status AddRun(std::span<const uint64_t> bins, std::span<const Word> words);
  absl::Status ChooseBlock(std::span<const uint64_t> bins);
  absl::Status AddPiece();

  std::shared_ptr<const Layout> layout_;
  FilledCells cells_;
  absl::flat_hash_map<std::vector<uint64_t>, uint64_t> blocks_;  // By their bins.
  std::vector<uint64_t> block_bins_;                             // Of the latest, and its number.
  uint64_t block_ = 0;
  uint64_t bytes_ = 0;
};

// Keeps the one result of a read.
class CellRecorder : public ReadSink {
 public:
  // `order` is as in CooBuilder. The axes named in `nanflow` get a NaN bin, if they lack one.
  explicit CellRecorder(std::vector<size_t> order = {}, std::set<std::string> nanflow = {})
      : given_order_(std::move(order)), nanflow_(std::move(nanflow)) {}

  bool restarts() const override { return true; }
  absl::Status OnHistogram(const std::string& name, std::shared_ptr<const Layout> layout) override;
  absl::Status OnBlocks(std::span<const BlockLabels> blocks) override;
  absl::Status OnCells(const Sums& cells) override;

  absl::StatusOr<FilledCells> Finish();

 private:
  const std::vector<size_t> given_order_;
  const std::set<std::string> nanflow_;
  std::vector<size_t> order_;
  std::optional<BinDecoder> decoder_;
  std::optional<FilledCellsBuilder> builder_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FILLED_CELLS_H_
