#ifndef BINFLEET_CLIENT_CLI_INLINE_SPEC_H_
#define BINFLEET_CLIENT_CLI_INLINE_SPEC_H_

#include <string>

#include "absl/status/statusor.h"
#include "core/spec.h"

namespace binfleet {

inline constexpr char kInlineSpecHelp[] =
    R"(A histogram is NAME=AXIS[,AXIS...], and an axis is one of
  NAME:BINS:START:STOP     regular; options log, sqrt, pow=P, circular, growth, noflow, nanflow
  NAME:edges:EDGE:EDGE...  variable; options circular, noflow, nanflow
  NAME:int:START:STOP      integer; options circular, growth, noflow
  NAME:bool                boolean
  NAME:intcat[:LABEL...]   integer categories, which grow if none is listed; option noflow
  NAME:strcat[:LABEL...]   string categories, likewise
Options follow, as in jets=pt:50:10:1000:log,process:strcat)";

// Parses the form above. The fleet checks whether the axes make sense.
absl::StatusOr<Booking> ParseInlineSpec(const std::string& text);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_INLINE_SPEC_H_
