// An input that is a run of parts, from which a target builds files with the right checksums. A
// part is its kind in one byte, its length in two, and its bytes.
#ifndef BINFLEET_TESTS_FUZZ_PARTS_H_
#define BINFLEET_TESTS_FUZZ_PARTS_H_

#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "tests/fuzz/message_mutator.h"

namespace binfleet {

struct Part {
  size_t kind;
  std::string bytes;
};

inline std::vector<Part> SplitParts(absl::string_view input, size_t kinds) {
  std::vector<Part> parts;
  while (input.size() >= 3) {
    const auto byte = [&input](size_t i) -> size_t { return static_cast<uint8_t>(input[i]); };
    parts.push_back({byte(0) % kinds, std::string(input.substr(3, byte(1) | byte(2) << 8))});
    input.remove_prefix(3 + parts.back().bytes.size());
  }
  return parts;
}

inline std::string JoinParts(const std::vector<Part>& parts) {
  std::string input;
  for (const auto& [kind, bytes] : parts) {
    for (const size_t byte : {kind, bytes.size(), bytes.size() >> 8}) {
      input += static_cast<char>(byte);
    }
    input += bytes;
  }
  return input;
}

// The body of LLVMFuzzerCustomMutator. `prototypes` has the message that each kind holds.
inline size_t MutateParts(std::span<const google::protobuf::Message* const> prototypes,
                          uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  constexpr size_t kGrowth = 64;
  std::minstd_rand random(seed);
  std::vector<Part> parts = SplitParts({reinterpret_cast<char*>(data), size}, prototypes.size());
  if (parts.empty()) parts.push_back({0, ""});
  const auto any = [&] { return parts.begin() + static_cast<ptrdiff_t>(random() % parts.size()); };
  Part& part = *any();
  if (const size_t choice = random() % 16; choice == 0) {
    parts.erase(any());
  } else if (choice == 1) {
    parts.insert(any(), Part(part));
  } else if (choice == 2) {
    part.kind = random() % prototypes.size();
  } else {
    const size_t length = part.bytes.size();
    part.bytes.resize(length + kGrowth);
    part.bytes.resize(MutateMessage(*prototypes[part.kind],
                                    reinterpret_cast<uint8_t*>(part.bytes.data()), length,
                                    part.bytes.size(), random()));
  }
  return JoinParts(parts).copy(reinterpret_cast<char*>(data), max_size);
}

}  // namespace binfleet

#endif  // BINFLEET_TESTS_FUZZ_PARTS_H_
