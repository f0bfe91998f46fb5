#ifndef BINFLEET_CLIENT_LOCAL_LOCAL_HISTOGRAM_H_
#define BINFLEET_CLIENT_LOCAL_LOCAL_HISTOGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/histogram.h"
#include "core/numbering.h"
#include "core/selection.h"
#include "core/tile_set.h"
#include "kernels/backend.h"

namespace binfleet {

class ReadSink;
class StagedFills;

// A histogram in this process, on one device. One thread at a time may use it.
class LocalHistogram {
 public:
  // `backend` must outlive it. `cells`, if any, are what it starts with: a block for each
  // combination of the labels that the growing axes list, in C order.
  static absl::StatusOr<LocalHistogram> Create(Spec spec, Backend& backend,
                                               std::span<const Word> cells = {});

  // May return before a GPU has finished. A fill that is wrong or too large changes nothing.
  absl::Status Add(const Fill& fill);

  // Adding a task's fills takes two steps, so that several histograms can change together or not at
  // all. The first does all that can fail, changes no cell, and gives the tiles for the second.
  absl::StatusOr<TileSet> MakeRoom(const StagedFills& fills);
  absl::Status Add(const StagedFills& fills, const TileSet& tiles);

  // Overwrites a box of cells, given as a run of bins for each axis, where underflow is bin 0.
  // `cells` are in the order that Create takes.
  absl::Status Set(std::span<const Run> bins, std::span<const Word> cells);

  // A term of a sum, of this histogram. The selection's name is not looked at.
  struct Operand {
    const LocalHistogram* histogram;
    Term term;
  };

  // These are worked out on the device, which all operands must share. Book has the same.
  static absl::StatusOr<Histogram> ReadSum(std::span<const Operand> operands);
  static absl::StatusOr<double> PoissonNll(std::span<const Operand> observed,
                                           std::span<const Operand> expected, bool flow = false);
  absl::StatusOr<Histogram> Read(const Selection& selection = {}) const;

  // For terms with operations: `histograms` has one for each of their StoredTerms.
  static absl::StatusOr<Histogram> ReadSum(const Terms& terms,
                                           std::span<const LocalHistogram* const> histograms);
  // Likewise, with those of `observed` first.
  static absl::StatusOr<double> PoissonNll(const Terms& observed, const Terms& expected,
                                           std::span<const LocalHistogram* const> histograms,
                                           bool flow);

  // Passes on the whole histogram, tile by tile, as a book's Read does.
  absl::Status Stream(const std::string& name, ReadSink& sink) const;

  const std::shared_ptr<const Layout>& layout() const { return layout_; }  // As it was created.
  // Growing axes list their present labels.
  Spec spec() const;

 private:
  class Query;

  LocalHistogram(std::shared_ptr<const Layout> layout, Backend& backend,
                 std::unique_ptr<CellStore> store);

  void InsertWholeBlocks(uint64_t new_blocks, TileSet& tiles) const;
  absl::StatusOr<TileSet> TouchedTiles(const Events& events, uint64_t new_blocks) const;

  std::shared_ptr<const Layout> layout_;
  Backend* backend_;
  std::unique_ptr<CellStore> store_;
  Numbering<BlockLabels> blocks_;
  TileSet tiles_;
  uint64_t whole_blocks_ = 0;  // How many have all their tiles, if fills take whole blocks.
  uint64_t magnitude_ = 0;
  bool weighted_ = false;  // See core/variance.h.
  // The histogram was created from cells, perhaps of a selection that chose the order of the
  // labels. Even a reproducible histogram keeps that order until an axis grows.
  bool keeps_order_ = false;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_LOCAL_LOCAL_HISTOGRAM_H_
