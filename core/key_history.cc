#include "core/key_history.h"

#include <algorithm>
#include <utility>

namespace binfleet {
namespace {

bool ListsHistogram(const FilledHistograms& histograms, const std::string& name) {
  const auto name_of = [](const auto& filled) -> const std::string& { return filled->name; };
  return std::ranges::binary_search(histograms, name, {}, name_of);
}

}  // namespace

std::shared_ptr<const TaskScope> ScopeAt(std::span<const BookedHistogram> booked, uint64_t revision,
                                         uint64_t booker) {
  TaskScope scope = {.booker = booker};
  for (const BookedHistogram& histogram : booked) {
    // Without the booker's own, its tasks share one scope while it adds histograms.
    if (histogram.since > revision || (booker != 0 && histogram.booker == booker)) continue;
    scope.histograms.push_back(histogram.name);
  }
  return std::make_shared<const TaskScope>(std::move(scope));
}

bool IsInScope(const BookedHistogram& histogram, const TaskScope& scope) {
  return (scope.booker != 0 && scope.booker == histogram.booker) || scope.Lists(histogram.name);
}

std::shared_ptr<const TaskScope> ResolveScope(const TaskScope& scope,
                                              std::span<const BookedHistogram> booked) {
  TaskScope resolved;
  for (const BookedHistogram& histogram : booked) {
    if (IsInScope(histogram, scope)) resolved.histograms.push_back(histogram.name);
  }
  return std::make_shared<const TaskScope>(std::move(resolved));
}

bool KeyHistory::HasCellsIn(const std::string& histogram) const {
  return std::ranges::any_of(entries, [&](const LedgerEntry& entry) {
    if (entry.contents) return ListsHistogram(entry.contents->histograms, histogram);
    return entry.scope == nullptr || entry.scope->Lists(histogram);
  });
}

bool KeyHistory::Filled(const std::string& histogram) const {
  return HasCellsIn(histogram) || std::ranges::any_of(entries, [&](const LedgerEntry& entry) {
           return entry.contents && ListsHistogram(entry.contents->left_empty, histogram);
         });
}

bool KeyHistory::CountedFor(const BookedHistogram& histogram) const {
  const auto in_scope = [&](const LedgerEntry& entry) {
    return entry.scope == nullptr || IsInScope(histogram, *entry.scope);
  };
  return std::ranges::any_of(entries, in_scope) || Filled(histogram.name);
}

bool KeyHistory::CountedForAll(std::span<const BookedHistogram> booked) const {
  return std::ranges::all_of(booked, [this](const auto& one) { return CountedFor(one); });
}

bool KeyHistory::HasCells() const {
  return std::ranges::any_of(entries, [](const LedgerEntry& entry) {
    if (entry.contents) return !entry.contents->histograms.empty();
    return entry.scope == nullptr || !entry.scope->histograms.empty();
  });
}

bool KeyHistory::HasNumber(const std::string& name) const {
  return std::ranges::any_of(entries, [&](const LedgerEntry& entry) {
    return entry.contents && entry.contents->numbers.Has(name);
  });
}

}  // namespace binfleet
