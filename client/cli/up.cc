#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/stop_signal.h"
#include "client/cli/text.h"
#include "core/status.h"
#include "rpc/data_dir.h"

namespace binfleet {

absl::Status RunUp(LocalFleetOptions options, bool in_memory) {
  if (!in_memory && options.data_dir.empty()) {
    BF_ASSIGN_OR_RETURN(options.data_dir, MakeDefaultDataDir());
  }
  CatchStopSignals();
  const absl::StatusOr<std::unique_ptr<LocalFleet>> fleet = LocalFleet::Start(options);
  absl::Status status = fleet.status();
  if (status.ok()) {
    absl::FPrintF(stderr, "binfleet: books are kept in %s\n",
                  in_memory ? "memory, and end with this fleet" : Printable(options.data_dir));
    status = Print("ready " + (*fleet)->address() + "\n");
  }
  while (status.ok() && !StopRequested()) {
    absl::SleepFor(absl::Milliseconds(100));
    status = (*fleet)->CheckRunning();
  }
  // A batch system signals the daemons too, and their end is then no failure.
  return StopRequested() ? absl::OkStatus() : status;
}

}  // namespace binfleet
