#include <cub/device/device_histogram.cuh>

#include "bench/kernels/helpers.h"

namespace binfleet::bench {
namespace {

constexpr int kThreads = 256;

unsigned Blocks(size_t count) { return (count + kThreads - 1) / kThreads; }
__device__ size_t ThreadNumber() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// In (0, 1), from SplitMix64.
__device__ double Random(uint64_t counter) {
  uint64_t z = (counter + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return (((z ^ z >> 31) >> 12) + 0.5) * 0x1p-52;
}

__global__ void GenerateKernel(Distribution distribution, uint64_t seed, bool float32, size_t rows,
                               void* out) {
  const size_t row = ThreadNumber();
  if (row >= rows) return;
  const uint64_t counter = 2 * (seed * rows + row);
  const double u = Random(counter);
  double value = 0.123456789;
  if (distribution == Distribution::kGaussian) {
    value = sqrt(-2 * log(u)) * cospi(2 * Random(counter + 1));
  }
  if (distribution == Distribution::kUniform) value = (2 * u - 1) * kLimit;
  if (distribution == Distribution::kWeights) value = 0.5 + u;
  if (float32) {
    static_cast<float*>(out)[row] = value;
  } else {
    static_cast<double*>(out)[row] = value;
  }
}

__global__ void FillKernel(const __grid_constant__ Input input, uint64_t first, uint64_t count,
                           double* cells) {
  const size_t row = ThreadNumber();
  if (row >= input.rows) return;
  uint64_t cell = 0;
  for (int axis = 0; axis < input.rank; ++axis) {
    const void* column = input.coordinates[axis];
    const double x = input.float32 ? static_cast<const float*>(column)[row]
                                   : static_cast<const double*>(column)[row];
    const double z = (x + kLimit) / (2 * kLimit);
    const int64_t index = z < 0 ? -1 : z < 1 ? static_cast<int64_t>(z * input.bins) : input.bins;
    cell = cell * (input.bins + 2) + index + 1;
  }
  cell -= first;
  if (cell >= count) return;
  if (input.weights == nullptr) {
    atomicAdd(&cells[cell], 1.0);
  } else {
    atomicAdd(&cells[2 * cell], input.weights[row]);
    atomicAdd(&cells[2 * cell + 1], input.weights[row] * input.weights[row]);
  }
}

__global__ void CubeKernel(uint64_t side, double large, uint64_t first, size_t count,
                           uint64_t* cells, double* values) {
  const size_t i = ThreadNumber();
  if (i >= count) return;
  cells[i] = first + i;
  bool on_lattice = true;
  uint64_t sum = 0;
  for (uint64_t axis = 0, rest = first + i; axis < 3; ++axis, rest /= side) {
    const uint64_t bin = rest % side;
    on_lattice &= bin % 5 == 0;
    if (bin >= side / 2) large = -large;
    sum += bin;
  }
  values[i] = on_lattice ? large : sum % 2 == 0 ? 1 : 1e-3;
}

__global__ void CompareKernel(const double* values, size_t step, const double* expected,
                              size_t count, int repeats, uint32_t* wrong) {
  const size_t i = ThreadNumber();
  if (i >= count) return;
  const double sum = repeats * expected[i];
  if (!(fabs(values[i * step] - sum) <= 1e-10 * sum)) atomicAdd(wrong, 1);
}

template <typename T>
cudaError_t CubHistogramOf(const Input& input, uint32_t* counts, void* work, size_t& work_bytes) {
  return cub::DeviceHistogram::HistogramEven(
      work, work_bytes, static_cast<const T*>(input.coordinates[0]), counts,
      static_cast<int>(input.bins) + 1, T{-kLimit}, T{kLimit}, static_cast<int>(input.rows));
}

}  // namespace

cudaError_t Generate(Distribution distribution, uint64_t seed, bool float32, size_t rows,
                     void* out) {
  GenerateKernel<<<Blocks(rows), kThreads>>>(distribution, seed, float32, rows, out);
  return cudaGetLastError();
}

cudaError_t FillPlainly(const Input& input, uint64_t first, uint64_t count, double* cells) {
  FillKernel<<<Blocks(input.rows), kThreads>>>(input, first, count, cells);
  return cudaGetLastError();
}

cudaError_t MakeCube(uint64_t side, double large, uint64_t first, size_t count, uint64_t* cells,
                     double* values) {
  CubeKernel<<<Blocks(count), kThreads>>>(side, large, first, count, cells, values);
  return cudaGetLastError();
}

cudaError_t CountWrong(const double* values, size_t step, const double* expected, size_t count,
                       int repeats, uint32_t* wrong) {
  CompareKernel<<<Blocks(count), kThreads>>>(values, step, expected, count, repeats, wrong);
  return cudaGetLastError();
}

cudaError_t CubHistogram(const Input& input, uint32_t* counts, void* work, size_t& work_bytes) {
  return input.float32 ? CubHistogramOf<float>(input, counts, work, work_bytes)
                       : CubHistogramOf<double>(input, counts, work, work_bytes);
}

}  // namespace binfleet::bench
