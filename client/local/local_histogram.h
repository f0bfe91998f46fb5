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
#include "core/planned_sum.h"
#include "core/selection.h"
#include "kernels/backend.h"
#include "kernels/sparse/hybrid_store.h"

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
  // Starts with the sum of `cells`, which lie in `blocks`, as those of FilledCells do.
  static absl::StatusOr<LocalHistogram> Create(Spec spec, Backend& backend,
                                               std::span<const BlockLabels> blocks,
                                               std::span<const Sums> cells);

  // May return before a GPU has finished. A fill that is wrong or too large changes nothing.
  absl::Status Add(const Fill& fill);

  // Adding a task's fills takes two steps, so that several histograms can change together or not at
  // all. The first makes every check. `growth` is what the histograms before this one on its device
  // may need, and is raised by its own.
  absl::Status CheckRoom(const StagedFills& fills, uint64_t& growth) const;
  absl::Status Add(const StagedFills& fills);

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

  // The result as a histogram on the same device, with its axes in `order`, as CellRecorder has
  // it. A dense result never leaves the device.
  static absl::StatusOr<LocalHistogram> Evaluate(const Terms& terms,
                                                 std::span<const LocalHistogram* const> histograms,
                                                 std::vector<size_t> order);

  // Passes on the result as a book's Read does, with its axes in the order of the first histogram.
  static absl::Status StreamSum(const Terms& terms,
                                std::span<const LocalHistogram* const> histograms, ReadSink& sink);

  // Passes on the whole histogram, as it is stored, as a book's Read does.
  absl::Status Stream(const std::string& name, ReadSink& sink) const;

  const std::shared_ptr<const Layout>& layout() const { return layout_; }  // As it was created.
  // What its cells take, at most.
  uint64_t bytes() const { return store_->bytes(); }

  // Growing axes list their present labels.
  Spec spec() const;

 private:
  class Query;

  LocalHistogram(std::shared_ptr<const Layout> layout, Backend& backend,
                 std::unique_ptr<HybridStore> store);

  // With all of the shape's blocks, under the same numbers. Nullopt if those may be mostly empty,
  // or do not fit. `entries` are those of its operands.
  static absl::StatusOr<std::optional<LocalHistogram>> CreateDense(const Shape& shape,
                                                                   uint64_t entries,
                                                                   std::span<const size_t> order,
                                                                   Backend& backend);

  // Refuses a change of this many entries in these blocks unless it fits. `count_tiles` gives the
  // number of tiles that it touches, if that is needed.
  absl::Status MakeRoom(std::span<const uint64_t> blocks, uint64_t entries,
                        absl::FunctionRef<absl::StatusOr<uint64_t>()> count_tiles);
  absl::StatusOr<uint64_t> CountNewTiles(const Events& events) const;

  std::shared_ptr<const Layout> layout_;
  Backend* backend_;
  std::unique_ptr<HybridStore> store_;
  Numbering<BlockLabels> blocks_;
  uint64_t magnitude_ = 0;
  // An estimate of the filled cells, from above. Memory does not tell, since small histograms have
  // whole blocks however empty they are.
  uint64_t entries_ = 0;
  bool weighted_ = false;  // See core/variance.h.
  // The histogram was created from cells, perhaps of a selection that chose the order of the
  // labels. Even a reproducible histogram keeps that order until an axis grows.
  bool keeps_order_ = false;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_LOCAL_LOCAL_HISTOGRAM_H_
