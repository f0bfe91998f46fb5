#ifndef BINFLEET_CORE_AXIS_NAME_H_
#define BINFLEET_CORE_AXIS_NAME_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "core/label.h"

namespace binfleet {

// For messages: "axis 'pt'", or "axis 2" where it has no name that can be quoted.
inline std::string AxisName(const std::string& name, size_t position) {
  if (name.empty() || !CheckText("", name).ok()) return absl::StrCat("axis ", position);
  return absl::StrCat("axis '", name, "'");
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_AXIS_NAME_H_
