// The C++ client, installed as <binfleet/client.h>. docs/cpp.md says which of its names are kept.
// Errors have the codes that binfleet/v1/fleet.proto lists.
#ifndef BINFLEET_CLIENT_API_CLIENT_H_
#define BINFLEET_CLIENT_API_CLIENT_H_

#include "client/coo.h"
#include "client/fleet.h"
#include "client/formats/snapshot.h"
#include "client/launch/local_fleet.h"
#include "client/local/local_histogram.h"
#include "client/offline/offline_book.h"
#include "core/status.h"
#include "core/version.h"
#include "kernels/device/device.h"

#endif  // BINFLEET_CLIENT_API_CLIENT_H_
