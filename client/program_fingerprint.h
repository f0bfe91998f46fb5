#ifndef BINFLEET_CLIENT_PROGRAM_FINGERPRINT_H_
#define BINFLEET_CLIENT_PROGRAM_FINGERPRINT_H_

#include <cstdint>

namespace binfleet {

// A hash of the sizes and modification times of this program and of the libraries that it had
// loaded at the first call. It changes whenever one of them is built again.
uint64_t ProgramFingerprint();

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_PROGRAM_FINGERPRINT_H_
