#include "core/ledger.h"

#include <iterator>

#include "core/label.h"
#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

std::string Describe(const std::optional<EntryRange>& range) {
  return range ? absl::StrCat("entries [", range->start, ", ", range->stop, ")") : "all entries";
}

absl::Status Overlap(const TaskKey& key, const std::optional<EntryRange>& counted) {
  return Invalid(Describe(key.range), " overlap ", Describe(counted), " of task '", key.name,
                 "', which have counted; split the input as before, or reset the book");
}

}  // namespace

absl::StatusOr<Ledger::Standing> Ledger::Check(const Attempt& attempt) const {
  const bool sent_before = attempt.nonce && nonces_.contains(*attempt.nonce);
  if (!attempt.key) return sent_before ? Standing::kCommitted : Standing::kNew;
  // The key decides, so that jobs whose generators share a seed lose nothing.
  BF_ASSIGN_OR_RETURN(const bool counted, Contains(*attempt.key));
  if (!counted) return Standing::kNew;
  return sent_before ? Standing::kCommitted : Standing::kDuplicate;
}

absl::Status Ledger::CheckAllNew(std::span<const TaskKey> keys) const {
  Ledger earlier;
  for (const TaskKey& key : keys) {
    for (const Ledger* ledger : {this, &std::as_const(earlier)}) {
      BF_ASSIGN_OR_RETURN(const bool counted, ledger->Contains(key));
      if (counted)
        return Invalid("task '", key.name, "' (", Describe(key.range), ") would count twice");
    }
    earlier.Record({key}, absl::InfinitePast());
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Ledger::Contains(const TaskKey& key) const {
  if (key.name.empty()) return Invalid("a task's key needs a name");
  BF_RETURN_IF_ERROR(CheckText("a task's name", key.name));
  if (key.range && key.range->stop < key.range->start) {
    return Invalid("task '", key.name, "' stops before it starts: ", Describe(key.range));
  }
  const auto found = names_.find(key.name);
  if (found == names_.end()) return false;
  const Entries& entries = found->second;
  if (key.range && key.range->start == key.range->stop) {
    return entries.empty_ranges.contains(key.range->start);
  }
  if (entries.whole) {
    if (key.range) return Overlap(key, std::nullopt);
    return true;
  }
  // Only the last range that starts before this one stops can reach into it.
  const auto after = key.range ? entries.ranges.lower_bound(key.range->stop) : entries.ranges.end();
  if (after == entries.ranges.begin()) return false;
  const EntryRange last = {std::prev(after)->first, std::prev(after)->second};
  if (last == key.range) return true;
  if (key.range && last.stop <= key.range->start) return false;
  return Overlap(key, last);
}

void Ledger::Record(const Attempt& attempt, absl::Time now) {
  while (!nonces_by_age_.empty() && now - nonces_by_age_.front().first > kNonceLifetime) {
    nonces_.erase(nonces_by_age_.front().second);
    nonces_by_age_.pop_front();
  }
  if (attempt.nonce) {
    nonces_.insert(*attempt.nonce);
    nonces_by_age_.emplace_back(now, *attempt.nonce);
  }
  if (!attempt.key) return;
  const TaskKey& key = keys_.emplace_back(*attempt.key);
  Entries& entries = names_[key.name];
  if (!key.range) {
    entries.whole = true;
  } else if (key.range->start == key.range->stop) {
    entries.empty_ranges.insert(key.range->start);
  } else {
    entries.ranges[key.range->start] = key.range->stop;
  }
}

}  // namespace binfleet
