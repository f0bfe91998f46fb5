// Decides what a keyed task does to a book whose ledger may have its key already. A fingerprint
// only ever permits a client to skip the work. The contents decide everything else.
#ifndef BINFLEET_CORE_REPEAT_POLICY_H_
#define BINFLEET_CORE_REPEAT_POLICY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/booked_histogram.h"
#include "core/histogram_digest.h"
#include "core/ledger.h"

namespace binfleet {

// A keyed task, as its client describes it.
struct Attempt {
  TaskKey key;
  TaskOptions options;
  TaskNumbers numbers;
  std::shared_ptr<const TaskScope> scope = nullptr;  // Null if the book's histograms never change.
  std::vector<std::string> touched = {};  // The histograms that it sent anything for, sorted.
};

// Gives the attempt the name that the ledger knows it by: without the secrets of URLs, or its
// former name if that has counted. The functions below take its result.
Attempt Normalize(Attempt attempt, const Ledger& ledger);

// Whether the client may skip the work. The key must have filled each of `histograms` or, if there
// are none, have counted for all that are `booked`.
absl::StatusOr<bool> MaySkip(const Attempt& attempt, std::span<const std::string> histograms,
                             const Ledger& ledger, std::span<const BookedHistogram> booked = {});

// Makes the checks that need no contents. True means that the key has counted with no summary to
// compare with, so the task is a duplicate whatever it holds.
absl::StatusOr<bool> IsDuplicateByKey(const Attempt& attempt, const Ledger& ledger,
                                      std::span<const BookedHistogram> booked = {});

struct Verdict {
  // No cell or number is added, though there may be an entry.
  bool duplicate() const;

  // For what counts now: histograms, numbers, or just a wider scope.
  std::optional<LedgerEntry> entry;
  bool new_key = false;
  // The positions of entries with equal contents, which take the attempt's fingerprint.
  std::vector<size_t> confirmed;
};

// ALREADY_EXISTS if the key has counted with other contents. `digests` are sorted by name.
absl::StatusOr<Verdict> Judge(const Attempt& attempt, std::span<const HistogramDigest> digests,
                              const Ledger& ledger, std::span<const BookedHistogram> booked = {});

// For a duplicate that comes from a new path: an entry that records the path, so that the file is
// refused if it grows there.
std::optional<LedgerEntry> NewPathEntry(const Attempt& attempt, const Ledger& ledger);
// For such an entry: the StableHash of the name that it records a path of.
std::optional<uint64_t> NameHashOfPath(const LedgerEntry& entry);

}  // namespace binfleet

#endif  // BINFLEET_CORE_REPEAT_POLICY_H_
