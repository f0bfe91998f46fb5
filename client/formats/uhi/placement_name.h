#ifndef BINFLEET_CLIENT_FORMATS_UHI_PLACEMENT_NAME_H_
#define BINFLEET_CLIENT_FORMATS_UHI_PLACEMENT_NAME_H_

#include <array>

#include "core/spec.h"

namespace binfleet {

inline const char* PlacementName(Placement placement) {
  constexpr std::array kNames = {"auto", "sharded", "replicated"};
  return kNames[static_cast<size_t>(placement)];
}

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_PLACEMENT_NAME_H_
