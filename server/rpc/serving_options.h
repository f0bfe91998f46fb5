#ifndef BINFLEET_SERVER_RPC_SERVING_OPTIONS_H_
#define BINFLEET_SERVER_RPC_SERVING_OPTIONS_H_

#include <string>

namespace binfleet {

// The flags of both daemons. server/main/main.cc explains each.
struct ServingOptions {
  std::string listen;
  std::string data_dir;  // Empty means the default.
  bool in_memory = false;
  std::string credentials;
  bool insecure = false;
  double idle_timeout_seconds = 300;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_SERVING_OPTIONS_H_
