#include "server/main/run_worker.h"

#include <filesystem>
#include <memory>

#include "core/status.h"
#include "server/protocol/heartbeat.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Batch systems and Kubernetes wait 30 seconds between SIGTERM and SIGKILL.
constexpr absl::Duration kLeaveGrace = absl::Seconds(20);

// The log has everything, so leaving sooner only makes the rebuild longer.
void Leave(WorkerServer& server) {
  const MonotonicTime deadline = MonotonicNow() + kLeaveGrace;
  while (server.AskToLeave(/*at_once=*/MonotonicNow() > deadline))
    absl::SleepFor(kPollInterval / 5);
}

}  // namespace

absl::Status RunWorker(const WorkerOptions& options, Lifetime& lifetime) {
  std::unique_ptr<Directory> directory;
  std::error_code ignored;  // Opening it says what is wrong.
  if (const std::string& path = options.serving.data_dir;
      !path.empty() && (std::filesystem::exists(path, ignored) || ignored)) {
    BF_ASSIGN_OR_RETURN(directory, OpenDirectory(path));
  }
  BF_ASSIGN_OR_RETURN(const auto server, WorkerServer::Start(options, directory.get()));
  do {
    const bool joined = server->joined();
    BF_RETURN_IF_ERROR(server->Tick());
    if (server->joined() && !joined) AnnounceReady(server->address());
  } while (!server->dismissed() && lifetime.Sleep(kHeartbeatInterval));
  if (server->dismissed()) spdlog::info("this worker has been drained");
  Leave(*server);
  return absl::OkStatus();
}

}  // namespace binfleet
