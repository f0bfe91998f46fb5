#ifndef BINFLEET_CORE_SPEC_H_
#define BINFLEET_CORE_SPEC_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/axis.h"
#include "core/storage.h"

namespace binfleet {

// The description of a histogram. It holds no cells.
struct Spec {
  std::vector<Axis> axes;
  Storage storage = Storage::kDouble;
  Metadata metadata;
  // The result does not depend on the order of fills: growing axes list their labels sorted, and a
  // Layout turns Double and Weight into the fixed storages.
  bool reproducible = false;
  // For the fixed storages, the largest magnitude of a weight. 0 means the default.
  double max_weight = 0;

  bool operator==(const Spec&) const = default;
};

// The numbers are those of binfleet.v1.Placement.
enum class Placement : uint8_t {
  kAuto = 0,        // Replicated when small and not growing, sharded otherwise.
  kSharded = 1,     // Each worker owns bin ranges.
  kReplicated = 2,  // Each worker holds a partial copy.
};

inline const char* PlacementName(Placement placement) {
  constexpr std::array kNames = {"auto", "sharded", "replicated"};
  return kNames[static_cast<size_t>(placement)];
}

// One histogram of a book.
struct Booking {
  std::string name;
  Spec spec;
  Placement placement = Placement::kAuto;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_SPEC_H_
