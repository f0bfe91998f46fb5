#ifndef BINFLEET_CLIENT_FORMATS_ROWS_FILL_H_
#define BINFLEET_CLIENT_FORMATS_ROWS_FILL_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "client/book.h"
#include "client/formats/io/file.h"
#include "client/formats/io/python_helper.h"
#include "client/formats/rows/plan.h"

namespace binfleet {

struct FileFillOptions {
  FillColumns columns;
  CsvDialect dialect;
  std::optional<std::string> tree;  // Of a ROOT file. Unset, it must have just one.
  // Reads ROOT and Parquet, and unpacks all but gzip. Null starts one for this file.
  PythonHelper* python = nullptr;
  // Names the task. Unset, the key is a hash of the content, for which a pipe is first copied to
  // the temporary folder.
  std::optional<std::string> key;
  // The file's absolute path, by which the ledger notices that it has grown. Empty for a pipe.
  std::string path;
  bool allow_changes = false;  // See TaskOptions.
  // Told how many bytes have been read, and of how many, if that is known.
  std::function<void(uint64_t done, std::optional<uint64_t> total)> progress;
};

struct FileFillResult {
  TaskKey key;
  Outcome outcome = Outcome::kDuplicate;
  uint64_t rows = 0;  // If it was counted.
};

// Fills a book from one file, as one task, in bounded memory. Its content tells whether it is text,
// compressed text, ROOT or Parquet. `name` is for errors.
absl::StatusOr<FileFillResult> FillFromFile(const Book& book, BufferedFile file,
                                            const std::string& name,
                                            const FileFillOptions& options);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_ROWS_FILL_H_
