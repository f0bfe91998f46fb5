#include "client/cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/text.h"
#include "core/bytes.h"

namespace binfleet {
namespace {

constexpr uint64_t kBarWidth = 20;
constexpr absl::Duration kRedrawInterval = absl::Milliseconds(100);

}  // namespace

ProgressBar::ProgressBar() : on_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  if (width_ > 0) absl::FPrintF(stderr, "\r%s\r", std::string(width_, ' '));
}

void ProgressBar::Update(uint64_t done_bytes, std::optional<uint64_t> total_bytes) {
  if (!on_terminal_ || absl::Now() - drawn_at_ < kRedrawInterval) return;
  drawn_at_ = absl::Now();
  std::string line = FormatBytes(done_bytes);
  if (total_bytes) {
    const uint64_t percent = 100 * done_bytes / std::max({*total_bytes, done_bytes, uint64_t{1}});
    const uint64_t full = percent * kBarWidth / 100;
    line = absl::StrFormat("%s%s %3d%% of %s", Repeat("█", full), Repeat("░", kBarWidth - full),
                           percent, FormatBytes(*total_bytes));
  }
  width_ = std::max(width_, Width(line));
  absl::FPrintF(stderr, "\r%s", PadRight(line, width_));
}

}  // namespace binfleet
