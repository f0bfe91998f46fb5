#ifndef BINFLEET_CLIENT_LOCAL_STAGED_FILLS_H_
#define BINFLEET_CLIENT_LOCAL_STAGED_FILLS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "binfleet/v1/batch.pb.h"
#include "core/histogram_digest.h"
#include "kernels/sparse/hybrid_store.h"

namespace binfleet {

// One task's batches for one histogram in this process, held until the task commits. They are
// summed once they outgrow the earlier sums, so memory does not follow the rows.
class StagedFills {
 public:
  // `backend` must outlive it.
  StagedFills(std::string name, std::shared_ptr<const Layout> layout, Backend& backend);

  // Takes what an Encoder makes: blocks, binned rows and summed cells.
  absl::Status Add(v1::Batch batch);

  // If no axis grows, there is one, with no labels.
  const std::vector<BlockLabels>& blocks() const { return blocks_; }
  uint64_t magnitude() const { return magnitude_; }
  bool weighted() const { return weighted_; }
  // The same as a fleet makes of those batches.
  std::optional<HistogramDigest> Digest() const { return digest_.Finish(weighted_); }

  // The most that AddTo makes a store grow.
  uint64_t MaxBytes() const;

  // blocks()[i] has the number numbers[i].
  absl::Status AddTo(HybridStore& store, std::span<const uint64_t> numbers) const;

 private:
  struct Visitor {
    std::function<absl::Status(const Entries&)> rows;
    std::function<absl::Status(const Sums&)> cells;
  };

  static Visitor AddingTo(HybridStore& store);

  absl::Status VisitBatch(const v1::Batch& batch, std::span<const uint64_t> numbers,
                          const Visitor& visitor) const;
  absl::Status VisitSums(const Sums& sums, std::span<const uint64_t> numbers,
                         const Visitor& visitor) const;
  uint64_t MaxTiles() const;
  absl::Status Count(const absl::StatusOr<uint64_t>& magnitude);
  absl::Status SumBatches();

  const std::shared_ptr<const Layout> layout_;
  Backend& backend_;
  DigestBuilder digest_;
  std::vector<BlockLabels> blocks_;
  std::vector<uint64_t> own_numbers_;  // 0, 1, 2 and so on.
  uint64_t magnitude_ = 0;
  bool weighted_ = false;

  std::vector<v1::Batch> batches_;
  uint64_t batch_bytes_ = 0;
  uint64_t batch_entries_ = 0;
  std::unique_ptr<HybridStore> sums_;  // Of the earlier batches.
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_LOCAL_STAGED_FILLS_H_
