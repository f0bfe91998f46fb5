#ifndef BINFLEET_CORE_SAME_ENDS_H_
#define BINFLEET_CORE_SAME_ENDS_H_

#include "core/axis.h"

namespace binfleet {

// For regular axes. Slices, and the files that hist writes, have the ends as they are computed,
// which may be a bit off those that were booked.
inline bool SameEnds(const Axis& a, const Axis& b) {
  const auto computed_from = [](const Axis& x, const Axis& y) {
    return x.start == y.Edge(0) && x.stop == y.Edge(y.bins);
  };
  return (a.start == b.start && a.stop == b.stop) || computed_from(a, b) || computed_from(b, a);
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_SAME_ENDS_H_
