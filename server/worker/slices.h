#ifndef BINFLEET_SERVER_WORKER_SLICES_H_
#define BINFLEET_SERVER_WORKER_SLICES_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "rpc/credentials.h"
#include "server/protocol/messages.h"
#include "server/store/object_store.h"

namespace binfleet {

// Gets slices from the memory of the coordinators that wrote them. Thread-safe.
class SliceFetcher {
 public:
  using Changes = std::vector<worker_pb::Change>;

  virtual ~SliceFetcher() = default;
  // For each slice, all of its changes or none.
  virtual std::vector<Changes> Fetch(std::span<const worker_pb::Slice* const> slices) = 0;
};

std::unique_ptr<SliceFetcher> FetchByGrpc(Credentials credentials);

// Replaces each slice that `is_needed` by its changes, from the fetcher or else from the store. One
// that neither gives stays as it is, and fails its shard.
void ExpandSlices(worker_pb::ApplyRequest& request,
                  absl::FunctionRef<bool(const worker_pb::Change&)> is_needed,
                  SliceFetcher& fetcher, ObjectAccess& store);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_SLICES_H_
