#include "client/formats/snapshot.h"

#include <set>
#include <utility>

#include "client/book_description.h"
#include "client/formats/cut_writer.h"
#include "client/formats/file_writer.h"
#include "client/formats/replacement.h"
#include "client/formats/sources.h"
#include "core/ledger_edits.h"
#include "core/status.h"

namespace binfleet {
namespace {

absl::Status CheckReplacement(const Book& book, std::span<const LedgerEntry> ledger,
                              ReplacementGuard& guard) {
  CountedWork work;
  work.Add(ledger);
  work.AddLiveBook(book.ref());
  return guard.Check(work, NamesOf(book.histograms()));
}

// A histogram that was added after the file's were chosen has no cells there, and must not count.
std::vector<LedgerEntry> WithinHistograms(std::vector<LedgerEntry> entries, const Book& book,
                                          const Book& later) {
  if (later.ref().revision == book.ref().revision) return entries;
  std::vector<BookedHistogram> booked;
  std::set<std::string> added;
  for (const auto& [name, layout] : later.description().layouts) {
    booked.push_back({name, layout});
    if (!book.description().layouts.contains(name)) added.insert(name);
  }
  Ledger ledger;
  for (const LedgerEntry& entry : std::exchange(entries, {})) ledger.Record(entry);
  EraseHistograms(ledger, booked, added,
                  [&](size_t /*position*/, const LedgerEntry& entry) { entries.push_back(entry); });
  return entries;
}

// Returns false, and writes nothing, if an edit took something away meanwhile.
absl::StatusOr<bool> TryToWrite(const Book& book, const std::string& path, const Watcher& watcher,
                                const FileOptions& options) {
  if (book.histograms().empty()) {
    return Invalid("book '", book.ref().name, "' has no histograms, and a file needs one");
  }
  BF_ASSIGN_OR_RETURN(std::unique_ptr<FileWriter> file, FileWriter::Create(path));
  ReplacementGuard guard(path, file->scratch_folder(), options.force, watcher);
  if (guard.NeedsCheck()) {
    BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> entries, book.ListEntries());
    BF_RETURN_IF_ERROR(CheckReplacement(book, entries, guard));
  }
  std::vector<Selection> whole;
  whole.reserve(book.histograms().size());
  for (const Booking& booking : book.histograms()) whole.push_back({booking.name});
  CutWriter cut(book.histograms(), path, file, watcher);
  const absl::Status read = book.Read(whole, /*with_tasks=*/true, cut);
  if (!absl::IsNotFound(read) && !absl::IsFailedPrecondition(read)) BF_RETURN_IF_ERROR(read);
  BF_ASSIGN_OR_RETURN(const Book later, book.Reopen());
  BookRef source = book.ref();
  source.revision = book.description().last_removal;
  if (later.description().last_removal != source.revision) return false;
  BF_RETURN_IF_ERROR(read);
  BF_RETURN_IF_ERROR(file->Write(source, WithinHistograms(cut.TakeLedger(), book, later), watcher,
                                 later.description().all_keyed));
  if (guard.NeedsCheck()) BF_RETURN_IF_ERROR(CheckReplacement(book, file->ledger(), guard));
  BF_RETURN_IF_ERROR(file->Commit());
  return true;
}

}  // namespace

absl::Status WriteSnapshot(const Book& book, const std::string& path, const Watcher& watcher,
                           const FileOptions& options) {
  while (true) {
    BF_ASSIGN_OR_RETURN(const Book present, book.Reopen());
    BF_ASSIGN_OR_RETURN(const bool written, TryToWrite(present, path, watcher, options));
    if (written) return absl::OkStatus();
  }
}

}  // namespace binfleet
