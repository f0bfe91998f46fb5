// The fixture of the suite that every backend must pass.
#ifndef BINFLEET_TESTS_KERNELS_BACKEND_TEST_H_
#define BINFLEET_TESTS_KERNELS_BACKEND_TEST_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/device/device.h"
#include "tests/kernels/random_input.h"
#include "tests/kernels/reference.h"
#include "tests/status_matchers.h"

namespace binfleet {

inline constexpr std::array kStorages = {Storage::kDouble, Storage::kInt64, Storage::kWeight,
                                         Storage::kMean, Storage::kWeightedMean};
inline constexpr std::array kFixedStorages = {Storage::kFixedDouble, Storage::kFixedWeight};

struct BackendChoice {
  std::string name;
  Device device;
  int threads = 1;
  int64_t highway_target = 0;  // 0 means the best.
};

class BackendTest : public testing::TestWithParam<BackendChoice> {
 protected:
  void SetUp() override;

  // Replaces `backend_` by one with this budget.
  void Reopen(uint64_t memory_bytes);

  std::unique_ptr<Backend> backend_;
  RandomInput input_{1};
};

inline Axis Bins(int64_t bins) { return Axis::Regular("", bins, -3, 3); }
inline Axis UnitBins(int64_t bins) { return Axis::Regular("", bins, 0, static_cast<double>(bins)); }

std::shared_ptr<const Layout> MakeLayout(std::vector<Axis> axes, Storage storage);

// The tiles that hold cells 0..cells-1.
std::vector<uint64_t> FirstTiles(const Layout& layout, uint64_t cells);

// As Plain cells.
absl::StatusOr<std::vector<Word>> ReadAll(const absl::StatusOr<std::unique_ptr<Scratch>>& scratch);

// A store and its reference, which take the same input. Tiles are reserved as they are needed.
class CheckedStore {
 public:
  CheckedStore(Backend& backend, std::vector<Axis> axes, Storage storage);

  // Reserves these blocks at once, which makes a fresh store flat.
  absl::Status ReserveBlocks(uint64_t blocks = 1);

  absl::Status Fill(const Events& events);
  absl::Status Scatter(const Entries& entries);
  absl::Status Add(const Sums& sums);
  absl::Status Set(const Sums& sums);

  // Each says where the two differ.
  absl::Status CheckTiles();
  absl::Status CheckProjection(const Projection& projection, std::span<const Run> windows);

  const Layout& layout() const { return *layout_; }
  CellStore& store() { return *store_; }

 private:
  std::shared_ptr<const Layout> layout_;
  std::unique_ptr<CellStore> store_;
  Reference reference_;
  std::vector<uint64_t> flat_tiles_;
  int projections_ = 0;  // Every other one is given a list of tiles.
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_KERNELS_BACKEND_TEST_H_
