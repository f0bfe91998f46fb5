// `binfleet status --watch`.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/status.h"
#include "client/cli/stop_signal.h"
#include "client/cli/text.h"
#include "core/bytes.h"
#include "core/cancel_check.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr absl::Duration kAnswerLimit = absl::Seconds(5);

// Rates per second, between two polls of the fleet.
struct Rates {
  double tasks;
  double rows;
  double bytes;
};

// The result of one poll of the fleet.
struct Look {
  absl::Time time;
  absl::StatusOr<FleetStatus> status;
};

// There are no rates if the coordinator restarted, or another took the lead, between the two polls.
std::optional<Rates> RatesBetween(const Look& before, const Look& now) {
  if (!before.status.ok() || !now.status.ok()) return std::nullopt;
  if (before.status->term != now.status->term) return std::nullopt;
  const FleetStatus::Fills& from = before.status->fills;
  const FleetStatus::Fills& to = now.status->fills;
  const double seconds = now.status->uptime_seconds - before.status->uptime_seconds;
  const bool started_since = absl::Seconds(now.status->uptime_seconds) < now.time - before.time;
  if (seconds <= 0 || started_since || to.tasks < from.tasks) return std::nullopt;
  const auto rate = [seconds](uint64_t count) { return static_cast<double>(count) / seconds; };
  return Rates{rate(to.tasks - from.tasks), rate(to.rows - from.rows), rate(to.bytes - from.bytes)};
}

absl::Status PrintLookAsJson(const std::string& address, const Look& look,
                             const std::optional<Rates>& rates) {
  return PrintJson([&](JsonWriter& json) {
    json.BeginObject();
    json.Key("time").Value(
        absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", look.time, absl::UTCTimeZone()));
    if (look.status.ok()) {
      WriteStatusFields(address, *look.status, json);
    } else {
      json.Key("address").Value(address);
      json.Key("error").Value(Printable(look.status.status().message()));
    }
    if (rates) {
      json.Key("rates").BeginObject();
      json.Key("tasks").Value(rates->tasks);
      json.Key("rows").Value(rates->rows);
      json.Key("bytes").Value(rates->bytes);
      json.EndObject();
    }
    json.EndObject();
  });
}

absl::Status PrintLook(const std::string& address, const Look& look,
                       const std::optional<Rates>& rates) {
  const std::string rates_text =
      rates ? absl::StrFormat("%.1f tasks/s, %s rows/s, %s/s", rates->tasks,
                              FormatCount(std::llround(rates->rows)), FormatBytes(rates->bytes))
            : "not known yet";
  const std::string text = absl::StrCat(
      absl::FormatTime("%Y-%m-%d %H:%M:%S\n", look.time, absl::LocalTimeZone()),
      look.status.ok() ? FormatStatus(address, *look.status, rates_text)
                       : Printable(look.status.status().message()) + "; still trying\n");
  constexpr char kClearScreen[] = "\x1b[H\x1b[J";
  return Print(isatty(STDOUT_FILENO) == 1 ? kClearScreen + text : text + "\n");
}

}  // namespace

absl::Status RunWatch(const std::string& address, const Credentials& credentials,
                      absl::Duration interval, bool json) {
  CatchStopSignals();
  Look look;
  const auto given_up = [&look] {
    return StopRequested() || absl::Now() > look.time + kAnswerLimit;
  };
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(address, {.patience = absl::ZeroDuration(),
                                                                  .interrupted = given_up,
                                                                  .credentials = credentials}));
  while (true) {
    const Look before = look;
    look.time = absl::Now();
    look.status = fleet.GetStatus();
    if (StopRequested()) return absl::OkStatus();
    const absl::Status& trouble = look.status.status();
    if (absl::IsUnauthenticated(trouble) || absl::IsPermissionDenied(trouble)) return trouble;
    if (absl::IsCancelled(trouble)) {
      look.status = absl::UnavailableError("the fleet at " + address + " does not answer");
    }
    const std::optional<Rates> rates = RatesBetween(before, look);
    BF_RETURN_IF_ERROR((json ? PrintLookAsJson : PrintLook)(address, look, rates));
    while (absl::Now() < look.time + interval) {
      absl::SleepFor(std::min(look.time + interval - absl::Now(), kPollInterval));
      if (StopRequested()) return absl::OkStatus();
    }
  }
}

}  // namespace binfleet
