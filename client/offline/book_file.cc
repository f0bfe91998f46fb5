#include "client/offline/book_file.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "client/formats/cut_writer.h"
#include "client/formats/file_reader.h"
#include "client/formats/file_sender.h"
#include "client/formats/file_writer.h"
#include "client/formats/replacement.h"
#include "client/formats/sources.h"
#include "core/status.h"

namespace binfleet {
namespace {

absl::Status RestoreCells(const FileReader& file, MemoryBook& book, const Watcher& watcher) {
  const auto commit = [&](const FillsByHistogram& fills,
                          const TaskNumbers& /*numbers*/) -> absl::StatusOr<Outcome> {
    BF_RETURN_IF_ERROR(book.AddCells(fills));
    return Outcome::kCounted;
  };
  const std::shared_ptr<const BookDescription> description = book.description();
  const auto new_task = [&] {
    return NewMemoryTask(description, std::nullopt, book.backend(), commit);
  };
  Task task = new_task();
  // One task for all would hold a second copy of the cells.
  const AfterBatch commit_batch = [&](uint64_t /*bytes*/) {
    return std::exchange(task, new_task()).Commit().status();
  };
  const FileTarget target = {description->ref.name,
                             std::bind_front(&BookDescription::FindLayout, description)};
  BF_RETURN_IF_ERROR(SendFile(file, {}, target, task, commit_batch, watcher));
  return task.Commit().status();
}

}  // namespace

absl::Status ResumeFromFile(const std::string& path, const std::string& scratch_folder,
                            MemoryBook& book, const Watcher& watcher) {
  BF_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path, scratch_folder, watcher));
  if (file.contents().version == 0) return Invalid("another program wrote or changed it");
  BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> ledger, file.ReadLedger(watcher));
  const auto unkeyed = [](const LedgerEntry& entry) { return entry.source && !IsPathEntry(entry); };
  if (std::ranges::any_of(ledger, unkeyed)) {
    return Invalid("it holds fills without a key, which a rerun would count twice");
  }
  std::vector<Booking> others;
  for (const StoredHistogram& stored : file.contents().histograms) {
    if (!book.Find(stored.name).ok()) others.push_back(BookingOf(stored));
  }
  BF_RETURN_IF_ERROR(book.Add(others, /*booker=*/0));
  book.AddEntries(ledger);
  return RestoreCells(file, book, watcher);
}

absl::StatusOr<std::optional<FileStamp>> WriteBookFile(const MemoryBook& book,
                                                       const std::string& path,
                                                       const BookFileOptions& options,
                                                       const Watcher& watcher) {
  const std::shared_ptr<const BookDescription> description = book.description();
  BookRef source = description->ref;
  source.revision = 0;  // Nothing is ever removed from it.
  if (description->histograms.empty()) {
    return Invalid("book '", source.name, "' has no histograms, and a file needs one");
  }
  BF_ASSIGN_OR_RETURN(std::unique_ptr<FileWriter> file, FileWriter::Create(path));
  CutWriter cut(description->histograms, path, file, watcher);
  BF_RETURN_IF_ERROR(book.Stream(cut));
  if (options.unfinished) file->MarkUnfinished();
  BF_RETURN_IF_ERROR(file->Write(source, cut.TakeLedger(), watcher, book.all_keyed()));
  ReplacementGuard guard(path, file->scratch_folder(), options.force, watcher);
  if (options.held) guard.Approve(*options.held);
  if (guard.NeedsCheck()) {
    CountedWork work;
    work.Add(file->ledger());
    work.AddLiveBook(source);
    BF_RETURN_IF_ERROR(guard.Check(work, NamesOf(description->histograms)));
  }
  BF_RETURN_IF_ERROR(file->Commit());
  return FileStamp::Of(path);
}

}  // namespace binfleet
