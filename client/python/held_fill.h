#ifndef BINFLEET_CLIENT_PYTHON_HELD_FILL_H_
#define BINFLEET_CLIENT_PYTHON_HELD_FILL_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/fill.h"
#include "nanobind/nanobind.h"
#include "nanobind/ndarray.h"

namespace binfleet::python {

// A fill, and the arrays on the host that it views.
struct HeldFill {
  Fill fill;
  std::vector<nanobind::ndarray<nanobind::ro>> host_arrays;
  absl::InlinedVector<nanobind::object, 4> numpy_arrays;
};

}  // namespace binfleet::python

#endif  // BINFLEET_CLIENT_PYTHON_HELD_FILL_H_
