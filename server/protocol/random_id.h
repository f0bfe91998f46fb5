#ifndef BINFLEET_SERVER_PROTOCOL_RANDOM_ID_H_
#define BINFLEET_SERVER_PROTOCOL_RANDOM_ID_H_

#include <cstdint>
#include <random>

namespace binfleet {

// Never 0, which stands for "any".
inline uint64_t RandomId() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(1)(random);
}

}  // namespace binfleet

#endif  // BINFLEET_SERVER_PROTOCOL_RANDOM_ID_H_
