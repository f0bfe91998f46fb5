// A shard's cells in the store. stored.proto has the format, under CheckpointPart.
#ifndef BINFLEET_SERVER_WORKER_CHECKPOINT_H_
#define BINFLEET_SERVER_WORKER_CHECKPOINT_H_

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/cancel_check.h"
#include "server/protocol/log_position.h"
#include "server/store/object_store.h"
#include "server/worker/histogram_shard.h"

namespace binfleet {

// Writes the objects of one checkpoint, a tile at a time. No tile may come twice.
class CheckpointWriter {
 public:
  // Callers should bring about this much at once.
  static constexpr size_t kPieceBytes = size_t{8} << 20;

  CheckpointWriter(ObjectAccess& store, const std::string& name, stored_pb::Manifest manifest);

  // `fetch` writes the cells of the tiles, which ascend, one after another.
  absl::Status Add(uint32_t histogram, std::span<const uint64_t> tiles, size_t tile_words,
                   absl::FunctionRef<absl::Status(std::span<Word>)> fetch);
  // Cells that lie in no dense tile.
  absl::Status Add(uint32_t histogram, const SparseCells& cells, size_t cell_words);

  absl::StatusOr<worker_pb::Checkpoint> Finish();

 private:
  absl::Status PutPart();

  ObjectAccess& store_;
  worker_pb::Checkpoint written_;
  stored_pb::CheckpointPart part_;
  std::vector<Word> words_;  // The first `used_` belong to the part.
  size_t used_ = 0;
};

// Reads the objects of a checkpoint. DATA_LOSS, with its name, if one is damaged or missing.
class CheckpointReader {
 public:
  explicit CheckpointReader(ObjectAccess& store) : store_(store) {}

  absl::Status Read(const worker_pb::Checkpoint& checkpoint, uint32_t part);

  // Of the last Read.
  const stored_pb::CheckpointPart& part() const { return part_; }
  std::span<const Word> words() const { return words_; }
  absl::Status Damaged() const;

 private:
  ObjectAccess& store_;
  std::string name_;
  std::string bytes_;
  stored_pb::CheckpointPart part_;
  std::span<const Word> words_;
};

// Runs a step that reads from the device, once it may.
using RunOnDevice = absl::FunctionRef<absl::Status(absl::FunctionRef<absl::Status()> step)>;

// It writes a delta if that is allowed, and saves enough.
absl::StatusOr<worker_pb::Checkpoint> WriteCheckpoint(ObjectAccess& store, const std::string& name,
                                                      LogPosition position,
                                                      const HistogramShards& histograms,
                                                      bool allow_delta, RunOnDevice on_device);

// `checkpoints` are a whole one, and then its deltas.
absl::StatusOr<HistogramShards> LoadCheckpoints(
    ObjectAccess& store,
    const google::protobuf::RepeatedPtrField<worker_pb::Checkpoint>& checkpoints, Backend& backend,
    const CancelCheck& check);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_CHECKPOINT_H_
