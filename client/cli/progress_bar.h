#ifndef BINFLEET_CLIENT_CLI_PROGRESS_BAR_H_
#define BINFLEET_CLIENT_CLI_PROGRESS_BAR_H_

#include <cstdint>
#include <optional>

#include "absl/time/time.h"

namespace binfleet {

// A line on stderr, if that is a terminal. It is wiped when the object ends.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Update(uint64_t done_bytes, std::optional<uint64_t> total_bytes);

 private:
  const bool on_terminal_;
  absl::Time drawn_at_ = absl::InfinitePast();
  size_t width_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_PROGRESS_BAR_H_
