#ifndef BINFLEET_CLIENT_FORMATS_FILE_READER_H_
#define BINFLEET_CLIENT_FORMATS_FILE_READER_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/uhi/contents.h"
#include "client/formats/uhi/stored_array.h"
#include "client/formats/watcher.h"

namespace binfleet {

// Reads a snapshot or plain UHI, as HDF5 or JSON, in bounded memory. Its errors name the file.
class FileReader {
 public:
  static absl::StatusOr<FileReader> Open(const std::string& path, const std::string& scratch_folder,
                                         const Watcher& watcher);

  const Contents& contents() const { return contents_; }

  // Cells come in any order. One that comes again is to be added.
  absl::Status ReadCells(size_t histogram, const StripSink& sink, const Watcher& watcher) const;

  // Puts the file and the histogram before the message of an error.
  absl::Status Blame(const absl::Status& status, size_t histogram) const;

 private:
  explicit FileReader(std::string path) : path_(std::move(path)) {}

  absl::Status Gather(std::vector<StoredEntry> entries);

  std::string path_;
  Contents contents_;
  std::vector<std::function<absl::StatusOr<StoredArrays>()>> arrays_;
};

// Reads the histograms of a file, in its order. One that has been filled is refused, since booking
// would drop its contents.
absl::StatusOr<std::vector<Booking>> ReadTemplates(const std::string& path);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_FILE_READER_H_
