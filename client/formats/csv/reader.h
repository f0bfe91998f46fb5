#ifndef BINFLEET_CLIENT_FORMATS_CSV_READER_H_
#define BINFLEET_CLIENT_FORMATS_CSV_READER_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/formats/csv/decimal_mark.h"
#include "client/formats/csv/header.h"
#include "client/formats/csv/parser.h"
#include "core/fill.h"

namespace binfleet {

// Turns the rows of a CSV file into typed columns. Errors name the file and the line.
class CsvReader {
 public:
  CsvReader(const std::string& name, const CsvHeader& header, std::span<const CsvRequest> requests,
            char decimal);

  // Takes the file piece by piece, from the header's first byte on.
  absl::Status Feed(absl::string_view bytes) { return parser_.Feed(bytes); }
  // The rows that were read can be trusted only once this has succeeded.
  absl::Status Finish();

  // The rows since the last Clear. The views last until the next Feed.
  size_t rows() const { return rows_; }
  Coordinate Values(size_t request) const;
  void Clear();

 private:
  struct Buffer {
    CsvRequest request;
    size_t position = 0;
    std::vector<double> reals;
    std::vector<int64_t> integers;  // For text, positions in `labels`.
    std::vector<std::string> labels;
    absl::flat_hash_map<std::string, int64_t> codes;
  };

  absl::Status AddRow(const CsvRow& row);
  absl::Status CheckComment(absl::string_view text) const;
  absl::Status CheckShape(const CsvRow& row) const;
  absl::Status AddNumber(const CsvRow& row, Buffer& buffer);
  static absl::Status AddLabel(const CsvRow& row, Buffer& buffer);

  const std::string name_;
  const CsvHeader header_;
  DecimalMark decimal_mark_;
  CsvParser parser_;
  std::vector<Buffer> buffers_;
  size_t rows_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CSV_READER_H_
