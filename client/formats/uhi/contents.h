// What a file says about its histograms, whatever its format.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_CONTENTS_H_
#define BINFLEET_CLIENT_FORMATS_UHI_CONTENTS_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/layout.h"
#include "core/ledger_entry.h"

namespace binfleet {

struct Checksums {
  uint64_t arrays = 0;  // Of UHI's arrays.
  uint64_t exact = 0;   // Of the binfleet section's cells.
};

struct StoredHistogram {
  const Spec& spec() const { return layout->spec(); }

  std::string name;
  std::shared_ptr<const Layout> layout;  // Growing axes list all their labels.
  Placement placement = Placement::kAuto;
  // For each axis: if it grows, the labels that it was booked with.
  std::vector<std::vector<Label>> booked_labels;
  std::optional<Checksums> checksums;  // Since version 2.
};

// The names of bookings, or of stored histograms.
template <typename Named>
std::vector<std::string> NamesOf(const std::vector<Named>& histograms) {
  std::vector<std::string> names;
  names.reserve(histograms.size());
  for (const Named& histogram : histograms) names.push_back(histogram.name);
  return names;
}

struct Contents {
  std::string book;  // Empty for plain UHI.
  std::vector<StoredHistogram> histograms;
  std::vector<LedgerEntry> ledger;
  bool unfinished = false;  // An offline book wrote it before its job had ended, or as that failed.
  bool bare = false;        // The file is one histogram, and gives it no name.
  int64_t version = 0;      // Of a snapshot that was read, and 0 for plain UHI.
};

// What an entry of the file has counted for, unless it says otherwise.
inline TaskScope ScopeOfAll(const Contents& contents) {
  TaskScope scope = {NamesOf(contents.histograms)};
  std::ranges::sort(scope.histograms);
  return scope;
}

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_CONTENTS_H_
