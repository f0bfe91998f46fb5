#ifndef BINFLEET_CORE_PRECISION_H_
#define BINFLEET_CORE_PRECISION_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "core/column.h"
#include "core/resolve.h"
#include "core/spec.h"

namespace binfleet {

// Checks that reproducible sums represent one task's weights, and their squares, to a millionth of
// their total size. One weight that is represented exactly ends the check, since billions of
// rounding errors are small beside it. Other storages always pass.
class Precision {
 public:
  explicit Precision(const Spec& spec);  // The spec must be normalized.

  // `fetch` is for weights on a device.
  absl::Status AddFill(const ResolvedFill& fill, const FetchColumn& fetch = nullptr);
  // The weights are in host memory.
  void AddWeights(const Column& weight, size_t count);
  // Fixed cells, which were rounded elsewhere.
  void AddCells(std::span<const Word> cells);
  // The sums of a cell, which are about to be rounded. Without variances, `variance` is 0.
  void AddSums(double value, double variance);

  // INVALID_ARGUMENT if the weights that were added are too small for that precision.
  absl::Status Check() const;

 private:
  // Numbers that are rounded to one unit. They are scaled, as weights are.
  struct Rounded {
    bool Holds(int fraction_bits) const;

    double size = 0;
    double count = 0;
  };

  void AddWeight(double weight, double times);

  Spec spec_;  // Without axes.
  double scale_;
  bool passes_;
  Rounded values_;
  Rounded squares_;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_PRECISION_H_
