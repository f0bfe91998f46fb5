#ifndef BINFLEET_TESTS_KERNELS_CUDA_CUDA_TEST_H_
#define BINFLEET_TESTS_KERNELS_CUDA_CUDA_TEST_H_

#include <memory>
#include <vector>

#include "kernels/cuda/runtime.h"
#include "tests/kernels/backend_test.h"
#include "tests/kernels/gpu_limits.h"

namespace binfleet {

inline constexpr uint64_t kBlockZero[] = {0};

// Compares the tiles that the reference has touched.
inline absl::Status Compare(CellStore& store, const Layout& layout, Reference& reference) {
  const std::vector<uint64_t> tiles = reference.Tiles();
  BF_ASSIGN_OR_RETURN(const std::vector<Word> words, ReadAll(store.Gather(tiles)));
  for (size_t i = 0; i < tiles.size(); ++i) {
    BF_RETURN_IF_ERROR(reference.Compare(tiles[i] * layout.tile_cells(),
                                         {&words[i * layout.tile_words()], layout.tile_words()}));
  }
  return absl::OkStatus();
}

class CudaTest : public testing::Test {
 protected:
  void SetUp() override {
    if (CountGpus() == 0) GTEST_SKIP() << "there is no GPU";
    // So small a budget gives a partition little working memory, and large fills go in pieces.
    ASSERT_OK_AND_ASSIGN(backend_, OpenBackend({.cuda = true}, {.memory_bytes = 700 << 20,
                                                                .gpu_limits = ChosenGpuLimits()}));
  }

  // A copy on the device, which lasts as long as the test. Anything but an array stays as it is.
  Column OnDevice(const Column& column) {
    if (!column.is_array()) return column;
    void* data = nullptr;
    EXPECT_EQ(cudaMalloc(&data, column.bytes()), cudaSuccess);
    arrays_.emplace_back(static_cast<char*>(data));
    EXPECT_EQ(cudaMemcpy(data, column.data, column.bytes(), cudaMemcpyDefault), cudaSuccess);
    return {column.type, data, column.size, /*on_device=*/true};
  }

  std::vector<cuda::Owner<char*, cudaFree>> arrays_;
  std::unique_ptr<Backend> backend_;
  RandomInput input_{1};
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_KERNELS_CUDA_CUDA_TEST_H_
