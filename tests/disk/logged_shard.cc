#include "tests/disk/logged_shard.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "rpc/channel.h"
#include "server/coordinator/log/segment_writer.h"
#include "server/coordinator/log/sql_log.h"
#include "server/storage/frame.h"
#include "server/storage/sqlite_database.h"
#include "server/store/folder_store.h"
#include "server/worker/book_shard.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr ShardKey kShard = {1000, 7};
constexpr uint64_t kTileWords = 512;
constexpr uint64_t kShardTiles = 8;
constexpr int kLastStepOfFormat1 = 5;  // Later ones list their keys as format 2 does.
constexpr int kReopeningStep = 5;      // Histogram 0 is closed, and 1 takes the later fills.

absl::Status Expect(bool right, const char* what) {
  return right ? absl::OkStatus() : absl::InternalError(absl::StrCat("wrong answer: ", what));
}

// A book with this name comes and goes, so that SQLite frees pages and uses them again.
std::string LongName() { return std::string(3000, 'n'); }
bool HasBook(int step) { return step == 1 || step == 2 || step >= 6; }

// These steps begin with a checkpoint of those before them.
bool Saves(int step) { return step == 2 || step == 4 || step == 6 || step == 8; }
bool HasSegment(int step) { return step % 3 == 0; }

uint32_t HistogramOf(int step) { return step < kReopeningStep ? 0 : 1; }
uint64_t CellOf(int step) { return step % 3 * kTileWords + step; }

std::vector<uint64_t> AllTiles() {
  std::vector<uint64_t> tiles;
  while (tiles.size() < kShardTiles) tiles.push_back(tiles.size());
  return tiles;
}

// Each step adds its number to a cell of its own. `padding` is a number of rows that add nothing.
std::vector<Packet> ChangesOf(int step, size_t padding = 0) {
  std::vector<Packet> changes;
  worker_pb::Change change;
  if (step == kReopeningStep) {
    change.mutable_close();
    changes.push_back(Pack(change));
  }
  change.set_histogram(HistogramOf(step));
  if (step == 1 || step == kReopeningStep) {
    const Spec spec = {{Axis::IntCategory("run", {}, /*growth=*/true)}, Storage::kInt64};
    *change.mutable_open() = ToProto(spec);
    changes.push_back(Pack(change));
    *change.mutable_reserve() = ToProto(AllTiles());
    changes.push_back(Pack(change));
  }
  const std::vector<Run> runs(1 + padding, {CellOf(step), 1});
  std::vector<Word> words(runs.size());
  words[0] = step;
  AppendBytes(std::span(runs), *change.mutable_sums()->mutable_runs());
  AppendBytes(std::span(words), *change.mutable_sums()->mutable_words());
  changes.push_back(Pack(change));
  return changes;
}

// It lacks only the extents.
stored_pb::Entry EntryOf(int step, LogPosition previous, BookNumber passing_book) {
  stored_pb::Entry entry;
  if (HasBook(step) && !HasBook(step - 1)) {
    entry.mutable_booked()->mutable_description()->mutable_ref()->set_name(LongName());
  }
  if (!HasBook(step) && HasBook(step - 1)) entry.set_removed(passing_book);
  stored_pb::Commit& commit = *entry.mutable_commit();
  commit.set_book(kShard.book);
  v1::TaskKey& key = step <= kLastStepOfFormat1
                         ? *commit.add_keys()
                         : *commit.mutable_ledger()->add_entries()->mutable_key();
  key.set_name(absl::StrCat(step));
  stored_pb::Commit::Delivery& delivery = *commit.add_deliveries();
  delivery.set_shard(kShard.id);
  *delivery.mutable_previous() = previous.ToProto();
  delivery.set_changes(ChangesOf(step).size());
  return entry;
}

LogPosition LastOf(const stored_pb::Entry& entry) {
  return {entry.position(), entry.commit().deliveries(0).changes() - 1};
}

// Each look at it finds a fold due.
class HastyClock final : public Clock {
 public:
  MonotonicTime Now() const override { return now_ += absl::Minutes(1); }

 private:
  mutable MonotonicTime now_;
};

class ScriptedShard final : public LoggedShard {
 public:
  explicit ScriptedShard(MemoryDisks& disks)
      : directory_(disks.directory(0)), store_(NewFolderStore(disks.NewDirectory(1))) {
    spdlog::set_level(spdlog::level::off);
  }

  absl::StatusOr<int> Open() override {
    BF_ASSIGN_OR_RETURN(log_, SqlLog::Open(directory_, *store_, {1 << 30, &clock_}));
    std::vector<std::string> keys;
    BF_RETURN_IF_ERROR(log_->ReadCommits(kShard.book, [&](const stored_pb::Commit& commit) {
      for (const v1::TaskKey& key : commit.keys()) keys.push_back(key.name());
      for (const auto& entry : commit.ledger().entries()) keys.push_back(entry.key().name());
      return absl::OkStatus();
    }));
    for (const std::string& key : keys) {
      BF_RETURN_IF_ERROR(Expect(key == absl::StrCat(++appended_), "a key"));
    }
    const FleetRecord& fleet = log_->recovered();
    BF_RETURN_IF_ERROR(Expect(fleet.books.size() == (HasBook(appended_) ? 1U : 0U), "the books"));
    for (const FleetRecord::Book& book : fleet.books) {
      BF_RETURN_IF_ERROR(Expect(book.description.ref().name() == LongName(), "a book's name"));
      passing_book_ = book.number;
    }
    BF_RETURN_IF_ERROR(Expect(fleet.shards.size() == (appended_ > 0 ? 1U : 0U), "the shards"));
    if (appended_ == 0) return 0;
    BF_RETURN_IF_ERROR(Rebuild(fleet.shards[0]));
    BF_RETURN_IF_ERROR(CheckCells());
    return appended_;
  }

  absl::Status Take(int step) override {
    if (std::exchange(attempted_, step) == step) Maintain();  // The disk may have room again.
    if (Saves(step) && appended_ < step && saved_ != last_) BF_RETURN_IF_ERROR(Save());
    if (appended_ < step) BF_RETURN_IF_ERROR(Append(step));
    BF_RETURN_IF_ERROR(log_->Sync().status());
    BF_RETURN_IF_ERROR(Replay());
    // The second deletes what the first has released, with no new row to fold.
    for (int i = 0; step % 2 == 0 && i < 2; ++i) Maintain();
    return absl::OkStatus();
  }

  bool failed() const override { return !log_->health().ok(); }

 private:
  void Maintain() {
    log_->Maintain();
    log_->CollectGarbage();
  }

  absl::Status Rebuild(const FleetRecord::Shard& recovered) {
    last_ = recovered.last;
    saved_ = recovered.saved;
    worker_pb::LoadRequest request;
    for (const worker_pb::Checkpoint& checkpoint : recovered.checkpoints) {
      parent_ = (*request.add_checkpoints() = checkpoint).name();
    }
    BF_RETURN_IF_ERROR(shard_.Load(request, *store_, absl::OkStatus));
    return Replay();
  }

  absl::Status Replay() {
    BF_ASSIGN_OR_RETURN(const std::vector<LoggedChange> changes,
                        log_->ReadChanges(kShard, shard_.applied(), log_->synced(), UINT64_MAX));
    for (const LoggedChange& logged : changes) {
      worker_pb::Change change;
      BF_RETURN_IF_ERROR(Expect(change.ParseFromString(*logged.bytes), "a change"));
      change.set_position(logged.position.position);
      change.set_part(logged.position.part);
      BF_RETURN_IF_ERROR(shard_.Apply(change));
    }
    return Expect(shard_.applied() == last_, "the end of the changes");
  }

  absl::Status CheckCells() {
    std::vector<Word> expected(kShardTiles * kTileWords);
    for (int step = 1; step <= appended_; ++step) {
      if (HistogramOf(step) == HistogramOf(appended_)) expected[CellOf(step)] += step;
    }
    const auto read = [&](uint32_t histogram) { return shard_.Read(histogram, 0, SIZE_MAX / 2); };
    BF_RETURN_IF_ERROR(
        Expect(absl::IsNotFound(read(1 - HistogramOf(appended_)).status()), "the histograms"));
    BF_ASSIGN_OR_RETURN(const StoredCells cells, read(HistogramOf(appended_)));
    return Expect(cells.tile_words == expected, "the cells");
  }

  absl::Status Save() {
    const ObjectPin name = log_->objects().NewName();
    worker_pb::SaveRequest request;
    request.set_name(*name);
    request.set_parent(parent_);
    stored_pb::Entry entry;
    stored_pb::Checkpoint& checkpoint = *entry.mutable_checkpoint();
    checkpoint.set_book(kShard.book);
    checkpoint.set_shard(kShard.id);
    *checkpoint.mutable_place() = last_.ToProto();
    const auto began = [] {};
    BF_ASSIGN_OR_RETURN(*checkpoint.mutable_objects(),
                        shard_.Save(request, *store_, began, absl::OkStatus));
    BF_RETURN_IF_ERROR(log_->Append(entry, {.objects = name}).status());
    parent_ = *name;
    saved_ = last_;
    return absl::OkStatus();
  }

  absl::Status Append(int step) {
    stored_pb::Entry entry = EntryOf(step, last_, passing_book_);
    Extents& extents = *entry.mutable_commit()->mutable_deliveries(0)->mutable_extents();
    EntryData data;
    if (HasSegment(step)) {
      data.objects = log_->objects().NewName();
      SegmentWriter segment(*store_, *data.objects);
      for (const Packet& change : ChangesOf(step)) BF_RETURN_IF_ERROR(segment.Add(change, extents));
      BF_RETURN_IF_ERROR(segment.Flush());
      entry.mutable_commit()->set_segment(*data.objects);
    } else {
      for (const Packet& change : ChangesOf(step)) AppendInline(*change, data, extents);
    }
    BF_RETURN_IF_ERROR(log_->Append(entry, std::move(data)).status());
    last_ = LastOf(entry);
    if (entry.has_booked()) passing_book_ = entry.position();
    appended_ = step;
    return absl::OkStatus();
  }

  Directory& directory_;
  const std::unique_ptr<ObjectStore> store_;
  HastyClock clock_;
  std::unique_ptr<SqlLog> log_;
  const std::unique_ptr<Backend> backend_ =
      cpu::OpenBackend({.memory_bytes = 1 << 20, .threads = 1});
  BookShard shard_{kShard, *backend_};
  int appended_ = 0;
  int attempted_ = 0;
  LogPosition last_;
  LogPosition saved_;
  std::string parent_;
  BookNumber passing_book_ = 0;
};

}  // namespace

std::unique_ptr<LoggedShard> NewLoggedShard(MemoryDisks& disks) {
  return std::make_unique<ScriptedShard>(disks);
}

absl::StatusOr<Files> MakeFormat1Directory(int steps) {
  constexpr size_t kFolded = 3;
  constexpr int kLargeStep = 3;
  std::vector<stored_pb::Entry> entries(1);
  entries[0].set_position(1);
  entries[0].mutable_start()->set_incarnation(5);
  std::string first = FormatFrame("journal");
  std::string second = first;
  AppendFrame(entries[0], first);
  for (int step = 1; step <= steps; ++step) {
    const LogPosition previous = step == 1 ? LogPosition() : LastOf(entries.back());
    stored_pb::Entry& entry = entries.emplace_back(EntryOf(step, previous, /*passing_book=*/2));
    entry.set_position(entries.size());
    std::string frames;
    for (const Packet& change : ChangesOf(step, step == kLargeStep ? kMaxInlineBytes / 24 : 0)) {
      frames += FrameHeader(*change) + *change;
    }
    entry.mutable_commit()->mutable_deliveries(0)->set_bytes(frames.size());
    std::string& file = step <= kLargeStep ? first : second;
    AppendFrame(entry, file);
    file += frames;
  }

  MemoryDisks disks({DiskState()});
  {
    BF_ASSIGN_OR_RETURN(MetadataDb metadata, MetadataDb::Open(disks.directory(0)));
    BF_RETURN_IF_ERROR(metadata.Fold([&](MetadataDb::EntrySink fold) -> absl::Status {
      for (size_t i = 0; i < kFolded; ++i) BF_RETURN_IF_ERROR(fold(entries[i]));
      return absl::OkStatus();
    }));
  }
  {
    BF_ASSIGN_OR_RETURN(const auto catalog, OpenSqlite(disks.directory(0), "catalog.sqlite"));
    BF_RETURN_IF_ERROR(catalog->Script("UPDATE cursor SET segment = 1"));
  }
  BF_ASSIGN_OR_RETURN(const auto mark, disks.directory(0).Open("synced", Directory::Mode::kCreate));
  WriteSyncedMark(*mark, entries.size());
  Files files = disks.Now().disks[0].Visible();
  files[absl::StrFormat("%016d.journal", 1)] = first;
  files[absl::StrFormat("%016d.journal", kLargeStep + 2)] = second;
  return files;
}

}  // namespace binfleet
