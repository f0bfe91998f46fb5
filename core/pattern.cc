#include "core/pattern.h"

#include <algorithm>
#include <optional>
#include <string>

namespace binfleet {
namespace {

// Packs the UTF-8 bytes of each character into one number. Those sort as code points do.
std::u32string PackCharacters(absl::string_view text) {
  std::u32string characters;
  for (const char next : text) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xc0U) == 0x80U && !characters.empty()) {
      characters.back() = characters.back() << 8U | byte;
    } else {
      characters.push_back(byte);
    }
  }
  return characters;
}

}  // namespace

Pattern::Pattern(absl::string_view text) {
  const std::u32string pattern = PackCharacters(text);
  for (size_t at = 0; at < pattern.size(); ++at) {
    Token& token = tokens_.emplace_back();
    const bool negated = pattern[at + 1] == U'!';
    const size_t first = at + (negated ? 2 : 1);
    // The first character of a set may be a bracket.
    const size_t close = pattern[at] == U'[' ? pattern.find(U']', first + 1) : std::u32string::npos;
    if (close != std::u32string::npos) {
      token.negated = negated;
      for (size_t i = first; i < close; ++i) {
        const char32_t low = pattern[i];
        if (i + 2 < close && pattern[i + 1] == U'-') i += 2;
        token.ranges.emplace_back(low, pattern[i]);
      }
      at = close;
    } else if (pattern[at] == U'*') {
      token.star = true;
    } else if (pattern[at] == U'?') {
      token.negated = true;
    } else {
      token.ranges.emplace_back(pattern[at], pattern[at]);
    }
  }
}

bool Pattern::Token::Takes(char32_t character) const {
  return negated != std::ranges::any_of(ranges, [character](const auto& range) {
           return range.first <= character && character <= range.second;
         });
}

// After a mismatch only the latest star need take one more character.
bool Pattern::Matches(absl::string_view label) const {
  const std::u32string text = PackCharacters(label);
  size_t token = 0;
  std::optional<size_t> after_star;
  size_t star_end = 0;
  for (size_t at = 0; at < text.size();) {
    if (token < tokens_.size() && tokens_[token].star) {
      after_star = ++token;
      star_end = at;
    } else if (token < tokens_.size() && tokens_[token].Takes(text[at])) {
      ++token;
      ++at;
    } else if (after_star) {
      token = *after_star;
      at = ++star_end;
    } else {
      return false;
    }
  }
  while (token < tokens_.size() && tokens_[token].star) ++token;
  return token == tokens_.size();
}

}  // namespace binfleet
