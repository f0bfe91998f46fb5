#include "server/store/open_store.h"

#include <utility>

#include "core/status.h"
#include "server/store/folder_store.h"

namespace binfleet {

absl::StatusOr<std::unique_ptr<ObjectStore>> OpenStore(const std::string& location,
                                                       StoreOptions options) {
  // It is not quoted, since a URL may hold a password.
  if (location.find("://") != std::string::npos) {
    return Invalid("a store is a folder or s3://BUCKET/PREFIX, and no other URL");
  }
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Directory> folder, OpenSharedDirectory(location));
  return NewFolderStore(std::move(folder), options.errors);
}

}  // namespace binfleet
