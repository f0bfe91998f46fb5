// Text for people to read on a terminal.
#ifndef BINFLEET_CLIENT_CLI_TEXT_H_
#define BINFLEET_CLIENT_CLI_TEXT_H_

#include <concepts>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace binfleet {

class JsonWriter;

// Spells out, as \x1b, whatever a terminal would obey and whatever is not UTF-8. All names, labels
// and messages pass through this on their way out.
std::string Printable(absl::string_view text);

// The number of characters in printable text.
size_t Width(absl::string_view text);
std::string PadLeft(const std::string& text, size_t width);
std::string PadRight(const std::string& text, size_t width);
std::string Repeat(absl::string_view text, size_t count);

// "10,851".
template <std::integral Integer>
std::string FormatCount(Integer count) {
  std::string text = absl::StrCat(count);
  const int sign = text[0] == '-' ? 1 : 0;
  for (int at = std::ssize(text) - 3; at > sign; at -= 3) text.insert(at, 1, ',');
  return text;
}
// "1 row", "10,851 rows".
std::string FormatCount(uint64_t count, absl::string_view noun);
// A whole number as a count, and any other to six digits.
std::string FormatNumber(double number);

// Aligns rows in columns, and makes them printable.
std::string FormatTable(std::vector<std::vector<std::string>> rows);

// COLUMNS, or else the width of the terminal on stdout, or else 80.
size_t TerminalWidth();

// These write to stdout at once.
absl::Status Print(absl::string_view text);
absl::Status PrintJson(const std::function<void(JsonWriter&)>& write);

// One printable line.
template <typename... Parts>
absl::Status Report(const Parts&... parts) {
  return Print(Printable(absl::StrCat(parts...)) + "\n");
}

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_TEXT_H_
