#include "server/store/open_store.h"

#include <utility>

#include "core/status.h"
#include "server/store/folder_store.h"
#include "server/store/s3_settings.h"
#include "server/store/s3_store.h"

namespace binfleet {

absl::StatusOr<std::unique_ptr<ObjectStore>> OpenStore(const std::string& location,
                                                       StoreOptions options) {
  if (location.starts_with(kS3Scheme)) {
    BF_ASSIGN_OR_RETURN(S3Settings settings, ReadS3Settings(location));
    settings.http.check = std::move(options.check);
    return OpenS3Store(std::move(settings), options.errors);
  }
  // It is not quoted, since a URL may hold a password.
  if (location.find("://") != std::string::npos) {
    return Invalid("a store is a folder or s3://BUCKET/PREFIX, and no other URL");
  }
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Directory> folder, OpenSharedDirectory(location));
  return NewFolderStore(std::move(folder), options.errors);
}

}  // namespace binfleet
