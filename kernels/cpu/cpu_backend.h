#ifndef BINFLEET_KERNELS_CPU_CPU_BACKEND_H_
#define BINFLEET_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>

#include "kernels/backend.h"

namespace binfleet::cpu {

// With `options.threads` of 1, the backend starts no thread and is cheap to open.
std::unique_ptr<Backend> OpenBackend(const BackendOptions& options);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_CPU_BACKEND_H_
