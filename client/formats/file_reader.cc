#include "client/formats/file_reader.h"

#include <algorithm>

#include "client/formats/hdf5/file_reader.h"
#include "client/formats/io/file.h"
#include "client/formats/json/file_reader.h"
#include "client/formats/uhi/array_reader.h"
#include "core/status.h"

namespace binfleet {

absl::StatusOr<FileReader> FileReader::Open(const std::string& path,
                                            const std::string& scratch_folder,
                                            const Watcher& watcher) {
  BF_ASSIGN_OR_RETURN(
      std::vector<StoredEntry> entries,
      IsHdf5File(path) ? OpenHdf5File(path) : OpenJsonFile(path, scratch_folder, watcher));
  FileReader reader(path);
  BF_RETURN_IF_ERROR(Annotate(reader.Gather(std::move(entries)), path));
  return reader;
}

absl::Status FileReader::Gather(std::vector<StoredEntry> entries) {
  if (entries.empty()) return Invalid("it holds no histograms");
  std::ranges::stable_sort(entries, {}, [](const auto& one) { return one.description.position; });
  const Description& last = entries.back().description;
  // A ledger is true of a whole book only.
  for (size_t i = 0; last.position && i < entries.size(); ++i) {
    const Description& one = entries[i].description;
    if (one.position != i || one.book != last.book || one.histograms != std::ssize(entries)) {
      return Invalid("histograms have been added or removed since the snapshot was written with ",
                     last.histograms);
    }
  }
  contents_ = {.book = last.book,
               .ledger = std::move(entries[0].description.ledger),
               .bare = entries[0].bare};
  for (StoredEntry& entry : entries) {
    BF_RETURN_IF_ERROR(CheckText("a histogram's name", entry.description.histogram.name));
    contents_.histograms.push_back(std::move(entry.description.histogram));
    arrays_.push_back(std::move(entry.open));
  }
  return absl::OkStatus();
}

absl::Status FileReader::ReadCells(size_t histogram, const StripSink& sink,
                                   const Watcher& watcher) const {
  absl::StatusOr<StoredArrays> arrays = arrays_[histogram]();
  BF_RETURN_IF_ERROR(Blame(arrays.status(), histogram));
  // Plain UHI may leave out the arrays of an empty histogram. A snapshot never does.
  if (arrays->storage.empty() && !(contents_.book.empty() && contents_.ledger.empty())) {
    return Blame(Invalid("damaged: its storage has no cells"), histogram);
  }
  return Blame(ReadArrays(contents_.histograms[histogram].spec(), *arrays, sink, watcher),
               histogram);
}

absl::Status FileReader::Blame(const absl::Status& status, size_t histogram) const {
  return Annotate(status, path_, ": histogram '", contents_.histograms[histogram].name, "'");
}

absl::StatusOr<std::vector<Booking>> ReadTemplates(const std::string& path) {
  BF_ASSIGN_OR_RETURN(const std::string folder, TemporaryFolder());
  BF_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path, folder, {}));
  std::vector<Booking> bookings;
  for (const StoredHistogram& histogram : file.contents().histograms) {
    if (file.contents().bare) {
      return Invalid(path, ": expected histograms by name, as in {\"name\": histogram}");
    }
    bool filled = false;
    const auto note = [&](const Strip& strip) {
      filled = !IsEmpty(strip.words.data(), strip.words.size());
      return filled ? absl::CancelledError() : absl::OkStatus();
    };
    const absl::Status status = file.ReadCells(bookings.size(), note, {});
    if (filled) {
      return Invalid(path, ": histogram '", histogram.name,
                     "' is filled, and a template must be empty; keep only the 'type' of its ",
                     "storage, or restore the file");
    }
    BF_RETURN_IF_ERROR(status);
    bookings.push_back({histogram.name, histogram.spec()});
  }
  return bookings;
}

}  // namespace binfleet
