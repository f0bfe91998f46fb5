#ifndef BINFLEET_SERVER_MAIN_RUN_MOVE_H_
#define BINFLEET_SERVER_MAIN_RUN_MOVE_H_

#include <string>

#include "absl/status/status.h"

namespace binfleet {

// server/main/main.cc explains each, as a flag.
struct MoveOptions {
  std::string data_dir;
  std::string from_store;
  std::string database;
  std::string store;
};

// Moves a stopped fleet from its data directory to PostgreSQL and another store.
absl::Status RunMove(const MoveOptions& options);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MAIN_RUN_MOVE_H_
