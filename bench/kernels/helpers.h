// What the benchmark runs on the GPU besides binfleet: the input, the right answer and CUB. All of
// it goes to the default stream, and every pointer is to device memory.
#ifndef BINFLEET_BENCH_KERNELS_HELPERS_H_
#define BINFLEET_BENCH_KERNELS_HELPERS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace binfleet::bench {

inline constexpr int kMaxRank = 3;
inline constexpr double kLimit = 4;  // Every axis spans [-kLimit, kLimit).

enum class Distribution { kGaussian, kUniform, kConstant, kWeights };

struct Input {
  size_t rows = 0;
  int rank = 1;
  int64_t bins = 0;  // On each axis, besides two flow bins.
  bool float32 = false;
  const void* coordinates[kMaxRank] = {};
  const double* weights = nullptr;  // Null for counts.
};

cudaError_t Generate(Distribution distribution, uint64_t seed, bool float32, size_t rows,
                     void* out);

// Adds the input to cells [first, first + count) in the plainest way: a count, or w and w^2.
cudaError_t FillPlainly(const Input& input, uint64_t first, uint64_t count, double* cells);

// Writes the numbers and values of cells [first, first + count) of a cube, whose side is a multiple
// of 10. Ones and 1e-3s alternate, except on a lattice of every fifth bin. That holds +-`large`,
// and cancels between the halves of each axis.
cudaError_t MakeCube(uint64_t side, double large, uint64_t first, size_t count, uint64_t* cells,
                     double* values);

// Adds to `wrong` the number of values, which lie `step` apart, that are not `repeats` times the
// expected, up to rounding.
cudaError_t CountWrong(const double* values, size_t step, const double* expected, size_t count,
                       int repeats, uint32_t* wrong);

// Counts along the first axis, without flow bins. With a null `work`, it only sets `work_bytes`.
cudaError_t CubHistogram(const Input& input, uint32_t* counts, void* work, size_t& work_bytes);

}  // namespace binfleet::bench

#endif  // BINFLEET_BENCH_KERNELS_HELPERS_H_
