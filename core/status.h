// Shorthand for making and passing on absl::Status.
#ifndef BINFLEET_CORE_STATUS_H_
#define BINFLEET_CORE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace binfleet {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Puts "context: " before the message of an error, and keeps its code.
template <typename... Parts>
absl::Status Annotate(const absl::Status& status, const Parts&... context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context..., ": ", status.message())};
}

}  // namespace binfleet

#define BF_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status bf_status = (expression); !bf_status.ok()) return bf_status; \
  } while (false)

#define BF_ASSIGN_OR_RETURN(target, expression) \
  BF_ASSIGN_OR_RETURN_AS(BF_JOIN(bf_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define BF_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                              \
  if (!result.ok()) return result.status();                \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define BF_JOIN(a, b) BF_JOIN_TOKENS(a, b)
#define BF_JOIN_TOKENS(a, b) a##b

#endif  // BINFLEET_CORE_STATUS_H_
