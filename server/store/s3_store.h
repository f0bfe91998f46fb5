#ifndef BINFLEET_SERVER_STORE_S3_STORE_H_
#define BINFLEET_SERVER_STORE_S3_STORE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/store/object_store.h"
#include "server/store/s3_settings.h"
#include "server/store/store_errors.h"

namespace binfleet {

// Reads the keys, but asks no server yet. If `errors` is set, it must outlive the store.
// An object that no longer matches the checksum that was stored with it gives DATA_LOSS.
absl::StatusOr<std::unique_ptr<ObjectStore>> OpenS3Store(S3Settings settings, StoreErrors* errors);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_S3_STORE_H_
