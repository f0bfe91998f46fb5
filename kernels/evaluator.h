#ifndef BINFLEET_KERNELS_EVALUATOR_H_
#define BINFLEET_KERNELS_EVALUATOR_H_

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/computed_runs.h"
#include "kernels/backend.h"

namespace binfleet {

// Works out sums with computed terms on one device, run by run, so that its memory does not follow
// their size. A subclass supplies the stored cells: from this device, or from others.
class Evaluator {
 public:
  // For each term of a sum, its runs of computed cells.
  using RunsOfTerms = std::vector<std::vector<ComputedRun>>;

  Evaluator(Backend& backend, CancelCheck check) : backend_(backend), check_(std::move(check)) {}
  virtual ~Evaluator() = default;

  // Works out, once, the small operands that are broadcast. After that they need no stored cells,
  // so a device that has the other operand can compute the result by itself.
  absl::Status FixSmallOperands(const PlannedSum& sum);

  // A window of the sum, as Reduced cells. Null if nothing adds to it.
  absl::StatusOr<std::unique_ptr<Scratch>> Sum(const PlannedSum& sum, Run window);
  // The same from just these runs of its computed terms.
  absl::StatusOr<std::unique_ptr<Scratch>> Sum(const PlannedSum& sum, Run window, RunsOfTerms runs);

  absl::StatusOr<std::unique_ptr<Scratch>> SumOrZeros(const PlannedSum& sum, Run window);

 protected:
  // See HolderFinder.
  virtual HolderId HolderOf(const PlannedTerm& stored, Run window) = 0;

  // The window of the sum's stored terms, or null. It may take in some of the runs too, and then
  // erases them.
  virtual absl::StatusOr<std::unique_ptr<Scratch>> SumStored(const PlannedSum& sum, Run window,
                                                             RunsOfTerms& runs) = 0;

  Backend& backend() const { return backend_; }
  const CancelCheck& check() const { return check_; }

 private:
  absl::Status AddRun(const PlannedSum& sum, const PlannedTerm& term, Run window, Run cells,
                      Scratch& into);
  absl::Status Compute(const ComputedCells& computed, Run cells, CellRun into);

  Backend& backend_;
  const CancelCheck check_;
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_EVALUATOR_H_
