#ifndef BINFLEET_SERVER_PROTOCOL_RANDOM_ID_H_
#define BINFLEET_SERVER_PROTOCOL_RANDOM_ID_H_

#include <cstdint>
#include <random>

namespace binfleet {

// A simulation sets this on its thread, so that a seed gives the same run.
inline thread_local std::mt19937_64* random_id_source = nullptr;

// Never 0, which stands for "any".
inline uint64_t RandomId() {
  std::uniform_int_distribution<uint64_t> ids(1);
  if (random_id_source != nullptr) return ids(*random_id_source);
  std::random_device random;
  return ids(random);
}

}  // namespace binfleet

#endif  // BINFLEET_SERVER_PROTOCOL_RANDOM_ID_H_
