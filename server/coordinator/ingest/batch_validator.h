#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_VALIDATOR_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_VALIDATOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "binfleet/v1/batch.pb.h"
#include "core/histogram_digest.h"
#include "core/precision.h"
#include "kernels/backend.h"
#include "server/coordinator/ingest/batch_router.h"
#include "server/coordinator/placement/histogram_state.h"

namespace binfleet {

// Takes one task's batches for one histogram: checks them, turns the client's labels and indices
// into the fleet's cell numbers, and has them routed. Whatever is wrong with a batch is found here.
class BatchValidator {
 public:
  // `binner` bins events. Only a task with a key needs a digest.
  BatchValidator(Claims& claims, Backend& binner, bool with_digest);

  // After an error the task must be abandoned.
  absl::Status Add(const v1::Batch& batch);

  const ValidatedBooking& histogram() const { return claims_.histogram(); }
  BatchRouter& router() { return router_; }
  const BatchRouter& router() const { return router_; }

  // The memory that it holds, with the changes that have been spilled.
  uint64_t bytes() const { return router_.bytes() + label_bytes_; }

  const Precision& precision() const { return precision_; }
  uint64_t event_rows() const { return event_rows_; }

  // Comes last.
  RoutedHistogram TakeRouted();

 private:
  absl::Status DeclareBlocks(const v1::Batch& batch);
  absl::StatusOr<uint64_t> NumberOf(BlockLabels labels);
  absl::Status Count(const absl::StatusOr<uint64_t>& magnitude);

  absl::Status AddEvents(const v1::Events& message);
  absl::Status AddRows(const v1::Sparse& message, const Column& indices);
  absl::Status AddCells(const v1::Sparse& message, const Column& indices);
  absl::Status AddDense(const v1::Dense& message);
  absl::Status AddSums(const Sums& sums);

  // Indices, each moved by every one of `spread`, as the fleet's cell numbers.
  absl::Status Translate(const Column& indices, std::span<const int64_t> spread,
                         std::vector<uint64_t>& cells) const;
  uint64_t CellOf(uint64_t index) const;
  absl::Status Outside(const std::string& index) const;

  Claims& claims_;
  const Layout& layout_;
  Backend& binner_;
  BatchRouter router_;
  Precision precision_{layout_.spec()};
  std::optional<DigestBuilder> digest_;
  uint64_t magnitude_ = 0;
  bool weighted_ = false;
  uint64_t event_rows_ = 0;
  uint64_t label_bytes_ = 0;
  uint64_t end_ = 0;  // Of the cells of its blocks.

  absl::flat_hash_map<BlockLabels, uint64_t, LabelHash> numbers_;  // The fleet's.
  std::vector<uint64_t> claimed_;   // The same, in the order in which their labels will appear.
  std::vector<uint64_t> declared_;  // The fleet's number for each of the client's blocks.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_VALIDATOR_H_
