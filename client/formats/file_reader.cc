#include "client/formats/file_reader.h"

#include <algorithm>
#include <new>
#include <set>

#include "absl/strings/str_join.h"
#include "client/formats/hdf5/file_reader.h"
#include "client/formats/io/content_hash.h"
#include "client/formats/io/file.h"
#include "client/formats/io/magic.h"
#include "client/formats/io/progress_counter.h"
#include "client/formats/json/file_reader.h"
#include "client/formats/sources.h"
#include "client/formats/uhi/array_reader.h"
#include "client/formats/uhi/edits.h"
#include "client/formats/uhi/fields.h"
#include "client/formats/zip/file_reader.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Whether the histograms, in order of position, all come from one snapshot and are as it had them.
absl::StatusOr<bool> IsUneditedSnapshot(std::span<const StoredEntry> entries,
                                        const Watcher& watcher) {
  const Description& first = entries[0].description;
  std::optional<int64_t> previous;
  for (const StoredEntry& entry : entries) {
    const Description& one = entry.description;
    if (one.position == previous || one.book != first.book || one.version != first.version ||
        one.histograms != first.histograms) {
      return false;
    }
    previous = one.position;
  }
  for (const StoredEntry& entry : entries) {
    const StoredHistogram& histogram = entry.description.histogram;
    const absl::StatusOr<StoredArrays> arrays = entry.open();
    const absl::StatusOr<bool> edited =
        arrays.ok() ? ArraysWereEdited(histogram, *arrays, watcher) : arrays.status();
    BF_RETURN_IF_ERROR(Annotate(edited.status(), "histogram '", histogram.name, "'"));
    if (*edited) return false;
  }
  return true;
}

// uhi.io keeps the arrays when it copies from or to HDF5, but not the exact cells.
absl::StatusOr<bool> LacksExactCells(const StoredEntry& entry) {
  if (!NeedsExactCells(entry.description.histogram.spec())) return false;
  BF_ASSIGN_OR_RETURN(const StoredArrays arrays, entry.open());
  return arrays.exact == nullptr;
}

absl::Status KeepNamed(std::span<const std::string> names, std::vector<StoredEntry>& entries) {
  constexpr size_t kMaxListed = 50;
  std::set<std::string> present;
  for (const StoredEntry& entry : entries) present.insert(entry.description.histogram.name);
  for (const std::string& name : names) {
    if (present.contains(name)) continue;
    const size_t listed = std::min(present.size(), kMaxListed);
    return absl::NotFoundError(absl::StrCat(
        "it has no histogram '", name, "'; it has '",
        absl::StrJoin(present.begin(), std::next(present.begin(), listed), "', '"), "'",
        listed < present.size() ? absl::StrCat(" and ", present.size() - listed, " more") : ""));
  }
  const std::set<std::string> wanted(names.begin(), names.end());
  std::erase_if(entries, [&](const StoredEntry& entry) {
    return !wanted.contains(entry.description.histogram.name);
  });
  return absl::OkStatus();
}

absl::StatusOr<std::vector<StoredEntry>> OpenRootFile(const std::string& path,
                                                      const std::string& scratch_folder,
                                                      const Watcher& watcher) {
  if (!watcher.convert_root) {
    return Invalid(path, ": it is a ROOT file; read it with binfleet.load in Python");
  }
  BF_ASSIGN_OR_RETURN(const BufferedFile copy, BufferedFile::Scratch(scratch_folder));
  BF_RETURN_IF_ERROR(Annotate(watcher.convert_root(path, copy.DescriptorPath()), path));
  absl::StatusOr<std::vector<StoredEntry>> entries =
      OpenZipFile(copy.DescriptorPath(), scratch_folder, watcher);
  BF_RETURN_IF_ERROR(Annotate(entries.status(), path));
  return entries;
}

}  // namespace

absl::StatusOr<FileReader> FileReader::Open(const std::string& path,
                                            const std::string& scratch_folder,
                                            const Watcher& watcher, std::optional<bool> plain,
                                            std::span<const std::string> names) {
  try {
    FileReader reader(path);
    BF_ASSIGN_OR_RETURN(std::vector<StoredEntry> entries,
                        reader.OpenEntries(scratch_folder, watcher));
    if (!names.empty()) BF_RETURN_IF_ERROR(Annotate(KeepNamed(names, entries), path));
    BF_RETURN_IF_ERROR(
        Annotate(reader.Gather(std::move(entries), plain, names.empty(), watcher), path));
    if (reader.contents_.unfinished && watcher.unfinished) watcher.unfinished(path);
    return reader;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(path + ": there is not enough memory to read it");
  }
}

absl::StatusOr<std::vector<StoredEntry>> FileReader::OpenEntries(const std::string& scratch_folder,
                                                                 const Watcher& watcher) {
  if (IsHdf5File(path_)) return OpenHdf5File(path_);
  if (IsRootFile(path_)) return OpenRootFile(path_, scratch_folder, watcher);
  if (IsZipFile(path_)) return OpenZipFile(path_, scratch_folder, watcher);
  return OpenJsonFile(path_, scratch_folder, watcher, hash_.emplace());
}

absl::Status FileReader::Gather(std::vector<StoredEntry> entries, std::optional<bool> plain,
                                bool whole, const Watcher& watcher) {
  if (entries.empty()) return Invalid("it holds no histograms");
  std::ranges::stable_sort(entries, {}, [](const auto& one) { return one.description.position; });
  if (!plain) {
    BF_ASSIGN_OR_RETURN(const bool snapshot, IsUneditedSnapshot(entries, watcher));
    plain = !snapshot;
  }
  Description& first = entries[0].description;
  contents_.bare = entries[0].bare;
  if (!*plain) {
    // A ledger is valid only for the whole book that it was written with.
    if (whole && (first.position != 0 || first.histograms != std::ssize(entries))) {
      return Invalid("histograms have been removed since the snapshot was written with ",
                     first.histograms, "; remove its writer_info too, to read it as plain UHI");
    }
    contents_.version = first.version;
    contents_.book = first.book;
    contents_.unfinished = first.unfinished;
    if (whole) contents_.ledger = std::move(first.ledger);
  }
  for (StoredEntry& entry : entries) {
    StoredHistogram& histogram = entry.description.histogram;
    BF_RETURN_IF_ERROR(CheckText("a histogram's name", histogram.name));
    if (entry.description.version != 0) {
      BF_ASSIGN_OR_RETURN(const bool inexact, LacksExactCells(entry));
      if (*plain || inexact) BF_RETURN_IF_ERROR(DropExactCells(histogram));
    }
    contents_.histograms.push_back(std::move(histogram));
    arrays_.push_back(std::move(entry.open));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<LedgerEntry>> FileReader::ReadLedger(const Watcher& watcher) const {
  std::vector<LedgerEntry> ledger = contents_.ledger;
  // A book or a sum that takes the entries may have further histograms.
  const auto scope = std::make_shared<const TaskScope>(ScopeOfAll(contents_));
  for (LedgerEntry& entry : ledger) {
    if (entry.scope == nullptr && (!entry.source || IsFileEntry(entry))) entry.scope = scope;
  }
  if (contents_.version >= 2) return ledger;
  // An empty file cannot be counted twice, and many jobs may write identical ones.
  bool filled = false;
  for (size_t i = 0; i < arrays_.size() && !filled; ++i) {
    BF_ASSIGN_OR_RETURN(filled, IsFilled(i, watcher));
  }
  if (!filled) return ledger;
  BF_ASSIGN_OR_RETURN(const std::string hash, HashBytes(watcher));
  // A restored snapshot lists just the tasks of its book.
  ledger.emplace_back(FileEntry(hash, path_)).source = contents_.version != 0;
  ledger.back().scope = scope;
  return ledger;
}

absl::StatusOr<std::string> FileReader::HashBytes(const Watcher& watcher) const {
  if (hash_) return *hash_;
  BF_ASSIGN_OR_RETURN(BufferedFile file, BufferedFile::Open(path_));
  ProgressCounter progress(watcher, file.Size());
  ContentHash hash;
  BF_RETURN_IF_ERROR(file.ReadAll([&](absl::string_view bytes) {
    hash.Add(bytes);
    return progress.Advance(bytes.size());
  }));
  return hash.Hex();
}

absl::Status FileReader::ReadCells(size_t histogram, const CellRowSink& sink,
                                   const Watcher& watcher) const {
  absl::StatusOr<StoredArrays> arrays = arrays_[histogram]();
  BF_RETURN_IF_ERROR(AnnotateWithFile(arrays.status(), histogram));
  // Plain UHI may leave out the arrays of an empty histogram. A snapshot never does.
  if (arrays->storage.empty() && contents_.version != 0) {
    return AnnotateWithFile(Invalid("damaged: its storage has no cells"), histogram);
  }
  if (contents_.version == 0) arrays->exact = nullptr;
  return AnnotateWithFile(ReadArrays(contents_.histograms[histogram], *arrays, sink, watcher),
                          histogram);
}

absl::StatusOr<bool> FileReader::IsFilled(size_t histogram, const Watcher& watcher) const {
  bool filled = false;
  const auto note = [&](const CellRow& row) {
    filled = !IsEmpty(row.words.data(), row.words.size());
    return filled ? absl::CancelledError() : absl::OkStatus();
  };
  const absl::Status status = ReadCells(histogram, note, watcher);
  if (!filled) BF_RETURN_IF_ERROR(status);
  return filled;
}

absl::Status FileReader::AnnotateWithFile(const absl::Status& status, size_t histogram) const {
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
    BF_ASSIGN_OR_RETURN(const bool filled, file.IsFilled(bookings.size(), {}));
    if (filled) {
      return Invalid(path, ": histogram '", histogram.name,
                     "' is filled, and a template must be empty; keep only the 'type' of its ",
                     "storage, or restore the file");
    }
    bookings.push_back({histogram.name, histogram.spec()});
  }
  return bookings;
}

}  // namespace binfleet
