#ifndef BINFLEET_CLIENT_FORMATS_IO_PROGRESS_COUNTER_H_
#define BINFLEET_CLIENT_FORMATS_IO_PROGRESS_COUNTER_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "client/formats/io/watcher.h"

namespace binfleet {

// Counts the bytes of one pass for a watcher.
class ProgressCounter {
 public:
  ProgressCounter(const Watcher& watcher, std::optional<uint64_t> total)
      : watcher_(watcher), total_(total) {}

  absl::Status Advance(uint64_t bytes) {
    done_ += bytes;
    if (done_ < next_report_) return absl::OkStatus();
    next_report_ = done_ + kReportBytes;
    if (watcher_.progress) watcher_.progress(done_, total_);
    const bool stop = watcher_.interrupted && watcher_.interrupted();
    return stop ? absl::CancelledError("interrupted") : absl::OkStatus();
  }

 private:
  static constexpr uint64_t kReportBytes = uint64_t{1} << 20;

  const Watcher& watcher_;
  const std::optional<uint64_t> total_;
  uint64_t done_ = 0;
  uint64_t next_report_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_PROGRESS_COUNTER_H_
