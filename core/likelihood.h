// The binned Poisson negative log-likelihood.
#ifndef BINFLEET_CORE_LIKELIHOOD_H_
#define BINFLEET_CORE_LIKELIHOOD_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <span>

#include "core/compensated.h"

namespace binfleet {

// n log(n / mu) + mu - n, for positive n and mu. Near n = mu those terms cancel, so it is summed
// there as a series in (n - mu) / (n + mu) that has the cancelling part taken out.
BF_HOST_DEVICE inline double PoissonDeviance(double n, double mu) {
  const double v = (n - mu) / (n + mu);
  if (std::abs(v) > 0.5) {
    const double ratio = n / mu;
    const bool fits = ratio > 1e-300 && ratio < 1e300;
    return n * (fits ? std::log(ratio) : std::log(n) - std::log(mu)) + (mu - n);
  }
  const double square = v * v;
  double series = 0;
  for (int k = 53; k >= 3; k -= 2) series = (series + 1.0 / k) * square;
  return (n - mu) * v + 2 * n * v * series;
}

// The coefficients start at the highest power.
template <size_t kTerms>
BF_HOST_DEVICE double Polynomial(const double (&coefficients)[kTerms], double x) {
  double value = 0;
  for (const double coefficient : coefficients) value = value * x + coefficient;
  return value;
}

// log(n!) - n log(n) + n, for positive n. Through lgamma it would cancel at both ends, so each end
// has its leading term taken out, and a Chebyshev fit (mpmath's chebyfit) for the rest.
BF_HOST_DEVICE inline double StirlingRest(double n) {
  if (n < 1) {
    // 1 + log(n!) / n, in powers of n - 1/2.
    constexpr double kSmall[] = {
        1.602033816023013e-05,  -2.5095987621487964e-05, 1.736355700889447e-05,
        -2.745883110986524e-05, 5.6628518010402673e-05,  -8.978104586758229e-05,
        0.00013842580494958799, -0.00022115249961823173, 0.0003557726493907142,
        -0.0005737092124506384, 0.0009305156049133655,   -0.0015201690251150674,
        0.0025051236051560222,  -0.004173532502969839,   0.007052494875983705,
        -0.012148851359561978,  0.02150990985553706,     -0.03970703681678438,
        0.07856564482506971,    -0.17741559645158742,    0.5561088984981339,
        0.7584355247295096};
    return n * (Polynomial(kSmall, n - 0.5) - std::log(n));
  }
  // n times the error of Stirling's formula, in powers of 1/n - 1/2.
  constexpr double kLarge[] = {
      -0.00014662372361018463, 6.35762063482077e-05,    0.00021589515932644697,
      -0.00015474954021646946, -5.3278826217856284e-05, 7.301250580452463e-05,
      -3.309449907853184e-05,  3.8193985675028494e-05,  -3.615131864988649e-05,
      6.49152964503057e-06,    3.167088994680389e-05,   -6.145256219466591e-05,
      6.654347778501064e-05,   -2.9989159496990336e-05, -5.470789903168869e-05,
      0.000163031213047836,    -0.0002049293587902571,  -2.019462521901993e-05,
      0.0008061463949976486,   -0.0019404175524269237,  -0.002460020129811841,
      0.08268139191081861};
  return 0.5 * std::log(2 * std::numbers::pi * n) + Polynomial(kLarge, 1 / n - 0.5) / n;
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
