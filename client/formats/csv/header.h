// Finds a CSV file's header, and with it the separator, by the columns that it must name.
#ifndef BINFLEET_CLIENT_FORMATS_CSV_HEADER_H_
#define BINFLEET_CLIENT_FORMATS_CSV_HEADER_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace binfleet {

// Zero leaves the choice to the file.
struct CsvDialect {
  char separator = 0;
  char decimal = 0;                // '.' or ','.
  std::vector<std::string> names;  // Of the columns, for a file that has no header.
};

// A column to read.
struct CsvRequest {
  enum class Type : uint8_t { kReal, kInteger, kBoolean, kText };

  std::string name;
  Type type = Type::kReal;
  std::string purpose;  // For errors, as in "the weight".
};

struct CsvHeader {
  char separator = ',';
  size_t offset = 0;  // Of its first byte.
  uint64_t line = 1;
  std::vector<std::string> names;
  std::vector<size_t> positions;  // Of each request's column.
  // Comments are allowed if the header is one, or there is none. `offset` and `line` are then where
  // the rest of the file starts.
  bool comments = false;
};

// The header must end within this many bytes.
inline constexpr size_t kCsvHeadBytes = size_t{1} << 20;

// `head` is the start of the file called `name`. A column's name matches whatever its padding and,
// if none matches exactly, whatever its letter case.
absl::StatusOr<CsvHeader> FindCsvHeader(const std::string& name, absl::string_view head,
                                        std::span<const CsvRequest> requests,
                                        const CsvDialect& dialect);

// Sets the header's positions from its names.
absl::Status PlaceColumns(std::span<const CsvRequest> requests, CsvHeader& header);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CSV_HEADER_H_
