#include "client/formats/csv_parser.h"

#include <algorithm>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Without a limit, an unclosed quote would take the rest of the file into memory.
constexpr uint64_t kMaxRowBytes = uint64_t{4} << 20;
constexpr size_t kBufferStep = size_t{64} << 10;
constexpr size_t kMaxQuotedBytes = 60;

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

CsvParser::CsvParser(std::string name, char separator, uint64_t first_line, RowSink sink)
    : name_(std::move(name)), sink_(std::move(sink)), row_{.line = first_line} {
  csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(&parser_, separator);
  csv_set_blk_size(&parser_, kBufferStep);
}

absl::Status CsvParser::Feed(absl::string_view bytes) {
  row_bytes_ += bytes.size();
  if (csv_parse(&parser_, bytes.data(), bytes.size(), OnField, OnLineEnd, this) != bytes.size()) {
    Fail(csv_error(&parser_) == CSV_EPARSE
             ? Invalid("a quote is not closed, or stands inside a field; put quotes around such a "
                       "field, and double those within it")
             : absl::ResourceExhaustedError(csv_strerror(csv_error(&parser_))));
  }
  if (row_bytes_ > kMaxRowBytes) {
    Fail(Invalid("a quote is not closed, or the row is longer than ", FormatBytes(kMaxRowBytes)));
  }
  return status_;
}

absl::Status CsvParser::Finish() {
  if (csv_fini(&parser_, OnField, OnLineEnd, this) != 0) Fail(Invalid("a quote is not closed"));
  return status_;
}

void CsvParser::OnField(void* bytes, size_t size, void* self) {
  auto& parser = *static_cast<CsvParser*>(self);
  if (size > 0) parser.text_.append(static_cast<const char*>(bytes), size);
  parser.ends_.push_back(parser.text_.size());
}

void CsvParser::OnLineEnd(int terminator, void* self) {
  static_cast<CsvParser*>(self)->EndRow(terminator);
}

void CsvParser::EndRow(int terminator) {
  const bool after_cr = std::exchange(after_cr_, terminator == '\r');
  if (after_cr && terminator == '\n' && ends_.empty()) return;
  row_.fields.clear();
  size_t start = 0;
  for (const size_t end : ends_) {
    row_.fields.emplace_back(text_.data() + start, end - start);
    start = end;
  }
  if (status_.ok()) Fail(sink_(row_));
  row_.line += 1 + CountLineEnds(text_);
  text_.clear();
  ends_.clear();
  row_bytes_ = 0;
}

void CsvParser::Fail(const absl::Status& error) {
  if (!error.ok()) status_.Update(Annotate(error, name_, ":", row_.line));
}

}  // namespace binfleet
