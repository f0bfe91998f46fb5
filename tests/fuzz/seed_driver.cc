// Runs a target as a test: on its seeds, which must be taken, and on damaged copies of them.
#include <random>

#include "tests/fuzz/fuzzer.h"

int main() {
  constexpr int kCopies = 10;
  const std::vector<std::string> seeds = binfleet::Seeds();
  binfleet::Require(!seeds.empty(), "a target has seeds");
  std::mt19937 random(1);
  for (const std::string& seed : seeds) {
    binfleet::Require(binfleet::Fuzz(seed));
    for (int i = 0; i < kCopies; ++i) {
      std::string copy = seed;
      const size_t position = random() % copy.size();
      copy[position] = static_cast<char>(random());
      binfleet::Fuzz(copy).IgnoreError();
    }
  }
}
