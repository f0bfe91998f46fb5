#ifndef BINFLEET_CORE_STABLE_HASH_H_
#define BINFLEET_CORE_STABLE_HASH_H_

#include <cstdint>
#include <string_view>

namespace binfleet {

// XXH3, which gives the same value in every process and release, so ledgers may store it.
uint64_t StableHash(std::string_view bytes, uint64_t seed = 0);

}  // namespace binfleet

#endif  // BINFLEET_CORE_STABLE_HASH_H_
