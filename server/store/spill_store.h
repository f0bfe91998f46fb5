#ifndef BINFLEET_SERVER_STORE_SPILL_STORE_H_
#define BINFLEET_SERVER_STORE_SPILL_STORE_H_

#include <memory>

#include "server/storage/spill_file.h"
#include "server/store/object_store.h"

namespace binfleet {

// The store of a fleet that runs in memory, through which a drain moves shards. It ends with the
// process. The file must outlive it.
std::unique_ptr<ObjectStore> NewSpillStore(SpillFile& file);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_SPILL_STORE_H_
