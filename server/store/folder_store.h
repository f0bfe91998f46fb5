#ifndef BINFLEET_SERVER_STORE_FOLDER_STORE_H_
#define BINFLEET_SERVER_STORE_FOLDER_STORE_H_

#include <memory>

#include "server/storage/directory.h"
#include "server/store/object_store.h"
#include "server/store/store_errors.h"

namespace binfleet {

// Keeps each object as a file, in a folder that other processes may use too. If `errors` is set, it
// must outlive the store.
std::unique_ptr<ObjectStore> NewFolderStore(std::unique_ptr<Directory> folder,
                                            StoreErrors* errors = nullptr);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_FOLDER_STORE_H_
