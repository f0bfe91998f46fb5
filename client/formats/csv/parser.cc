#include "client/formats/csv/parser.h"

#include <algorithm>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Without a limit, an unclosed quote would take the rest of the file into memory.
constexpr uint64_t kMaxRowBytes = uint64_t{4} << 20;
constexpr size_t kMaxQuotedBytes = 60;

bool IsSpaceOrTab(char byte) { return byte == ' ' || byte == '\t'; }

uint64_t CountLineEnds(absl::string_view text) {
  uint64_t count = 0;
  for (size_t length = 0; (length = LineLength(text)) != absl::string_view::npos; ++count) {
    text.remove_prefix(length);
  }
  return count;
}

}  // namespace

bool CsvRow::empty() const { return std::ranges::all_of(fields, &absl::string_view::empty); }

std::string QuoteField(absl::string_view field) {
  return absl::StrCat("'", field.substr(0, kMaxQuotedBytes),
                      field.size() > kMaxQuotedBytes ? "...'" : "'");
}

size_t LineLength(absl::string_view text) {
  const auto end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
  if (end == text.end()) return absl::string_view::npos;
  const size_t at = end - text.begin();
  return at + (text.substr(at, 2) == "\r\n" ? 2 : 1);
}

CsvParser::CsvParser(std::string name, char separator, bool comments, uint64_t first_line,
                     RowSink sink)
    : name_(std::move(name)),
      separator_(separator),
      comments_(comments),
      sink_(std::move(sink)),
      row_{.line = first_line} {}

absl::Status CsvParser::Feed(absl::string_view bytes) {
  row_bytes_ += bytes.size();
  while (!bytes.empty() && status_.ok()) {
    Take(bytes.front());
    bytes.remove_prefix(1);
    if (state_ != State::kInField) continue;
    // Most bytes are plain, and go in by the run.
    const auto* end = std::ranges::find_if(bytes, [this](char c) {
      return c == separator_ || c == '"' || c == '\t' || c == '\n' || c == '\r';
    });
    text_.append(bytes.data(), end - bytes.data());
    bytes.remove_prefix(end - bytes.data());
  }
  if (row_bytes_ > kMaxRowBytes) {
    Fail(Invalid("a quote is not closed, or the row is longer than ", FormatBytes(kMaxRowBytes)));
  }
  return status_;
}

absl::Status CsvParser::Finish() {
  if (state_ == State::kInQuotes) Fail(Invalid("a quote is not closed"));
  if (state_ == State::kAtHash) row_.comment = true;
  if (state_ != State::kBeforeField || !ends_.empty()) EndRow();
  return status_;
}

inline void CsvParser::Take(char byte) {
  if (std::exchange(after_cr_, false) && byte == '\n') return;
  if (comments_ && TakeComment(byte)) return;
  if (state_ == State::kInQuotes) {
    if (byte == '"') {
      state_ = State::kAtQuote;
    } else {
      text_ += byte;
    }
  } else if (separator_ == ' ' && IsSpaceOrTab(byte)) {
    if (state_ != State::kBeforeField) EndField();
  } else if (byte == separator_) {
    EndField();
  } else if (byte == '\n' || byte == '\r') {
    after_cr_ = byte == '\r';
    EndRow();
  } else if (byte == '"' && (state_ == State::kBeforeField || state_ == State::kAtQuote)) {
    if (state_ == State::kAtQuote) text_ += byte;
    state_ = State::kInQuotes;
  } else if (IsSpaceOrTab(byte) && state_ != State::kInField) {
    if (state_ == State::kAtQuote) state_ = State::kAfterQuotes;
  } else if (byte != '"' && (state_ == State::kBeforeField || state_ == State::kInField)) {
    text_ += byte;
    state_ = State::kInField;
  } else {
    Fail(
        Invalid("a quote is not closed, or stands inside a field; put quotes around such a field, "
                "and double those within it"));
  }
}

// False if the byte is not part of a comment.
bool CsvParser::TakeComment(char byte) {
  const bool line_end = byte == '\n' || byte == '\r';
  if (state_ == State::kBeforeField && ends_.empty() && byte == '#') {
    state_ = State::kAtHash;
    return true;
  }
  if (state_ == State::kAtHash) {
    row_.comment = IsSpaceOrTab(byte) || line_end;
    state_ = row_.comment ? State::kInComment : State::kInField;
    if (!row_.comment) text_ += '#';
  }
  if (state_ != State::kInComment || line_end) return false;
  text_ += byte;
  return true;
}

void CsvParser::EndField() {
  // Such a field starts with something else, so this stays within it.
  while (state_ == State::kInField && IsSpaceOrTab(text_.back())) text_.pop_back();
  ends_.push_back(text_.size());
  state_ = State::kBeforeField;
}

void CsvParser::EndRow() {
  // A blank line has no field, and nor has the end of a line that blanks separate.
  if (state_ != State::kBeforeField || (!ends_.empty() && separator_ != ' ')) EndField();
  row_.fields.clear();
  size_t start = 0;
  for (const size_t end : ends_) {
    row_.fields.emplace_back(text_.data() + start, end - start);
    start = end;
  }
  if (status_.ok()) Fail(sink_(row_));
  row_.line += 1 + CountLineEnds(text_);
  row_.comment = false;
  text_.clear();
  ends_.clear();
  row_bytes_ = 0;
}

void CsvParser::Fail(const absl::Status& error) {
  if (!error.ok()) status_.Update(Annotate(error, name_, ":", row_.line));
}

}  // namespace binfleet
