#ifndef BINFLEET_TESTS_DISK_ROUNDS_H_
#define BINFLEET_TESTS_DISK_ROUNDS_H_

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "absl/strings/numbers.h"

namespace binfleet {

// Multiplies the number of mixtures and of damaged bytes that the tests try.
inline uint32_t Rounds() {
  const char* text = std::getenv("BINFLEET_DISK_ROUNDS");  // NOLINT(concurrency-mt-unsafe)
  uint32_t rounds = 1;
  return text != nullptr && absl::SimpleAtoi(text, &rounds) ? std::max(rounds, 1U) : 1;
}

}  // namespace binfleet

#endif  // BINFLEET_TESTS_DISK_ROUNDS_H_
