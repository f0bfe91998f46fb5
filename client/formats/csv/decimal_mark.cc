#include "client/formats/csv/decimal_mark.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/formats/io/number.h"
#include "core/status.h"

namespace binfleet {
namespace {

bool IsMark(char c) { return c == '.' || c == ','; }

// Whether the text is like 1,234 or -12.500, and unlike 0.125, 1234.567 or 1.25.
bool CouldBeThousands(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (!text.empty() && (text[0] == '-' || text[0] == '+')) text.remove_prefix(1);
  return text.size() >= 5 && text.size() <= 7 && text[0] != '0' && IsMark(text[text.size() - 4]) &&
         std::ranges::count_if(text, absl::ascii_isdigit) == std::ssize(text) - 1;
}

const char* MarkName(char mark) { return mark == '.' ? "point" : "comma"; }

}  // namespace

absl::StatusOr<absl::string_view> DecimalMark::Normalize(absl::string_view field,
                                                         const CsvRow& row) {
  const auto mark = std::ranges::find_if(field, IsMark);
  if (mark == field.end()) return field;
  if (std::any_of(mark + 1, field.end(), IsMark)) {
    return Invalid("is not a number; write numbers without thousands separators");
  }
  if (mark_ == 0) {
    mark_ = *mark;
    example_ = std::string(field);
    example_line_ = row.line;
  }
  if (*mark != mark_) {
    if (!LooksLikeNumber(field)) return Invalid("is not a number");
    if (dialect_.decimal != 0) {
      return Invalid("has a ", MarkName(*mark), ", but the decimal mark is a ", MarkName(mark_));
    }
    return Invalid("has a ", MarkName(*mark), ", but ", QuoteField(example_), " on line ",
                   example_line_, " has a ", MarkName(mark_),
                   "; use one decimal mark, and no thousands separators");
  }
  certain_ = certain_ || !CouldBeThousands(field);
  if (!certain_) TakeHints(row);
  if (mark_ == '.') return field;
  buffer_.assign(field.data(), field.size());
  buffer_[mark - field.begin()] = '.';
  return absl::string_view(buffer_);
}

void DecimalMark::TakeHints(const CsvRow& row) {
  for (const absl::string_view field : row.fields) {
    const auto mark = std::ranges::find_if(field, IsMark);
    if (mark == field.end()) continue;
    bool& seen = *mark == '.' ? saw_point_ : saw_comma_;
    seen = seen || (!CouldBeThousands(field) && LooksLikeNumber(field));
  }
}

absl::Status DecimalMark::Finish(const std::string& file) const {
  if (certain_ || mark_ == 0) return absl::OkStatus();
  // Locales that separate fields by semicolons group thousands with a point. Elsewhere a point is
  // the decimal mark.
  const bool unambiguous = mark_ == '.' ? !saw_comma_ && (saw_point_ || dialect_.separator != ';')
                                        : saw_comma_ && !saw_point_;
  if (unambiguous) return absl::OkStatus();
  return Invalid(file, ":", example_line_, ": ", QuoteField(example_), " is ambiguous: if the ",
                 MarkName(mark_), " is a decimal mark, pass --decimal ", MarkName(mark_),
                 "; if it groups thousands, remove it");
}

}  // namespace binfleet
