#include "client/formats/snapshot.h"

#include "client/formats/cut_writer.h"
#include "client/formats/file_writer.h"
#include "client/formats/replacement.h"
#include "client/formats/sources.h"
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

}  // namespace

absl::Status WriteSnapshot(const Book& book, const std::string& path, const Watcher& watcher,
                           const FileOptions& options) {
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<FileWriter> file, FileWriter::Create(path));
  ReplacementGuard guard(path, file->scratch_folder(), options.force, watcher);
  if (guard.NeedsCheck()) {
    BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> entries, book.ListEntries());
    BF_RETURN_IF_ERROR(CheckReplacement(book, entries, guard));
  }
  CutWriter cut(book.histograms(), *file, watcher);
  BF_RETURN_IF_ERROR(book.Read({}, /*with_tasks=*/true, cut));
  BF_RETURN_IF_ERROR(file->Write(book.ref(), cut.TakeLedger(), watcher));
  if (guard.NeedsCheck()) BF_RETURN_IF_ERROR(CheckReplacement(book, file->ledger(), guard));
  return file->Commit();
}

}  // namespace binfleet
