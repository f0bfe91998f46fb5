#ifndef BINFLEET_PROTO_CELL_ENCODER_H_
#define BINFLEET_PROTO_CELL_ENCODER_H_

#include <cstdint>
#include <functional>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "binfleet/v1/batch.pb.h"
#include "core/label.h"
#include "core/storage.h"

namespace binfleet {

using BatchSink = std::function<absl::Status(v1::Batch)>;

// Declares blocks, in as many batches as they need.
absl::Status SendBlocks(std::span<const BlockLabels> blocks, const BatchSink& sink);

// Packs runs of cells into batches of about kBatchBytes: dense where most cells are filled, sparse
// where few are, and not at all where none is.
class CellEncoder {
 public:
  CellEncoder(Storage storage, BatchSink sink)
      : cell_words_(CellWords(storage)), sink_(std::move(sink)) {}

  absl::Status Add(uint64_t first, std::span<const Word> words);
  // Cells with these numbers. They stay sparse.
  absl::Status AddSingles(std::span<const uint64_t> numbers, std::span<const Word> words);
  absl::Status Flush();

  size_t held_bytes() const { return dense_.ByteSizeLong() + sparse_.ByteSizeLong(); }

 private:
  absl::Status AddSegment(uint64_t first, std::span<const Word> words);
  absl::Status SendSparseIfFull();
  absl::Status Send(v1::Batch& batch);

  const size_t cell_words_;
  const BatchSink sink_;
  v1::Batch dense_;
  uint64_t dense_end_ = 0;
  v1::Batch sparse_;
};

}  // namespace binfleet

#endif  // BINFLEET_PROTO_CELL_ENCODER_H_
