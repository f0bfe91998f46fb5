#ifndef BINFLEET_CLIENT_FORMATS_IO_WATCHER_H_
#define BINFLEET_CLIENT_FORMATS_IO_WATCHER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace binfleet {

// Follows long work on files. Any member may be unset; all are called on the caller's thread.
struct Watcher {
  // Returning true ends the work with CANCELLED.
  std::function<bool()> interrupted;
  // Told how many bytes of the present pass are done, and of how many, if that is known.
  std::function<void(uint64_t done, std::optional<uint64_t> total)> progress;
  // Told of each input of a merge that was left out, since the others contain it.
  std::function<void(const std::string& path)> skipped;
  // Asked to write the histograms of a ROOT file to `output`, as zipped UHI. Only the Python
  // package can. Unset, ROOT files are refused.
  std::function<absl::Status(const std::string& path, const std::string& output)> convert_root;
  // Told of each input that an offline book wrote before its job had finished.
  std::function<void(const std::string& path)> unfinished;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_WATCHER_H_
