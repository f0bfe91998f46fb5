// The folder in which `binfleet up` and binfleetd keep books unless they are told otherwise. Each
// can go on with what the other has left there.
#ifndef BINFLEET_RPC_DATA_DIR_H_
#define BINFLEET_RPC_DATA_DIR_H_

#include <string>

#include "absl/status/statusor.h"

namespace binfleet {

inline constexpr char kCoordinatorFolder[] = "coordinator";

// Within that, unless there is a --store.
inline constexpr char kStoreFolder[] = "store";

// Where `binfleet up` of release 0.1.0 kept a worker's cells. Workers are numbered from 1.
std::string WorkerFolder(int number);

// Makes ./binfleet-data, or takes it if it is this user's, and closes it to all others. Returns its
// absolute path.
absl::StatusOr<std::string> MakeDefaultDataDir();

}  // namespace binfleet

#endif  // BINFLEET_RPC_DATA_DIR_H_
