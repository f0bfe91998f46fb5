#ifndef BINFLEET_CLIENT_FORMATS_FILE_READER_H_
#define BINFLEET_CLIENT_FORMATS_FILE_READER_H_

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/io/watcher.h"
#include "client/formats/uhi/contents.h"
#include "client/formats/uhi/stored_array.h"

namespace binfleet {

// Reads a snapshot or plain UHI, as HDF5, JSON or zip, in bounded memory. A snapshot that another
// program has changed is plain UHI. Errors name the file.
class FileReader {
 public:
  // Finding changes takes a pass over the arrays. A caller that has opened the file before can
  // spare it, by saying whether the file was `plain`. Given `names`, the reader has only those
  // histograms, and no ledger.
  static absl::StatusOr<FileReader> Open(const std::string& path, const std::string& scratch_folder,
                                         const Watcher& watcher,
                                         std::optional<bool> plain = std::nullopt,
                                         std::span<const std::string> names = {});

  const std::string& path() const { return path_; }
  const Contents& contents() const { return contents_; }

  // The file's ledger. If that does not cover its cells, the hash of its bytes is added.
  absl::StatusOr<std::vector<LedgerEntry>> ReadLedger(const Watcher& watcher) const;

  // Cells come in any order. One that comes again is to be added.
  absl::Status ReadCells(size_t histogram, const CellRowSink& sink, const Watcher& watcher) const;

  absl::StatusOr<bool> IsFilled(size_t histogram, const Watcher& watcher) const;

  // Puts the file and the histogram before the message of an error.
  absl::Status AnnotateWithFile(const absl::Status& status, size_t histogram) const;

 private:
  explicit FileReader(std::string path) : path_(std::move(path)) {}

  absl::StatusOr<std::vector<StoredEntry>> OpenEntries(const std::string& scratch_folder,
                                                       const Watcher& watcher);
  absl::Status Gather(std::vector<StoredEntry> entries, std::optional<bool> plain, bool whole,
                      const Watcher& watcher);
  absl::StatusOr<std::string> HashBytes(const Watcher& watcher) const;

  std::string path_;
  Contents contents_;
  std::vector<std::function<absl::StatusOr<StoredArrays>()>> arrays_;
  std::optional<std::string> hash_;  // JSON is hashed as it is parsed, since it may be a pipe.
};

// Reads the histograms of a file, in its order. One that has been filled is refused, since booking
// would drop its contents.
absl::StatusOr<std::vector<Booking>> ReadTemplates(const std::string& path);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_FILE_READER_H_
