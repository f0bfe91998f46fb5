#include "client/offline/offline_book.h"

#include <unistd.h>

#include <filesystem>
#include <random>
#include <type_traits>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "client/formats/file_writer.h"
#include "client/offline/book_file.h"
#include "client/offline/memory_book.h"
#include "client/program_fingerprint.h"
#include "core/clock.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"

namespace binfleet {
namespace {

BookRef NewRef(const std::filesystem::path& path) {
  std::random_device random;
  const uint64_t id = uint64_t{random()} << 32 | random();
  const std::string name = path.stem();
  return {CheckText("a name", name).ok() ? name : "offline", id | 1, 1, 1};
}

Attempt AttemptOf(const TaskKey& key, TaskOptions options) {
  if (options.fingerprint == 0) options.fingerprint = ProgramFingerprint();
  return {key, std::move(options)};
}

}  // namespace

// The book and its file, behind one lock.
class OfflineBook::State {
 public:
  State(std::string path, const OfflineOptions& options)
      : path_(std::move(path)), options_(options), book_(NewRef(path_), *backend_) {}

  Backend& backend() const { return *backend_; }

  absl::Status Start(const std::vector<Booking>& histograms, const Watcher& watcher) {
    const absl::MutexLock lock(&mutex_);
    // A path that cannot be written must fail now, and not after the work.
    BF_ASSIGN_OR_RETURN(const std::unique_ptr<FileWriter> trial, FileWriter::Create(path_));
    BF_RETURN_IF_ERROR(book_.Add(histograms, /*booker=*/0));
    const std::optional<FileStamp> stamp = FileStamp::Of(path_);
    if (options_.force || !stamp || stamp->size == 0) return absl::OkStatus();
    held_ = stamp;
    resumed_ = true;
    absl::Status status = ResumeFromFile(path_, trial->scratch_folder(), book_, watcher);
    if (!absl::IsInvalidArgument(status) && !absl::IsDataLoss(status)) return status;
    return absl::AlreadyExistsError(
        absl::StrCat(path_, " exists, and cannot be resumed: ", status.message(),
                     "; choose another name, or set force to start afresh"));
  }

  // It does not wait for a commit or a save.
  std::shared_ptr<const BookDescription> description() const ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return book_.description();
  }

  template <typename Read>
  std::invoke_result_t<Read, const MemoryBook&> With(const Read& read) const {
    BF_RETURN_IF_ERROR(CheckProcess());
    const absl::MutexLock lock(&mutex_);
    return read(book_);
  }

  absl::Status Add(const std::vector<Booking>& histograms, uint64_t booker) {
    BF_RETURN_IF_ERROR(CheckProcess());
    const absl::MutexLock lock(&mutex_);
    BF_RETURN_IF_ERROR(CheckOpen());
    return book_.Add(histograms, booker);
  }

  absl::StatusOr<Outcome> Commit(std::optional<Attempt> attempt, uint64_t revision,
                                 const FillsByHistogram& fills) {
    BF_RETURN_IF_ERROR(CheckProcess());
    const absl::MutexLock lock(&mutex_);
    BF_RETURN_IF_ERROR(CheckOpen());
    absl::StatusOr<Outcome> outcome = book_.Commit(std::move(attempt), revision, fills);
    if (resumed_ && absl::IsAlreadyExists(outcome.status())) {
      return absl::AlreadyExistsError(absl::StrCat(outcome.status().message(),
                                                   ". This book was resumed from ", path_,
                                                   "; set force to start afresh"));
    }
    if (!outcome.ok() || *outcome == Outcome::kDuplicate) return outcome;
    unsaved_ = true;
    // A file with unkeyed fills could not be resumed. The task has counted whatever happens here,
    // and Close reports an error that lasts.
    if (book_.all_keyed() && MonotonicNow() - saved_at_ >= options_.save_every) {
      Write(path_, /*finished=*/false, {}).IgnoreError();
    }
    return outcome;
  }

  absl::Status Save(const Watcher& watcher) {
    BF_RETURN_IF_ERROR(CheckProcess());
    const absl::MutexLock lock(&mutex_);
    return unsaved_ ? Write(path_, /*finished=*/false, watcher) : absl::OkStatus();
  }

  absl::Status Close(bool finished, const Watcher& watcher) {
    BF_RETURN_IF_ERROR(CheckProcess());
    const absl::MutexLock lock(&mutex_);
    if (closed_) return absl::OkStatus();
    absl::Status status = finished || unsaved_ ? Write(path_, finished, watcher) : absl::OkStatus();
    if (absl::IsAlreadyExists(status)) {
      std::filesystem::path beside = path_;
      beside.replace_extension(
          absl::StrFormat("%016x%s", book_.description()->ref.id, beside.extension().string()));
      BF_RETURN_IF_ERROR(Write(beside, finished, watcher));
      status = absl::AlreadyExistsError(absl::StrCat(
          path_, " has been written meanwhile, and holds other work; this job's is in ",
          beside.string()));
    } else {
      BF_RETURN_IF_ERROR(status);
    }
    closed_ = true;
    return status;
  }

 private:
  absl::Status CheckProcess() const {
    if (getpid() == process_) return absl::OkStatus();
    return absl::FailedPreconditionError(
        "an offline book lives in one process, and a forked child's fills would be lost; give each "
        "process a file of its own, and merge those");
  }

  absl::Status CheckOpen() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!closed_) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat("the offline book ", path_, " is closed"));
  }

  absl::Status Write(const std::string& path, bool finished, const Watcher& watcher)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto stamp = WriteBookFile(book_, path, {options_.force, !finished, held_}, watcher);
    saved_at_ = MonotonicNow();
    BF_ASSIGN_OR_RETURN(held_, stamp);
    unsaved_ = false;
    return absl::OkStatus();
  }

  const std::string path_;
  const OfflineOptions options_;
  const pid_t process_ = getpid();
  // One thread, since a batch job is given one core.
  const std::unique_ptr<Backend> backend_ = cpu::OpenBackend({.threads = 1});

  mutable absl::Mutex mutex_;
  MemoryBook book_ ABSL_GUARDED_BY(mutex_);
  std::optional<FileStamp> held_ ABSL_GUARDED_BY(mutex_);
  MonotonicTime saved_at_ ABSL_GUARDED_BY(mutex_) = MonotonicNow();
  bool resumed_ ABSL_GUARDED_BY(mutex_) = false;
  bool unsaved_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::StatusOr<OfflineBook> OfflineBook::Open(const std::string& path,
                                              const std::vector<Booking>& histograms,
                                              const OfflineOptions& options,
                                              const Watcher& watcher) {
  std::error_code error;
  const std::string absolute = std::filesystem::absolute(path, error);  // A job may change folder.
  if (error) return absl::ErrnoToStatus(error.value(), path);
  auto state = std::make_shared<State>(absolute, options);
  BF_RETURN_IF_ERROR(state->Start(histograms, watcher));
  return OfflineBook(std::move(state));
}

absl::Status OfflineBook::Save(const Watcher& watcher) const { return state_->Save(watcher); }

absl::Status OfflineBook::Close(bool finished, const Watcher& watcher) const {
  return state_->Close(finished, watcher);
}

absl::Status OfflineBook::Snapshot(const std::string& path, const Watcher& watcher,
                                   const FileOptions& options) const {
  return state_->With([&](const MemoryBook& book) {
    return WriteBookFile(book, path, {.force = options.force}, watcher).status();
  });
}

BookRef OfflineBook::ref() const { return state_->description()->ref; }

std::vector<Booking> OfflineBook::histograms() const { return state_->description()->histograms; }

absl::StatusOr<std::shared_ptr<const Layout>> OfflineBook::FindLayout(
    const std::string& histogram) const {
  return state_->description()->FindLayout(histogram);
}

absl::StatusOr<BookSummary> OfflineBook::Summarize() const {
  return state_->With(
      [](const MemoryBook& book) -> absl::StatusOr<BookSummary> { return book.Summarize(); });
}

absl::StatusOr<OfflineBook> OfflineBook::Add(const std::vector<Booking>& histograms,
                                             uint64_t booker) const {
  BF_RETURN_IF_ERROR(state_->Add(histograms, booker));
  return *this;
}

Task OfflineBook::NewTask(const std::optional<TaskKey>& key, const TaskOptions& options) const {
  const std::shared_ptr<const BookDescription> description = state_->description();
  std::optional<Attempt> attempt;
  if (key) attempt = AttemptOf(*key, options);
  auto commit = [state = state_, attempt, revision = description->ref.revision](
                    const FillsByHistogram& fills, TaskNumbers numbers) mutable {
    if (attempt) attempt->numbers = std::move(numbers);
    return state->Commit(std::move(attempt), revision, fills);
  };
  return NewMemoryTask(description, key, state_->backend(), std::move(commit));
}

absl::StatusOr<bool> OfflineBook::IsCounted(const TaskKey& key, const TaskOptions& options,
                                            std::span<const std::string> histograms) const {
  return state_->With(
      [&](const MemoryBook& book) { return book.IsCounted(AttemptOf(key, options), histograms); });
}

absl::StatusOr<std::vector<TaskKey>> OfflineBook::ListTasks(bool complete_only) const {
  return state_->With([&](const MemoryBook& book) -> absl::StatusOr<std::vector<TaskKey>> {
    return book.ListTasks(complete_only);
  });
}

absl::StatusOr<std::vector<LedgerEntry>> OfflineBook::ListEntries() const {
  return state_->With([](const MemoryBook& book) -> absl::StatusOr<std::vector<LedgerEntry>> {
    return book.ListEntries();
  });
}

absl::StatusOr<Histogram> OfflineBook::ReadSum(const Terms& terms) const {
  return state_->With([&](const MemoryBook& book) { return book.ReadSum(terms); });
}

absl::Status OfflineBook::StreamSum(const Terms& terms, ReadSink& sink) const {
  return state_->With([&](const MemoryBook& book) { return book.StreamSum(terms, sink); });
}

absl::StatusOr<Spec> OfflineBook::ReadSpec(const Terms& terms) const {
  return state_->With([&](const MemoryBook& book) { return book.ReadSpec(terms); });
}

absl::StatusOr<std::vector<std::pair<std::string, Histogram>>> OfflineBook::ReadAll() const {
  return state_->With([](const MemoryBook& book) { return book.ReadAll(); });
}

absl::StatusOr<double> OfflineBook::PoissonNll(const Terms& observed, const Terms& expected,
                                               bool flow) const {
  return state_->With(
      [&](const MemoryBook& book) { return book.PoissonNll(observed, expected, flow); });
}

}  // namespace binfleet
