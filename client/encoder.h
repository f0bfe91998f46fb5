#ifndef BINFLEET_CLIENT_ENCODER_H_
#define BINFLEET_CLIENT_ENCODER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "client/dense_accumulator.h"
#include "client/row_packer.h"
#include "core/numbering.h"
#include "core/precision.h"
#include "core/resolve.h"

namespace binfleet {

// Encodes one task's fills of one histogram in few bytes. Rows are summed here once their blocks
// are smaller than the rows, and are otherwise sent as indices and weights.
class Encoder {
 public:
  Encoder(std::shared_ptr<const Layout> layout, BatchSink sink);

  // Refuses a fill that would pass a limit, before anything has changed.
  absl::Status Admit(const ResolvedFill& fill) const;

  // `spare_bytes` is the memory that the encoder may use beyond the size of the fill.
  absl::Status Add(ResolvedFill& fill, Backend& backend, uint64_t spare_bytes);

  // As the methods of Task with the same names.
  absl::StatusOr<std::vector<uint64_t>> AddBlocks(std::span<const BlockLabels> blocks);
  absl::Status AddCells(const Sums& sums, bool weighted);

  // Sends all that it holds.
  absl::Status Flush();

  const Layout& layout() const { return *layout_; }
  uint64_t held_bytes() const;

  // Checks the fills' weights here, since the fleet may see only their sums.
  const Precision& precision() const { return precision_; }

 private:
  uint64_t cells() const { return blocks_.size() * layout_->cells_per_block(); }
  std::vector<uint64_t> NumberBlocks(std::span<const BlockLabels> blocks);
  absl::Status DeclareBlocks();
  absl::Status Send(v1::Batch batch);

  const std::shared_ptr<const Layout> layout_;
  const BatchSink sink_;
  Numbering<BlockLabels> blocks_;
  // Blocks are declared only before a batch that may need them, so that many share a batch.
  size_t declared_blocks_ = 0;
  RowPacker rows_;
  CellEncoder cells_;
  size_t cell_bytes_ = 0;  // What `cells_` holds, which is slow to ask for each fill.
  std::map<Backend*, DenseAccumulator> accumulators_;
  Precision precision_{layout_->spec()};
  uint64_t magnitude_ = 0;
  bool weighted_ = false;
  double weight_squares_ = 0;  // See binfleet.v1.Batch.
  // Bytes of rows since a block was last added to an accumulator. This makes small fills count
  // together, so a task never sends much more than twice the smaller of the two forms.
  uint64_t row_bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_ENCODER_H_
