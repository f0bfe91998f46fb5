#ifndef BINFLEET_CORE_LABEL_H_
#define BINFLEET_CORE_LABEL_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace binfleet {

// A bin of a category axis, or of a growing range (core/growing_bins.h).
using Label = std::variant<int64_t, std::string>;

// Names a block: one label for each growing axis, in the order of the axes.
using BlockLabels = std::vector<Label>;

struct LabelHash {
  size_t operator()(const Label& label) const;
  size_t operator()(const BlockLabels& labels) const;
};

// Estimates the bytes that one copy of a block's labels takes, with its entry in a hash table.
uint64_t Footprint(const BlockLabels& labels);

// Refuses blocks whose footprints add up to more than a histogram may have.
absl::Status CheckLabelBytes(uint64_t footprints);

std::string LabelText(const Label& label);

// Checks that a name or a label is UTF-8 within kMaxNameBytes. `what` starts the error message.
absl::Status CheckText(absl::string_view what, absl::string_view text);

}  // namespace binfleet

#endif  // BINFLEET_CORE_LABEL_H_
