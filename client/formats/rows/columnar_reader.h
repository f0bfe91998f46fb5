#ifndef BINFLEET_CLIENT_FORMATS_ROWS_COLUMNAR_READER_H_
#define BINFLEET_CLIENT_FORMATS_ROWS_COLUMNAR_READER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "client/formats/io/magic.h"
#include "client/formats/io/python_helper.h"
#include "client/formats/rows/plan.h"

namespace binfleet {

// Reads a ROOT tree, an RNTuple or Parquet through Python. Jagged columns are flattened for each
// histogram, so histograms may get different numbers of rows.
class ColumnarReader {
 public:
  // `plan` and `python` must outlive the reader, which is the only one that `python` then serves.
  static absl::StatusOr<ColumnarReader> Open(PythonHelper& python, Magic format,
                                             const std::string& path,
                                             const std::optional<std::string>& tree,
                                             const FillPlan& plan);

  const std::string& tree() const { return tree_; }  // Without its cycle. Empty for Parquet.
  const CsvHeader& header() const { return header_; }
  uint64_t entries() const { return entries_; }

  // `progress` is told how many entries are done.
  absl::Status AddAll(Task& task, const std::function<void(uint64_t)>& progress);

 private:
  ColumnarReader(PythonHelper& python, const FillPlan& plan) : python_(python), plan_(plan) {}

  absl::Status AddRows(const PythonHelper::Message& message, Task& task) const;

  PythonHelper& python_;
  const FillPlan& plan_;
  std::string tree_;
  CsvHeader header_;
  uint64_t entries_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_ROWS_COLUMNAR_READER_H_
