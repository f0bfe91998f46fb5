// Checks the weights of the storages that could wrap, and sums their magnitudes.
#include "kernels/cuda/launch.h"
#include "kernels/cuda/magnitude.cuh"

namespace binfleet::cuda {
namespace {

constexpr uint64_t kRefused = UINT64_MAX;

struct FixedWeight {
  using Wide = double;
  using Narrow = float;
  __device__ uint64_t operator()(double weight) const {
    return fabs(weight) <= max_weight ? ScaledMagnitude(weight * scale) : kRefused;
  }

  double max_weight;
  double scale;
};

struct WholeFloatWeight {
  using Wide = double;
  using Narrow = float;
  __device__ uint64_t operator()(double weight) const {
    const double size = fabs(weight);
    return size < 0x1p63 && size == trunc(size) ? static_cast<uint64_t>(size) : kRefused;
  }
};

struct IntegerWeight {
  using Wide = int64_t;
  using Narrow = int32_t;
  __device__ uint64_t operator()(int64_t weight) const {
    return weight < 0 && is_signed ? -static_cast<uint64_t>(weight) : weight;
  }

  bool is_signed;
};

template <typename Magnitude>
__global__ void Weigh(const __grid_constant__ Column weight, Magnitude magnitude, Weighed* out) {
  MagnitudeSum sum;
  ForEachItems<tuning::kCountItems>(0, weight.size, [&](Items items) {
    typename Magnitude::Wide weights[tuning::kCountItems];
    Load<typename Magnitude::Narrow>(weight, items, weights);
#pragma unroll
    for (int i = 0; i < tuning::kCountItems; ++i) {
      if (items.has(i)) sum.Add(magnitude(weights[i]));
    }
  });
  sum.AddTo(out);
}

template <typename Magnitude>
cudaError_t WeighBy(const Gpu& gpu, const Column& weight, Magnitude magnitude, Weighed* out) {
  return LaunchOver(gpu, weight.size, Weigh<Magnitude>, weight, magnitude, out);
}

}  // namespace

cudaError_t LaunchWeighFixed(const Gpu& gpu, const Column& weight, double max_weight, double scale,
                             Weighed* out) {
  return WeighBy(gpu, weight, FixedWeight{max_weight, scale}, out);
}

cudaError_t LaunchWeighWhole(const Gpu& gpu, const Column& weight, Weighed* out) {
  if (weight.is_float()) return WeighBy(gpu, weight, WholeFloatWeight{}, out);
  return WeighBy(gpu, weight, IntegerWeight{weight.type != ColumnType::kUint64}, out);
}

}  // namespace binfleet::cuda
