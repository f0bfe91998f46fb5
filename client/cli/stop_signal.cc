#include "client/cli/stop_signal.h"

#include <atomic>
#include <csignal>

namespace binfleet {
namespace {

std::atomic<bool> stop_requested = false;

void RequestStop(int /*signal*/) { stop_requested = true; }

}  // namespace

void CatchStopSignals() {
  std::signal(SIGINT, RequestStop);
  std::signal(SIGTERM, RequestStop);
}

bool StopRequested() { return stop_requested; }

}  // namespace binfleet
