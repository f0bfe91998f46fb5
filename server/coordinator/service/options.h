#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_OPTIONS_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "core/version.h"
#include "server/rpc/serving_options.h"

namespace binfleet {

// server/main/main.cc explains each, as a flag.
struct CoordinatorOptions {
  ServingOptions serving = {.listen = kDefaultAddress};
  std::string advertise;  // Empty means the address that it listens on.
  std::string database;
  std::string join;
  std::string store;        // Empty means a folder in the data directory.
  std::string http_listen;  // Empty serves no HTTP.
  int stream_limit = 16384;
  uint64_t staging_limit = uint64_t{8} << 30;
  uint64_t backlog_limit = uint64_t{2} << 30;
  uint64_t read_memory = uint64_t{256} << 20;
  uint64_t spill_limit = uint64_t{64} << 30;
  std::string spill_dir;  // Empty means the data directory, or else the temporary folder.
  uint64_t journal_limit = uint64_t{16} << 30;
  double checkpoint_interval_seconds = 300;
  uint64_t min_checkpoint_bytes = uint64_t{16} << 20;  // No flag; see ShardTable::Options.
  double worker_timeout_seconds = 20;
  double task_timeout_seconds = 3600;
  double read_timeout_seconds = 60;
  double lease_seconds = 3;
  double keep_garbage_seconds = 0;
  std::optional<uint64_t> accept_loss_until;
};

// Empty if it serves no HTTP.
inline std::string HttpUrlOf(const CoordinatorOptions& options) {
  if (options.http_listen.empty()) return "";
  return (options.serving.credentials.empty() ? "http://" : "https://") + options.http_listen + "/";
}

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_OPTIONS_H_
