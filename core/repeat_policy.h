// Decides what a keyed task does to a book whose ledger may have its key already. A fingerprint
// only ever permits a client to skip the work. The contents decide everything else.
#ifndef BINFLEET_CORE_REPEAT_POLICY_H_
#define BINFLEET_CORE_REPEAT_POLICY_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/histogram_digest.h"
#include "core/ledger.h"

namespace binfleet {

// A keyed task, as its client describes it.
struct Attempt {
  TaskKey key;
  TaskOptions options;
  TaskNumbers numbers;
};

// Gives the attempt the name that the ledger knows it by: without the secrets of URLs, or its
// former name if that has counted. The functions below take its result.
Attempt Normalize(Attempt attempt, const Ledger& ledger);

// Whether the client may skip the work. If `histograms` is not empty, the key must have counted for
// each of them.
absl::StatusOr<bool> MaySkip(const Attempt& attempt, std::span<const std::string> histograms,
                             const Ledger& ledger);

// Makes the checks that need no contents. True means that the key has counted with no summary to
// compare with, so the task is a duplicate whatever it holds.
absl::StatusOr<bool> IsDuplicateByKey(const Attempt& attempt, const Ledger& ledger);

struct Verdict {
  // For the histograms and numbers that count now. Without it the task is a duplicate.
  std::optional<LedgerEntry> entry;
  bool new_key = false;
  // The positions of entries with equal contents, which take the attempt's fingerprint.
  std::vector<size_t> confirmed;
};

// ALREADY_EXISTS if the key has counted with other contents. `digests` are sorted by name.
absl::StatusOr<Verdict> Judge(const Attempt& attempt, std::span<const HistogramDigest> digests,
                              const Ledger& ledger);

// For a duplicate that comes from a new path: an entry that records the path, so that the file is
// refused if it grows there.
std::optional<LedgerEntry> NewPathEntry(const Attempt& attempt, const Ledger& ledger);

}  // namespace binfleet

#endif  // BINFLEET_CORE_REPEAT_POLICY_H_
