#include "server/main/run_worker.h"

#include "core/status.h"
#include "server/protocol/heartbeat.h"
#include "spdlog/spdlog.h"

namespace binfleet {

absl::Status RunWorker(const WorkerOptions& options, Lifetime& lifetime) {
  BF_ASSIGN_OR_RETURN(const auto directory,
                      OpenDataDirectory(options.serving, DaemonRole::kWorker));
  BF_ASSIGN_OR_RETURN(const auto server, WorkerServer::Start(options, directory.get()));
  do {
    const bool joined = server->joined();
    BF_RETURN_IF_ERROR(server->Tick());
    if (server->joined() && !joined) AnnounceReady(server->address());
  } while (!server->dismissed() && lifetime.Sleep(kHeartbeatInterval));
  if (server->dismissed()) spdlog::info("this worker has been drained");
  return server->WindDown();
}

}  // namespace binfleet
