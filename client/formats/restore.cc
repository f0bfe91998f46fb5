#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "client/formats/file_reader.h"
#include "client/formats/file_sender.h"
#include "client/formats/io/file.h"
#include "client/formats/snapshot.h"
#include "client/formats/sources.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Below ClientOptions::replay_bytes, so that a task needs no temporary file.
constexpr uint64_t kRestoreTaskBytes = uint64_t{44} << 20;

FileTarget TargetOf(const Book& book) {
  return {book.ref().name, [&book](const std::string& name) { return book.FindLayout(name); }};
}

absl::Status FillRestored(const FileReader& file, const Book& book, const Watcher& watcher) {
  BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> ledger, file.ReadLedger(watcher));
  Task task = book.NewRestoreTask(/*last=*/false);
  uint64_t task_bytes = 0;
  const AfterBatch commit_if_full = [&](uint64_t bytes) {
    task_bytes += bytes;
    if (task_bytes < kRestoreTaskBytes) return absl::OkStatus();
    task_bytes = 0;
    return std::exchange(task, book.NewRestoreTask(/*last=*/false)).Commit().status();
  };
  BF_RETURN_IF_ERROR(SendFile(file, ledger, TargetOf(book), task, commit_if_full, watcher));
  BF_RETURN_IF_ERROR(task.Commit().status());
  return book.NewRestoreTask(/*last=*/true).Commit().status();
}

absl::Status AddAsOneTask(const FileReader& file, std::span<const LedgerEntry> ledger,
                          std::optional<std::set<std::string>> histograms, const Book& book,
                          const Watcher& watcher) {
  FileTarget target = TargetOf(book);
  target.histograms = std::move(histograms);
  Task task = book.NewTask();
  const AfterBatch go_on = [](uint64_t /*bytes*/) { return absl::OkStatus(); };
  BF_RETURN_IF_ERROR(SendFile(file, ledger, target, task, go_on, watcher));
  return Annotate(task.Commit().status(), file.path());
}

// A file whose ledger overlaps the book's is a duplicate, adds what an edit has left to fill, or is
// refused. Returns nullopt if the ledgers do not overlap.
absl::StatusOr<std::optional<Outcome>> AddOverlapping(const FileReader& file,
                                                      std::span<const LedgerEntry> ledger,
                                                      const Book& book, const Watcher& watcher) {
  const std::string& path = file.path();
  BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> counted, book.ListEntries());
  CountedWork work;
  work.Add(counted);
  work.AddLiveBook(book.ref());
  if (work.Contains(ledger)) return Outcome::kDuplicate;
  BF_RETURN_IF_ERROR(work.CheckSameContents(path, ledger));
  const absl::Status status = work.CheckAllNew(ledger);
  if (status.ok()) return std::nullopt;
  if (const auto rest = work.FindRemainder(ledger); rest && !rest->entries.empty()) {
    BF_RETURN_IF_ERROR(AddAsOneTask(file, rest->entries, rest->histograms, book, watcher));
    return rest->histograms.empty() ? Outcome::kDuplicate : Outcome::kCounted;
  }
  return Invalid(path, ": book '", book.ref().name, "' holds a part of it: ", status.message(),
                 "; add only files of other work, or restore this one as a new book");
}

}  // namespace

absl::StatusOr<Book> RestoreBook(const Fleet& fleet, const std::string& name,
                                 const std::string& path, const Watcher& watcher) {
  BF_ASSIGN_OR_RETURN(const std::string folder, TemporaryFolder());
  BF_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path, folder, watcher));
  std::vector<Booking> bookings(file.contents().histograms.size());
  std::ranges::transform(file.contents().histograms, bookings.begin(), BookingOf);
  BF_ASSIGN_OR_RETURN(Book book, fleet.BeginRestore(name, bookings));
  const absl::Status status = FillRestored(file, book, watcher);
  if (status.ok()) return book;
  // A fleet that is away would take a second patience to fail the delete too.
  if (!absl::IsUnavailable(status) && fleet.DeleteBook(book.ref()).ok()) return status;
  return absl::Status(status.code(),
                      absl::StrCat(status.message(), "; delete the unfinished book '", name, "'"));
}

absl::StatusOr<Outcome> AddFileToBook(const Book& book, const std::string& path,
                                      const Watcher& watcher, const FileOptions& options) {
  BF_ASSIGN_OR_RETURN(const std::string folder, TemporaryFolder());
  BF_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path, folder, watcher));
  for (const StoredHistogram& histogram : file.contents().histograms) {
    if (book.FindLayout(histogram.name).ok()) continue;
    return Invalid(path, ": it has histogram '", histogram.name, "', which book '", book.ref().name,
                   "' lacks");
  }
  BF_ASSIGN_OR_RETURN(std::vector<LedgerEntry> ledger, file.ReadLedger(watcher));
  if (options.count_copies) {
    BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> counted, book.ListEntries());
    CountedWork work;
    work.Add(counted);
    work.RenameCopies(ledger);
  }
  // The commit refuses what the book's ledger has, but that ledger does not list the book itself.
  CountedWork itself;
  itself.AddLiveBook(book.ref());
  absl::Status status = itself.CheckAllNew(ledger);
  if (status.ok()) status = AddAsOneTask(file, ledger, std::nullopt, book, watcher);
  if (status.ok()) return Outcome::kCounted;
  if (!absl::IsInvalidArgument(status) && !absl::IsAlreadyExists(status)) return status;
  BF_ASSIGN_OR_RETURN(const std::optional<Outcome> outcome,
                      AddOverlapping(file, ledger, book, watcher));
  if (outcome) return *outcome;
  return status;
}

}  // namespace binfleet
