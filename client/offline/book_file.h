// A MemoryBook, to and from its snapshot.
#ifndef BINFLEET_CLIENT_OFFLINE_BOOK_FILE_H_
#define BINFLEET_CLIENT_OFFLINE_BOOK_FILE_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/io/file.h"
#include "client/formats/io/watcher.h"
#include "client/offline/memory_book.h"

namespace binfleet {

// Puts the snapshot's histograms, cells and ledger into a book that has had no task. Refuses a file
// with cells that no key accounts for. After an error the book must be dropped.
absl::Status ResumeFromFile(const std::string& path, const std::string& scratch_folder,
                            MemoryBook& book, const Watcher& watcher);

struct BookFileOptions {
  bool force = false;  // See FileOptions.
  bool unfinished = false;
  // The book is known to hold all of the file in this state.
  std::optional<FileStamp> held = std::nullopt;
};

// Returns the state of the new file.
absl::StatusOr<std::optional<FileStamp>> WriteBookFile(const MemoryBook& book,
                                                       const std::string& path,
                                                       const BookFileOptions& options,
                                                       const Watcher& watcher);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_OFFLINE_BOOK_FILE_H_
