// Snapshot files: UHI plus a binfleet section, as HDF5 or JSON. docs/formats.md describes them.
//
// Whatever reads a file here also takes plain UHI, and tells the format by the content. Whatever
// writes one tells it by the name (.h5, .hdf5 or .json), and changes `path` only if it succeeds.
#ifndef BINFLEET_CLIENT_FORMATS_SNAPSHOT_H_
#define BINFLEET_CLIENT_FORMATS_SNAPSHOT_H_

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/fleet.h"
#include "client/formats/watcher.h"

namespace binfleet {

// Writes one cut across the book, with the ledger of that cut.
absl::Status WriteSnapshot(const Book& book, const std::string& path, const Watcher& watcher = {});

// Reads every histogram of a file into memory, in the file's order. NaN bins are kept.
absl::StatusOr<std::vector<std::pair<std::string, Histogram>>> LoadHistograms(
    const std::string& path, const Watcher& watcher = {});

// Makes a new book of a file, with its ledger. If that fails, the book is deleted.
absl::StatusOr<Book> RestoreBook(const Fleet& fleet, const std::string& name,
                                 const std::string& path, const Watcher& watcher = {});

// Adds a file to a book with the same histograms, as one task. It is refused if a task of its
// ledger has counted. A file with no ledger is keyed by its content, and so may be a duplicate.
absl::StatusOr<Outcome> AddFileToBook(const Book& book, const std::string& path,
                                      const Watcher& watcher = {});

// Adds up files with the same histograms, and unites their ledgers. `output` may be an input.
absl::Status MergeFiles(std::span<const std::string> inputs, const std::string& output,
                        const Watcher& watcher = {});

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_SNAPSHOT_H_
