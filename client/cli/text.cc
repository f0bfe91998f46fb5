#include "client/cli/text.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "client/formats/io/json_writer.h"
#include "core/label.h"
#include "core/status.h"

namespace binfleet {
namespace {

bool IsPlain(absl::string_view character) {
  if (character.size() == 1) return character[0] >= ' ' && character[0] <= '~';
  const auto within = [&](absl::string_view first, absl::string_view last) {
    return first <= character && character <= last;
  };
  // The C1 controls, and the marks that turn the direction of a line.
  return !within("\xc2\x80", "\xc2\x9f") && !within("\xe2\x80\xa8", "\xe2\x80\xae") &&  // NOLINT
         !within("\xe2\x81\xa6", "\xe2\x81\xa9") && CheckText("", character).ok();      // NOLINT
}

}  // namespace

std::string Printable(absl::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const absl::string_view character = text.substr(0, std::max(std::countl_one(lead), 1));
    if (IsPlain(character)) {
      absl::StrAppend(&printable, character);
      text.remove_prefix(character.size());
    } else {
      absl::StrAppendFormat(&printable, "\\x%02x", lead);
      text.remove_prefix(1);
    }
  }
  return printable;
}

size_t Width(absl::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string PadLeft(const std::string& text, size_t width) {
  return std::string(width - std::min(width, Width(text)), ' ') + text;
}

std::string PadRight(const std::string& text, size_t width) {
  return text + std::string(width - std::min(width, Width(text)), ' ');
}

std::string Repeat(absl::string_view text, size_t count) {
  std::string repeated;
  for (size_t i = 0; i < count; ++i) absl::StrAppend(&repeated, text);
  return repeated;
}

std::string FormatCount(uint64_t count, absl::string_view noun) {
  return absl::StrCat(FormatCount(count), " ", noun, count == 1 ? "" : "s");
}

std::string FormatNumber(double number) {
  if (std::abs(number) < 0x1p53 && number == std::trunc(number)) {
    return FormatCount(static_cast<int64_t>(number));
  }
  return absl::StrCat(number);
}

std::string FormatTable(std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths;
  for (std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      widths[i] = std::max(widths[i], Width(row[i]));
    }
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) table += PadRight(row[i], widths[i] + 2);
    absl::StrAppend(&table, row.back(), "\n");
  }
  return table;
}

size_t TerminalWidth() {
  const char* variable = std::getenv("COLUMNS");
  size_t columns = 0;
  if (variable == nullptr || !absl::SimpleAtoi(variable, &columns)) {
    winsize window = {};
    columns = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
  }
  return columns == 0 ? 80 : std::clamp<size_t>(columns, 40, 400);
}

absl::Status Print(absl::string_view text) {
  if (fwrite(text.data(), 1, text.size(), stdout) != text.size() || fflush(stdout) != 0) {
    return absl::ErrnoToStatus(errno, "stdout");
  }
  return absl::OkStatus();
}

absl::Status PrintJson(const std::function<void(JsonWriter&)>& write) {
  JsonWriter json(Print);
  write(json);
  BF_RETURN_IF_ERROR(json.Flush());
  return Print("\n");
}

}  // namespace binfleet
