#include "server/coordinator/delivery/coalesce.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

auto KeyOf(const worker_pb::Change& change) {
  return std::tuple(change.home(), change.histogram(), change.action_case(),
                    FormOf(change.entries()));
}

// Leaves `earlier` with no action. It appends and then swaps, so that each byte is copied once.
void MoveInto(worker_pb::Change& earlier, worker_pb::Change& later) {
  if (later.has_sums()) {
    worker_pb::Sums& sums = *earlier.mutable_sums();
    sums.mutable_runs()->append(later.sums().runs());
    sums.mutable_words()->append(later.sums().words());
    sums.Swap(later.mutable_sums());
  } else {
    worker_pb::Entries& entries = *earlier.mutable_entries();
    Append(later.entries(), entries);
    entries.Swap(later.mutable_entries());
  }
  earlier.clear_action();
}

}  // namespace

void Coalesce(worker_pb::ApplyRequest& request) {
  auto& changes = *request.mutable_changes();
  std::map<decltype(KeyOf(changes[0])), worker_pb::Change*> latest;
  for (worker_pb::Change& change : changes) {
    // Cells that were moved or dropped must not be added again behind their removal.
    if (change.has_clear() || change.has_zero() || change.has_close()) latest.clear();
    if (!change.has_entries() && !change.has_sums()) continue;
    worker_pb::Change*& earlier = latest[KeyOf(change)];
    if (earlier != nullptr) MoveInto(*earlier, change);
    earlier = &change;
  }
  const auto emptied = [](const worker_pb::Change& change) {
    return change.action_case() == worker_pb::Change::ACTION_NOT_SET;
  };
  changes.erase(std::remove_if(changes.begin(), changes.end(), emptied), changes.end());
}

}  // namespace binfleet
