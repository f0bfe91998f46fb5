// Adds up the digests of a task's histograms into the few bytes that its ledger entry keeps, and
// tells whether a repeat of the task has the same contents.
//
// The comparison passes over rounding: the last bits of float32 weights, or one row in 20,000 in a
// neighbouring bin. It catches a factor of 1.001, and other rows from the same distribution.
#ifndef BINFLEET_CORE_TASK_SUMMARY_H_
#define BINFLEET_CORE_TASK_SUMMARY_H_

#include <cstdint>
#include <set>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "core/histogram_digest.h"
#include "core/ledger_entry.h"

namespace binfleet {

// All spans of digests are sorted by name.

// Sets the histograms and the summary.
TaskContents SummarizeTask(std::span<const HistogramDigest> digests);

// Checks contents that come from a file or a client.
absl::Status CheckContents(const TaskContents& contents);

// Leaves contents that a repeat can be compared with on the other histograms.
void EraseFromContents(const std::set<std::string>& histograms, TaskContents& contents);

// Null if there is none of that name.
const HistogramDigest* FindDigest(std::span<const HistogramDigest> digests,
                                  const std::string& name);

struct Comparison {
  enum class Result : uint8_t {
    kSame,
    kDifferent,
    kUnknown,  // The same, except that NaN or infinity hides one histogram's contents.
  };

  Result result;
  std::string reason;  // Unless they are the same.
};

// Compares the histograms that `counted` lists. Other digests are ignored.
Comparison Compare(const TaskContents& counted, std::span<const HistogramDigest> repeat);

// Compares two records of a task, with about the same tolerance. Each is the entries of one key,
// which may split its histograms in different ways.
Comparison CompareSummaries(std::span<const TaskContents> counted,
                            std::span<const TaskContents> repeat);

}  // namespace binfleet

#endif  // BINFLEET_CORE_TASK_SUMMARY_H_
