#ifndef BINFLEET_CLIENT_CLI_STOP_SIGNAL_H_
#define BINFLEET_CLIENT_CLI_STOP_SIGNAL_H_

namespace binfleet {

// For commands that have something to clean up. From now on SIGINT and SIGTERM do not end the
// process, and make StopRequested() true.
void CatchStopSignals();
bool StopRequested();

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_STOP_SIGNAL_H_
