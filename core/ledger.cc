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
      if (counted) {
        return Invalid("task '", key.name, "' (", Describe(key.range), ") would count twice");
      }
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
  const auto found = by_name_.find(std::string_view(key.name));
  if (found == by_name_.end()) return false;
  const uint64_t name = found->second.number;
  if (key.range && key.range->start == key.range->stop) {
    return empty_ranges_.contains({name, key.range->start});
  }
  if (found->second.whole != 0) {
    if (key.range) return Overlap(key, std::nullopt);
    return true;
  }
  // Only the last range that starts before this one stops can reach into it.
  const auto after =
      stops_.lower_bound(key.range ? Start(name, key.range->stop) : Start(name + 1, 0));
  if (after == stops_.begin() || std::prev(after)->first.first != name) return false;
  const EntryRange last = {std::prev(after)->first.second, std::prev(after)->second};
  if (last == key.range) return true;
  if (key.range && last.stop <= key.range->start) return false;
  return Overlap(key, last);
}

void Ledger::Record(const Attempt& attempt, absl::Time now) {
  const int64_t expired = absl::ToUnixSeconds(now - kNonceLifetime);
  while (!nonces_by_age_.empty() && nonces_by_age_.front().first < expired) {
    nonces_.erase(nonces_by_age_.front().second);
    nonces_by_age_.pop_front();
  }
  if (attempt.nonce) {
    nonces_.insert(*attempt.nonce);
    nonces_by_age_.emplace_back(absl::ToUnixSeconds(now), *attempt.nonce);
  }
  if (!attempt.key) return;
  const auto& [text, range] = *attempt.key;
  auto found = by_name_.find(std::string_view(text));
  if (found == by_name_.end()) {
    const Name added = {.number = names_.size()};
    found = by_name_.emplace(names_.emplace_back(text), added).first;
  }
  const uint64_t name = found->second.number;
  keys_.push_back({name, !range, range.value_or(EntryRange())});
  if (!range) {
    found->second.whole = 1;
  } else if (range->start == range->stop) {
    empty_ranges_.emplace(name, range->start);
  } else {
    stops_[{name, range->start}] = range->stop;
  }
}

TaskKey Ledger::key(size_t index) const {
  const Key& key = keys_[index];
  return {names_[key.name], key.whole != 0 ? std::nullopt : std::optional(key.range)};
}

std::vector<TaskKey> Ledger::keys() const {
  std::vector<TaskKey> keys;
  keys.reserve(size());
  for (size_t i = 0; i < size(); ++i) keys.push_back(key(i));
  return keys;
}

}  // namespace binfleet
