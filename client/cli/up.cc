#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/stop_signal.h"
#include "client/cli/text.h"
#include "core/status.h"

namespace binfleet {

absl::Status RunUp(const LocalFleetOptions& options) {
  CatchStopSignals();
  const absl::StatusOr<std::unique_ptr<LocalFleet>> fleet = LocalFleet::Start(options);
  absl::Status status = fleet.status();
  if (status.ok()) status = Print("ready " + (*fleet)->address() + "\n");
  while (status.ok() && !StopRequested()) {
    absl::SleepFor(absl::Milliseconds(100));
    status = (*fleet)->CheckRunning();
  }
  // A batch system signals the daemons too, and their end is then no failure.
  return StopRequested() ? absl::OkStatus() : status;
}

}  // namespace binfleet
