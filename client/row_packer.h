#ifndef BINFLEET_CLIENT_ROW_PACKER_H_
#define BINFLEET_CLIENT_ROW_PACKER_H_

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "kernels/backend.h"
#include "proto/cell_encoder.h"

namespace binfleet {

// Bins rows and packs them into sparse batches: an index no wider than it has to be, and weights
// in the width that they came in. Fills of the same form share a batch. A fill of several
// batches is binned by other threads, if there are cores for them, but only the caller's calls the
// sink.
class RowPacker {
 public:
  RowPacker(const Layout& layout, BatchSink sink) : layout_(layout), sink_(std::move(sink)) {}

  // About what a row takes on the wire, where indices run up to `cells`.
  static size_t RowBytes(const Events& events, uint64_t cells);

  absl::Status Add(const Events& events, uint64_t cells, Backend& backend);
  absl::Status Flush();

  size_t held_bytes() const { return held_bytes_; }

 private:
  // All that two fills must agree on to share a batch.
  struct Form {
    struct Values {
      ColumnType type;
      bool scalar;
      uint64_t bits;

      bool operator==(const Values&) const = default;
    };

    ColumnType index = ColumnType::kNone;
    Values weight{};
    Values sample{};
    std::vector<int64_t> spread;

    bool operator==(const Form&) const = default;
  };

  absl::Status AddOnThreads(const Events& events, size_t step, size_t threads, Backend& backend);
  absl::Status FlushIfFull();
  // These two only read the packer, so several threads may run them.
  absl::Status Append(const Events& events, Backend& backend, v1::Batch& batch) const;
  absl::Status AppendChunk(const Events& chunk, const Events& indexed, Backend& backend,
                           std::vector<uint64_t>& cells, v1::Sparse& sparse) const;

  const Layout& layout_;
  const BatchSink sink_;
  Form form_;
  v1::Batch batch_;
  size_t held_bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_ROW_PACKER_H_
