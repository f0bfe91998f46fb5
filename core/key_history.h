// Which histograms a key has counted for. A task counts for one by having the chance to fill it,
// whether or not it does.
#ifndef BINFLEET_CORE_KEY_HISTORY_H_
#define BINFLEET_CORE_KEY_HISTORY_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/booked_histogram.h"
#include "core/ledger_entry.h"

namespace binfleet {

// The scope of a task whose handle knows this revision of the book.
std::shared_ptr<const TaskScope> ScopeAt(std::span<const BookedHistogram> booked, uint64_t revision,
                                         uint64_t booker);

bool IsInScope(const BookedHistogram& histogram, const TaskScope& scope);

// Lists all that the scope covers of the book, so that it needs no booker.
std::shared_ptr<const TaskScope> ResolveScope(const TaskScope& scope,
                                              std::span<const BookedHistogram> booked);

// The entries of one key, in the order of commit.
struct KeyHistory {
  // The histogram may hold cells of the key.
  bool HasCellsIn(const std::string& histogram) const;
  // Or else it was filled with no rows.
  bool Filled(const std::string& histogram) const;
  bool CountedFor(const BookedHistogram& histogram) const;
  bool CountedForAll(std::span<const BookedHistogram> booked) const;

  bool HasCells() const;
  bool HasNumber(const std::string& name) const;

  std::vector<LedgerEntry> entries;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_KEY_HISTORY_H_
