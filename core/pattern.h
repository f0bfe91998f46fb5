#ifndef BINFLEET_CORE_PATTERN_H_
#define BINFLEET_CORE_PATTERN_H_

#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace binfleet {

// A pattern for labels, with the rules of Python's fnmatch, which hist uses: `*`, `?`, `[a-c]` and
// `[!a-c]`, over characters and not bytes. Nothing escapes, and a `[` that is not closed is itself.
class Pattern {
 public:
  // As in hist, a text with neither `*` nor `?` is a plain label, even if it has brackets.
  static bool HasWildcard(absl::string_view text) {
    return text.find_first_of("*?") != absl::string_view::npos;
  }

  explicit Pattern(absl::string_view text);

  bool Matches(absl::string_view label) const;

 private:
  // A star, or one character that lies in the ranges or, if `negated`, outside them.
  struct Token {
    bool Takes(char32_t character) const;

    bool star = false;
    bool negated = false;
    std::vector<std::pair<char32_t, char32_t>> ranges;
  };

  std::vector<Token> tokens_;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_PATTERN_H_
