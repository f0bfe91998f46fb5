// A Double or Int64 cell equals its variance, and a Mean knows its number of samples, only until
// the histogram is filled with weights. hist records that in the histogram's metadata, and so do
// binfleet's results and files.
#ifndef BINFLEET_CORE_VARIANCE_H_
#define BINFLEET_CORE_VARIANCE_H_

#include <variant>

#include "core/spec.h"

namespace binfleet {

inline constexpr char kVarianceKnown[] = "_variance_known";

inline void NoteWeighted(Spec& spec) {
  if (HasSquares(spec.storage) || spec.storage == Storage::kWeightedMean) return;
  spec.metadata[kVarianceKnown] = false;
}

inline bool IsNotedWeighted(const Spec& spec) {
  const auto found = spec.metadata.find(kVarianceKnown);
  const bool* known = found == spec.metadata.end() ? nullptr : std::get_if<bool>(&found->second);
  return known != nullptr && !*known;
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_VARIANCE_H_
