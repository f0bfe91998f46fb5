// Snapshot files: UHI plus a binfleet section, as HDF5 or JSON. docs/formats.md describes them.
//
// Whatever reads a file here also takes plain UHI, zip included, and tells the format by the
// content. Whatever writes one tells it by the name (.h5, .hdf5 or .json), and changes `path` only
// if it succeeds.
#ifndef BINFLEET_CLIENT_FORMATS_SNAPSHOT_H_
#define BINFLEET_CLIENT_FORMATS_SNAPSHOT_H_

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/filled_cells.h"
#include "client/fleet.h"
#include "client/formats/io/watcher.h"

namespace binfleet {

struct FileOptions {
  // Replace the output whatever it holds. Otherwise a file that holds anything which the new one
  // would not is left as it is, with ALREADY_EXISTS.
  bool force = false;
  // Plain files with the same bytes at different paths are different work, and each counts.
  bool count_copies = false;
};

// Writes one cut across the book, with the ledger of that cut.
absl::Status WriteSnapshot(const Book& book, const std::string& path, const Watcher& watcher = {},
                           const FileOptions& options = {});

// Reads every histogram of a file into memory, in the file's order. NaN bins are kept.
absl::StatusOr<std::vector<std::pair<std::string, Histogram>>> LoadHistograms(
    const std::string& path, const Watcher& watcher = {});

// Reads the cells of these alone. A name that the file lacks is NOT_FOUND.
absl::StatusOr<std::vector<std::pair<std::string, Histogram>>> LoadNamedHistograms(
    const std::string& path, std::span<const std::string> names, const Watcher& watcher = {});

// Reads just the filled cells, for LocalHistogram::Create. No names means every histogram.
absl::StatusOr<std::vector<std::pair<std::string, FilledCells>>> LoadFilledCells(
    const std::string& path, std::span<const std::string> names = {}, const Watcher& watcher = {});

// Makes a new book of a file, with its ledger. If that fails, the book is deleted.
absl::StatusOr<Book> RestoreBook(const Fleet& fleet, const std::string& name,
                                 const std::string& path, const Watcher& watcher = {});

// Adds a file to a book that has its histograms, as one task. A file that the book contains is a
// duplicate, and one of which it holds a part is refused.
absl::StatusOr<Outcome> AddFileToBook(const Book& book, const std::string& path,
                                      const Watcher& watcher = {}, const FileOptions& options = {});

// Adds up files, and unites their histograms and ledgers. An input that the others contain is
// skipped, and one of which they hold a part is refused. `output` may be an input.
absl::Status MergeFiles(std::span<const std::string> inputs, const std::string& output,
                        const Watcher& watcher = {}, const FileOptions& options = {});

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_SNAPSHOT_H_
