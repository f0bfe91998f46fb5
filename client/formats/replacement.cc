#include "client/formats/replacement.h"

#include <algorithm>

#include "client/formats/file_reader.h"
#include "core/status.h"

namespace binfleet {

bool ReplacementGuard::NeedsCheck() const {
  const std::optional<FileStamp> stamp = FileStamp::Of(path_);
  return !force_ && stamp && stamp->size > 0 && stamp != approved_;
}

absl::Status ReplacementGuard::Check(const CountedWork& work,
                                     const std::vector<std::string>& histograms) {
  const std::optional<FileStamp> stamp = FileStamp::Of(path_);
  if (!NeedsCheck()) return absl::OkStatus();
  absl::Status loss = FindLoss(work, histograms);
  if (loss.ok()) approved_ = stamp;
  if (loss.ok() || absl::IsCancelled(loss)) return loss;
  return absl::AlreadyExistsError(
      absl::StrCat(path_, " exists, and ", loss.message(),
                   "; choose another name, or replace it with --force (force=True in Python)"));
}

absl::Status ReplacementGuard::FindLoss(const CountedWork& work,
                                        const std::vector<std::string>& histograms) const {
  const absl::StatusOr<FileReader> old = FileReader::Open(path_, scratch_folder_, watcher_);
  if (absl::IsCancelled(old.status())) return old.status();
  if (!old.ok()) return Invalid("is no snapshot that can be read (", old.status().message(), ")");
  if (old->contents().version == 0) return Invalid("another program wrote or changed it");
  BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> entries, old->ReadLedger(watcher_));
  if (entries.empty()) return absl::OkStatus();  // Nothing was ever filled into it.
  if (const LedgerEntry* missing = work.FindMissing(entries)) {
    return Invalid("holds what the new file would lack: ", DescribeWork(*missing));
  }
  for (const StoredHistogram& histogram : old->contents().histograms) {
    if (std::ranges::find(histograms, histogram.name) != histograms.end()) continue;
    return Invalid("holds what the new file would lack: histogram '", histogram.name, "'");
  }
  return absl::OkStatus();
}

}  // namespace binfleet
