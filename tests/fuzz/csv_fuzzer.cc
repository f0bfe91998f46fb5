// The input is a byte of options and then a CSV file. It is read whole and in small pieces, which
// must give the same columns or the same error.
#include <array>

#include "client/formats/csv/reader.h"
#include "core/status.h"
#include "tests/fuzz/fuzzer.h"

namespace binfleet {
namespace {

using Type = CsvRequest::Type;

// The bits of the first byte: four choose the columns, two the separator and two the decimal mark.
struct Options {
  explicit Options(uint8_t bits)
      : dialect({std::array{'\0', ',', ';', '\t'}[bits >> 4 & 3],
                 std::array{'\0', '.', ',', '\0'}[bits >> 6]}) {
    if (bits & 1) requests.push_back({"x", Type::kReal, "an axis"});
    if (bits & 2) requests.push_back({"n", Type::kInteger, "an axis"});
    if (bits & 4) requests.push_back({"ok", Type::kBoolean, "an axis"});
    if (bits & 8) requests.push_back({"tag", Type::kText, "an axis"});
  }

  CsvDialect dialect;
  std::vector<CsvRequest> requests;
};

// Each value as its label, or as its bits.
using Columns = std::vector<std::vector<std::string>>;

void TakeRows(CsvReader& reader, Columns& columns) {
  for (size_t i = 0; i < columns.size(); ++i) {
    const Coordinate column = reader.Values(i);
    const Column& values = column.values;
    Require(values.size == reader.rows(), "a column has a value for each row");
    for (size_t row = 0; row < values.size; ++row) {
      const int64_t value =
          values.is_float() ? BitCast<int64_t>(values.At<double>(row)) : values.At<int64_t>(row);
      columns[i].push_back(column.strings ? column.strings->at(value) : absl::StrCat(value));
    }
  }
  reader.Clear();
}

absl::StatusOr<Columns> Read(absl::string_view file, const Options& options,
                             const CsvHeader& header, size_t piece) {
  CsvReader reader("file", header, options.requests, options.dialect.decimal);
  Columns columns(options.requests.size());
  for (size_t at = header.offset; at < file.size(); at += piece) {
    BF_RETURN_IF_ERROR(reader.Feed(file.substr(at, piece)));
    if (reader.rows() > 1) TakeRows(reader, columns);
  }
  BF_RETURN_IF_ERROR(reader.Finish());
  TakeRows(reader, columns);
  return columns;
}

}  // namespace

absl::Status Fuzz(absl::string_view input) {
  if (input.empty()) return Invalid("no options");
  const Options options(input[0]);
  const absl::string_view file = input.substr(1);
  BF_ASSIGN_OR_RETURN(const CsvHeader header,
                      FindCsvHeader("file", file, options.requests, options.dialect));
  const absl::StatusOr<Columns> whole = Read(file, options, header, input.size());
  Require(whole == Read(file, options, header, 1 + input.size() % 7), "pieces change nothing");
  Require(whole.ok() || whole.status().message().substr(0, 5) == "file:", "errors name the file");
  return whole.status();
}

std::vector<std::string> Seeds() {
  const auto seed = [](uint8_t options, const std::string& file) {
    return static_cast<char>(options) + file;
  };
  return {
      seed(0x0f, "x,n,ok,tag\n1.5,2,true,a\n-3e2,-7,0,\"b,\"\"c\"\"\"\nnan,1e3,FALSE,a\n"),
      seed(0x0f, "\xef\xbb\xbf X ;N;Ok;Tag\r\n1,5;2;1;\xc3\xa9\r\n\r\n;;;\r\ninf;3;0;\"d\r\ne\""),
      seed(0x03, "A title\n\nn\tother\tx\r1\t\t.5\r9223372036854775807\ty\t+1E-400\r"),
      seed(0x03, "sep=|\nx|n\n1|2.0\n"),
      seed(0x0b, "# A \"title\n# tag, x, n\n#mu 1.5e+00 2\n\n \"a b\"\t-1 3 \r\n# end\n#"),
      seed(0x01, "1.0e+00\n2.5e-01\n"),
      seed(0xa1, "x\n1,25\n2\n"),
      seed(0x58, "tag\n\"\"\nb\n"),
  };
}

}  // namespace binfleet
