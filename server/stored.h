#ifndef BINFLEET_SERVER_STORED_H_
#define BINFLEET_SERVER_STORED_H_

#include "binfleet/stored/v1/stored.pb.h"

namespace binfleet {

// The messages of data directories, as `wire` is those of the worker protocol.
namespace disk = stored::v1;

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORED_H_
