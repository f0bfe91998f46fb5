#ifndef BINFLEET_CLIENT_FORMATS_CSV_DECIMAL_MARK_H_
#define BINFLEET_CLIENT_FORMATS_CSV_DECIMAL_MARK_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/csv/header.h"
#include "client/formats/csv/parser.h"

namespace binfleet {

// Works out whether a file writes 1.5 or 1,5. Every mark is read as a decimal one, and the file is
// refused if it has both kinds, or if at its end all could still be thousands separators (1,234).
class DecimalMark {
 public:
  explicit DecimalMark(const CsvDialect& dialect)
      : dialect_(dialect), mark_(dialect.decimal), certain_(dialect.decimal != 0) {}

  // Returns a field of `row` with a point for its mark, valid until the next call. An error's
  // message continues a sentence that starts with the field.
  absl::StatusOr<absl::string_view> Normalize(absl::string_view field, const CsvRow& row);

  absl::Status Finish(const std::string& file) const;

 private:
  void TakeHints(const CsvRow& row);

  const CsvDialect dialect_;
  char mark_;
  bool certain_;
  // The first number that had a mark.
  std::string example_;
  uint64_t example_line_ = 0;
  // What columns that are not read suggest.
  bool saw_point_ = false;
  bool saw_comma_ = false;
  std::string buffer_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CSV_DECIMAL_MARK_H_
