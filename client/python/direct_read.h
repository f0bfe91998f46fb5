#ifndef BINFLEET_CLIENT_PYTHON_DIRECT_READ_H_
#define BINFLEET_CLIENT_PYTHON_DIRECT_READ_H_

#include "client/python/bindings.h"

namespace binfleet::python {

// Reads from the fleet straight into the storage of a hist.Hist, so that no second copy is made.
void BindDirectRead(nb::module_& module);

}  // namespace binfleet::python

#endif  // BINFLEET_CLIENT_PYTHON_DIRECT_READ_H_
