#ifndef BINFLEET_CLIENT_FORMATS_CSV_PARSER_H_
#define BINFLEET_CLIENT_FORMATS_CSV_PARSER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace binfleet {

struct CsvRow {
  bool empty() const;  // True for a row of separators alone, too.

  uint64_t line = 0;  // Where it starts, counting from 1.
  std::vector<absl::string_view> fields;
  bool comment = false;  // Then its one field is the text after the mark.
};

// A field for an error message: in quotes, and cut short if it is long.
std::string QuoteField(absl::string_view field);

// Splits bytes into rows, as RFC 4180 does, and drops the blanks around fields. Quoting is strict,
// since a lenient parser takes the rows after a stray quote for one field. Errors start with
// "NAME:LINE: ". The separator ' ' stands for any run of blanks. Debian and conda-forge have no
// library for this in common.
class CsvParser {
 public:
  using RowSink = std::function<absl::Status(const CsvRow&)>;

  // With `comments`, a line "# text" or "#" is one, as np.savetxt writes them. "#mu" is a field.
  CsvParser(std::string name, char separator, bool comments, uint64_t first_line, RowSink sink);

  absl::Status Feed(absl::string_view bytes);
  absl::Status Finish();

 private:
  enum class State : uint8_t {
    kBeforeField,
    kInField,
    kInQuotes,
    kAtQuote,  // It closes the field, unless another follows.
    kAfterQuotes,
    kAtHash,  // At the start of a line, which may be a comment.
    kInComment,
  };

  void Take(char byte);
  bool TakeComment(char byte);
  void EndField();
  void EndRow();
  void Fail(const absl::Status& error);

  const std::string name_;
  const char separator_;
  const bool comments_;
  const RowSink sink_;
  absl::Status status_;

  State state_ = State::kBeforeField;
  CsvRow row_;
  std::string text_;          // The fields of the open row, one after another.
  std::vector<size_t> ends_;  // Where each of them ends.
  size_t row_bytes_ = 0;      // Fed since a row last ended.
  bool after_cr_ = false;
};

// The length of the first line, with its LF, CR or CRLF; npos if the line has no end.
size_t LineLength(absl::string_view text);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CSV_PARSER_H_
