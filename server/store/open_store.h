#ifndef BINFLEET_SERVER_STORE_OPEN_STORE_H_
#define BINFLEET_SERVER_STORE_OPEN_STORE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/cancel_check.h"
#include "server/store/object_store.h"
#include "server/store/store_errors.h"

namespace binfleet {

struct StoreOptions {
  StoreErrors* errors = nullptr;  // If set, it outlives the store, and learns of each failure.
  CancelCheck check = nullptr;    // If set, it cuts requests and their retries short.
};

// `location` is a folder, which is made if there is none, or s3://BUCKET/PREFIX. A store that is
// away gives UNAVAILABLE, after retries of some seconds. Describe("") names the store itself.
absl::StatusOr<std::unique_ptr<ObjectStore>> OpenStore(const std::string& location,
                                                       StoreOptions options = {});

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_OPEN_STORE_H_
