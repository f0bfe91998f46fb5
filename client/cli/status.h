// A fleet's status as text and as JSON.
#ifndef BINFLEET_CLIENT_CLI_STATUS_H_
#define BINFLEET_CLIENT_CLI_STATUS_H_

#include <string>

#include "client/fleet.h"
#include "client/formats/io/json_writer.h"

namespace binfleet {

// `rates` gets a line of its own, unless it is empty.
std::string FormatStatus(const std::string& address, const FleetStatus& status,
                         const std::string& rates = "");

// Into an object that is open.
void WriteStatusFields(const std::string& address, const FleetStatus& status, JsonWriter& json);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_STATUS_H_
