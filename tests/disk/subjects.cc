#include "tests/disk/subjects.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/status.h"
#include "kernels/device/device.h"
#include "proto/spec_codec.h"
#include "server/coordinator/log/durable_log.h"
#include "server/worker/checkpoint.h"

namespace binfleet {
namespace {

absl::Status Expect(bool right, const char* what) {
  return right ? absl::OkStatus() : absl::InternalError(absl::StrCat("wrong answer: ", what));
}

class LogSubject final : public Subject {
 public:
  absl::StatusOr<int> Open(Directory& directory) override {
    BF_ASSIGN_OR_RETURN(log_, DurableLog::Open(directory, {2400, absl::Hours(1)}));
    for (const FleetRecord::Book& book : log_->recovered().books) {
      BF_RETURN_IF_ERROR(Expect(book.description.ref().name() == LongName(), "a book's name"));
      passing_book_ = book.number;
    }
    std::string keys;
    BF_RETURN_IF_ERROR(log_->ReadCommits(kBook, [&](const stored_pb::Commit& commit) {
      for (const v1::LedgerEntry& entry : commit.ledger().entries()) {
        absl::StrAppend(&keys, entry.key().name(), " ");
        ++appended_;
      }
      return absl::OkStatus();
    }));
    BF_RETURN_IF_ERROR(Expect(keys == Count(1, appended_), "the ledger"));
    BF_RETURN_IF_ERROR(Expect(log_->recovered().books.size() == (HasBook(appended_) ? 1U : 0U),
                              "the number of books"));
    BF_ASSIGN_OR_RETURN(const std::string changes, ReplayUnsaved());
    const int first = std::max(1, appended_ / kSaveEvery * kSaveEvery);
    BF_RETURN_IF_ERROR(Expect(changes == Count(first, appended_), "the changes"));
    return appended_;
  }

  absl::Status Take(int step) override {
    if (appended_ < step) BF_RETURN_IF_ERROR(Append(step));
    if (step % 2 == 0) return log_->SyncAndApply().status();
    return log_->Sync().status();
  }

  bool failed() const override { return !log_->health().ok(); }

 private:
  static constexpr BookNumber kBook = 1000;
  static constexpr WorkerId kWorker = 7;
  static constexpr int kSaveEvery = 4;

  // A book with this name comes and goes, so that SQLite frees pages and uses them again.
  static std::string LongName() { return std::string(3000, 'n'); }
  static bool HasBook(int step) { return step == 1 || step == 2 || step >= 6; }

  static std::string Count(int first, int last) {
    std::string text;
    for (int step = first; step <= last; ++step) absl::StrAppend(&text, step, " ");
    return text;
  }

  absl::Status Append(int step) {
    stored_pb::Entry entry;
    if (HasBook(step) && !HasBook(step - 1)) {
      entry.mutable_booked()->mutable_description()->mutable_ref()->set_name(LongName());
    }
    if (!HasBook(step) && HasBook(step - 1)) entry.set_removed(passing_book_);
    if (step % kSaveEvery == 0) {
      entry.mutable_checkpoint()->set_worker(kWorker);
      entry.mutable_checkpoint()->set_book(kBook);
      *entry.mutable_checkpoint()->mutable_place() = last_.ToProto();
    }
    worker_pb::Change change;
    change.set_histogram(step);
    std::string frames;
    AppendFrame(change, frames);
    entry.mutable_commit()->set_book(kBook);
    entry.mutable_commit()->mutable_ledger()->add_entries()->mutable_key()->set_name(
        absl::StrCat(step));
    stored_pb::Commit::Delivery& delivery = *entry.mutable_commit()->add_deliveries();
    delivery.set_worker(kWorker);
    *delivery.mutable_previous() = last_.ToProto();
    delivery.set_changes(1);
    delivery.set_bytes(frames.size());
    BF_ASSIGN_OR_RETURN(last_.position,
                        log_->Append(entry, {std::make_shared<const std::string>(frames)}));
    if (entry.has_booked()) passing_book_ = last_.position;
    appended_ = step;
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> ReplayUnsaved() {
    BF_ASSIGN_OR_RETURN(const std::vector<Progress> all, log_->SyncAndApply());
    std::map<BookNumber, Gap> gaps;
    for (const Progress& progress : all) {
      last_ = progress.last;
      gaps[progress.book] = {progress.saved, {UINT64_MAX}, progress.since, last_.position};
    }
    std::string changes;
    absl::Status loss;
    const auto send = [&changes](const worker_pb::Change& change) {
      absl::StrAppend(&changes, change.histogram(), " ");
      return absl::OkStatus();
    };
    const auto lose = [&loss](BookNumber, const std::string& why) {
      loss = absl::DataLossError(why);
    };
    BF_RETURN_IF_ERROR(log_->Replay(kWorker, gaps, send, lose));
    BF_RETURN_IF_ERROR(loss);
    return changes;
  }

  std::unique_ptr<DurableLog> log_;
  int appended_ = 0;
  LogPosition last_;
  BookNumber passing_book_ = 0;
};

class CheckpointSubject final : public Subject {
 public:
  absl::StatusOr<int> Open(Directory& directory) override {
    BF_ASSIGN_OR_RETURN(const std::set<BookNumber> books, Checkpoint::List(directory));
    checkpoint_.emplace(directory, kBook);
    if (books.empty()) return 0;
    BF_ASSIGN_OR_RETURN(stores_, checkpoint_->Load(*backend_));
    applied_ = static_cast<int>(checkpoint_->position().position);
    Cells found;
    for (const auto& [index, store] : stores_) {
      for (const uint64_t tile : store.tiles().Sorted()) {
        std::vector<Word>& words = found[index][tile] = std::vector<Word>(kTileWords);
        BF_RETURN_IF_ERROR(Fetch(store, {&tile, 1}, words));
      }
    }
    Cells expected;
    for (int step = 1; step <= applied_; ++step) {
      if (Closes(step)) expected.erase(1);
      for (const Touch& touch : TouchesOf(step)) expected[touch.index][touch.tile] = touch.words;
    }
    BF_RETURN_IF_ERROR(Expect(found == expected, "the cells"));
    return applied_;
  }

  absl::Status Take(int step) override {
    if (std::exchange(applied_, step) < step) BF_RETURN_IF_ERROR(Apply(step));
    return checkpoint_->Save({static_cast<uint64_t>(step)}, stores_, Fetch);
  }

 private:
  using Cells = std::map<uint32_t, std::map<uint64_t, std::vector<Word>>>;

  struct Touch {
    uint32_t index;
    uint64_t tile;
    std::vector<Word> words;
  };

  static constexpr BookNumber kBook = 5;
  static constexpr size_t kTileWords = 512;

  static bool Closes(int step) { return step == 3; }

  static std::vector<Touch> TouchesOf(int step) {
    const auto touch = [step](uint32_t index, uint64_t tile) -> Touch {
      return {index, tile, std::vector<Word>(kTileWords, step % 4 == 0 ? 0 : step * 10 + tile)};
    };
    if (step == 1) return {touch(0, 0), touch(0, 1), touch(0, 3), touch(1, 0), touch(1, 2)};
    return {touch(0, step % 2), touch(1, step / 3 % 2 + 1)};
  }

  static absl::Status Fetch(const HistogramShard& store, std::span<const uint64_t> tiles,
                            std::span<Word> words) {
    BF_ASSIGN_OR_RETURN(const auto cells, store.cells().Gather(tiles));
    return cells->Read(0, words);
  }

  absl::Status Apply(int step) {
    if (Closes(step)) stores_.erase(1);
    for (const Touch& touch : TouchesOf(step)) {
      if (!stores_.contains(touch.index)) {
        const Spec spec = {{Axis::IntCategory("run", {}, /*growth=*/true)}, Storage::kInt64};
        BF_ASSIGN_OR_RETURN(HistogramShard store, HistogramShard::Open(ToProto(spec), *backend_));
        stores_.emplace(touch.index, std::move(store));
      }
      HistogramShard& store = stores_.at(touch.index);
      if (!store.tiles().Contains(touch.tile)) BF_RETURN_IF_ERROR(store.Reserve({&touch.tile, 1}));
      BF_RETURN_IF_ERROR(store.Set({&touch.tile, 1}, touch.words));
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<Backend> backend_ =
      OpenBackend({}, {.memory_bytes = 1 << 20, .threads = 1}).value();
  std::optional<Checkpoint> checkpoint_;
  HistogramShards stores_;
  int applied_ = 0;
};

}  // namespace

std::unique_ptr<Subject> NewLogSubject() { return std::make_unique<LogSubject>(); }
std::unique_ptr<Subject> NewCheckpointSubject() { return std::make_unique<CheckpointSubject>(); }

}  // namespace binfleet
