#ifndef BINFLEET_SERVER_WORKER_WINDOW_SUM_H_
#define BINFLEET_SERVER_WORKER_WINDOW_SUM_H_

#include <memory>

#include "kernels/backend.h"
#include "server/worker/shard_set.h"

namespace binfleet {

// This worker's part of a window, as Reduced cells.
absl::StatusOr<std::unique_ptr<Scratch>> SumOwnPart(const worker_pb::Window& window,
                                                    ShardSet& shards, Backend& backend,
                                                    const CancelCheck& check);

// The same for CollectRequest.filled.
absl::StatusOr<SparseCells> SumOwnFilledCells(const worker_pb::Window& window, ShardSet& shards,
                                              const CancelCheck& check);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WINDOW_SUM_H_
