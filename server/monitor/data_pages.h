#ifndef BINFLEET_SERVER_MONITOR_DATA_PAGES_H_
#define BINFLEET_SERVER_MONITOR_DATA_PAGES_H_

#include "server/coordinator/service/coordinator.h"
#include "server/rpc/stream_limit.h"
#include "server/rpc/token_table.h"

namespace binfleet {

// The lead's answers to /metrics and to the page's requests for data. Thread-safe.
class DataPages {
 public:
  DataPages();

  // A PageSource.
  absl::StatusOr<lead_pb::PageData> Answer(Coordinator& coordinator,
                                           const lead_pb::PageRequest& request,
                                           const Caller& caller, const CancelCheck& check);

 private:
  StreamLimit plots_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_DATA_PAGES_H_
