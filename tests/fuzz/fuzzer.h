// What a fuzz target defines, and what helps it to.
#ifndef BINFLEET_TESTS_FUZZ_FUZZER_H_
#define BINFLEET_TESTS_FUZZ_FUZZER_H_

#include <cstdlib>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace binfleet {

// Returns whether the product took the input. Refusing it is no fault; failing a Require is.
absl::Status Fuzz(absl::string_view input);

// Inputs to start from. The product must take each of them.
std::vector<std::string> Seeds();

inline void Require(bool holds, absl::string_view what) {
  if (holds) return;
  std::cout << "broken: " << what << '\n' << std::flush;  // A run closes stderr.
  std::abort();
}

inline void Require(const absl::Status& status) {
  if (!status.ok()) Require(false, status.ToString());
}

template <typename T>
T Require(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

}  // namespace binfleet

#endif  // BINFLEET_TESTS_FUZZ_FUZZER_H_
