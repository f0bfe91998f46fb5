#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_VALIDATOR_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_VALIDATOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "binfleet/v1/batch.pb.h"
#include "core/histogram_digest.h"
#include "core/numbering.h"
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
  BatchValidator(HistogramState& histogram, Backend& binner, bool with_digest);
  ~BatchValidator();

  // After an error the task must be abandoned.
  absl::Status Add(const v1::Batch& batch);

  const HistogramState& histogram() const { return histogram_; }
  BatchRouter& router() { return router_; }
  const BatchRouter& router() const { return router_; }

  // The memory that it holds, with the changes that have been spilled.
  uint64_t bytes() const { return router_.bytes() + label_bytes_; }

  // See MagnitudeOfWeights.
  uint64_t magnitude() const { return magnitude_; }
  const Precision& precision() const { return precision_; }

  std::optional<HistogramDigest> Digest() const {
    return digest_ ? digest_->Finish(weighted_) : std::nullopt;
  }

  // With the labels of its blocks, as a digest has them. Null if nothing has been routed.
  std::shared_ptr<const FilledHistogram> DescribeFilled() const;
  std::span<const BlockLabels> block_labels() const { return seen_.keys(); }

  bool weighted() const { return weighted_; }
  uint64_t event_rows() const { return event_rows_; }

  // The fleet's numbers of its blocks, in the order in which their labels will appear.
  std::span<const uint64_t> blocks() const { return claimed_; }

  // Makes its labels and the owners of its ranges final.
  void Commit();

 private:
  absl::StatusOr<uint64_t> NumberOf(const BlockLabels& labels);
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

  HistogramState& histogram_;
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

  Numbering<BlockLabels> seen_;     // In the order in which their labels will appear.
  std::vector<uint64_t> claimed_;   // The fleet's number for each of those.
  std::vector<uint64_t> declared_;  // The fleet's number for each of the client's blocks.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_VALIDATOR_H_
