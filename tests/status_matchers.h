#ifndef BINFLEET_TESTS_STATUS_MATCHERS_H_
#define BINFLEET_TESTS_STATUS_MATCHERS_H_

#include <string>
#include <utility>

#include "core/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace binfleet {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches an error with this code whose message holds `words`.
MATCHER_P2(FailsWith, code, words, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && std::string(status.message()).find(words) != std::string::npos;
}

inline auto IsInvalid(const std::string& words) {
  return FailsWith(absl::StatusCode::kInvalidArgument, words);
}

}  // namespace binfleet

#define ASSERT_OK(expression) ASSERT_EQ(::binfleet::StatusOf(expression), absl::OkStatus())
#define EXPECT_OK(expression) EXPECT_EQ(::binfleet::StatusOf(expression), absl::OkStatus())

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN(target, expression)  \
  auto BF_JOIN(result_, __LINE__) = (expression); \
  ASSERT_OK(BF_JOIN(result_, __LINE__));          \
  target = *std::move(BF_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

#endif  // BINFLEET_TESTS_STATUS_MATCHERS_H_
