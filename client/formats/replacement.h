#ifndef BINFLEET_CLIENT_FORMATS_REPLACEMENT_H_
#define BINFLEET_CLIENT_FORMATS_REPLACEMENT_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/formats/io/file.h"
#include "client/formats/io/watcher.h"
#include "client/formats/sources.h"

namespace binfleet {

// Keeps an output from replacing a file that holds anything which the output does not.
class ReplacementGuard {
 public:
  ReplacementGuard(std::string path, std::string scratch_folder, bool force, const Watcher& watcher)
      : path_(std::move(path)),
        scratch_folder_(std::move(scratch_folder)),
        force_(force),
        watcher_(watcher) {}

  // Whether the path holds something that has not been approved in its present state.
  bool NeedsCheck() const;

  // The file, in this state, is an input of the output.
  void Approve(const FileStamp& stamp) { approved_ = stamp; }

  // Approves a snapshot whose work and histograms the output has. Anything else is ALREADY_EXISTS.
  // Call it before the slow work, and again before the rename, in case the file has changed.
  absl::Status Check(const CountedWork& work, const std::vector<std::string>& histograms);

 private:
  absl::Status FindLoss(const CountedWork& work, const std::vector<std::string>& histograms) const;

  const std::string path_;
  const std::string scratch_folder_;
  const bool force_;
  const Watcher& watcher_;
  std::optional<FileStamp> approved_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_REPLACEMENT_H_
