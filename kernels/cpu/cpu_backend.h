#ifndef BINFLEET_KERNELS_CPU_CPU_BACKEND_H_
#define BINFLEET_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>

#include "kernels/backend.h"

namespace binfleet::cpu {

// With one thread it starts none of its own, and costs next to nothing to open.
std::unique_ptr<Backend> OpenBackend(const BackendOptions& options);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_CPU_BACKEND_H_
