#ifndef BINFLEET_SERVER_STORE_FOLDER_STORE_H_
#define BINFLEET_SERVER_STORE_FOLDER_STORE_H_

#include <memory>

#include "server/storage/directory.h"
#include "server/store/object_store.h"

namespace binfleet {

// Keeps each object as a file, in a folder that other processes may use too.
std::unique_ptr<ObjectStore> NewFolderStore(std::unique_ptr<Directory> folder);

// Makes the folder if there is none.
absl::StatusOr<std::unique_ptr<ObjectStore>> OpenFolderStore(const std::string& path);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_FOLDER_STORE_H_
