// The binned Poisson negative log-likelihood.
#ifndef BINFLEET_CORE_LIKELIHOOD_H_
#define BINFLEET_CORE_LIKELIHOOD_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

#include "core/compensated.h"

namespace binfleet {

// n log(n / mu) + mu - n, for positive n and mu. Near n = mu those terms cancel, so it is summed
// there as a series in (n - mu) / (n + mu) that has the cancelling part taken out.
BF_HOST_DEVICE inline double PoissonDeviance(double n, double mu) {
  const double v = (n - mu) / (n + mu);
  if (std::abs(v) > 0.4) {
    const double ratio = n / mu;
    const bool fits = ratio > 1e-300 && ratio < 1e300;
    return n * (fits ? std::log(ratio) : std::log(n) - std::log(mu)) + (mu - n);
  }
  double series = 0;
  for (int k = 41; k >= 3; k -= 2) series = (series + 1.0 / k) * v * v;
  return (n - mu) * v + 2 * n * v * series;
}

// log(n!) - n log(n) + n, for positive n: directly while that is accurate, then by Stirling.
BF_HOST_DEVICE inline double StirlingRest(double n) {
  if (n < 10) return std::log(std::tgamma(n + 1) * std::exp(n) / std::pow(n, n));
  const double q = 1 / (n * n);
  const double tail = 1.0 / 1188 - q * (691.0 / 360360 - q / 156);
  return 0.5 * std::log(6.283185307179586 * n) +
         (1.0 / 12 - q * (1.0 / 360 - q * (1.0 / 1260 - q * (1.0 / 1680 - q * tail)))) / n;
}

// -log P(n | mu) = mu - n log(mu) + log(n!), as two parts that are never negative. It is infinite
// where something was seen but nothing expected, and NaN for a negative n or mu.
BF_HOST_DEVICE inline double PoissonNll(double n, double mu) {
  if (!(n >= 0 && mu >= 0)) return std::numeric_limits<double>::quiet_NaN();
  if (n == 0 || std::isinf(mu)) return mu;
  if (mu == 0) return std::numeric_limits<double>::infinity();
  return PoissonDeviance(n, mu) + StirlingRest(n);
}

// The bins [begin, end) of a fixed axis that count.
struct CountedBins {
  uint64_t extent;
  uint64_t begin;
  uint64_t end;
};

// The term of one cell of a result, from its Reduced observed and expected cells. `axes` are the
// result's fixed axes, or none if every bin counts.
BF_HOST_DEVICE inline double CellNll(Storage observed_storage, const Word* observed,
                                     Storage expected_storage, const Word* expected,
                                     const CountedBins* axes, size_t rank, uint64_t cell) {
  const double n = NumberOf(observed_storage, observed, 0).Rounded();
  const double mu = NumberOf(expected_storage, expected, 0).Rounded();
  if (n == 0 && mu == 0) return 0;
  while (rank-- > 0) {
    const uint64_t bin = cell % axes[rank].extent;
    if (bin < axes[rank].begin || bin >= axes[rank].end) return 0;
    cell /= axes[rank].extent;
  }
  return PoissonNll(n, mu);
}

// Sums CellNll on the host, over the cells of a result from `first` on.
Compensated SumNll(Storage observed_storage, std::span<const Word> observed,
                   Storage expected_storage, std::span<const Word> expected,
                   std::span<const CountedBins> axes, uint64_t first);

}  // namespace binfleet

#endif  // BINFLEET_CORE_LIKELIHOOD_H_
