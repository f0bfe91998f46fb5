// The log, the catalog and the store, under every power cut, failing call and damaged byte in turn.
#include <algorithm>
#include <cerrno>
#include <functional>
#include <map>
#include <optional>

#include "server/storage/frame.h"
#include "server/storage/sqlite_database.h"
#include "server/storage/sqlite_vfs.h"
#include "tests/disk/logged_shard.h"
#include "tests/disk/memory_disks.h"
#include "tests/disk/rounds.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using absl::StatusCode;

constexpr int kSteps = 9;

// What a power cut at some moment must leave: these steps, and perhaps the next.
struct Promise {
  Moment moment;
  int steps;
};

// One process that runs the script.
class Life {
 public:
  // `steps` were acknowledged in earlier lives.
  explicit Life(std::vector<DiskState> disks, int steps = 0)
      : disks_(std::move(disks)), steps_(steps) {}

  MemoryDisks& disks() { return disks_; }
  int steps() const { return steps_; }
  bool failed() const { return shard_->failed(); }

  absl::Status Open() {
    shard_.reset();
    shard_ = NewLoggedShard(disks_);
    BF_ASSIGN_OR_RETURN(const int found, shard_->Open());
    if (found == steps_ || found == steps_ + 1) return Acknowledge(found);
    return absl::InternalError(absl::StrCat(found, " steps are left of ", steps_));
  }

  void Stop() { shard_.reset(); }

  absl::Status RunTo(int last) {
    while (steps_ < last) {
      BF_RETURN_IF_ERROR(shard_->Take(steps_ + 1));
      BF_RETURN_IF_ERROR(Acknowledge(steps_ + 1));
    }
    return absl::OkStatus();
  }

  absl::Status OpenAndRunTo(int last) {
    BF_RETURN_IF_ERROR(Open());
    return RunTo(last);
  }

  // For every sync so far, and for now.
  std::vector<Promise> promises() const {
    std::vector<Promise> promises;
    for (Moment& moment : disks_.moments()) {
      const size_t index = promises.size();
      promises.push_back({std::move(moment), index < steps_at_.size() ? steps_at_[index] : steps_});
    }
    promises.push_back({disks_.Now(), steps_});
    return promises;
  }

 private:
  absl::Status Acknowledge(int steps) {
    steps_at_.resize(disks_.syncs(), std::exchange(steps_, steps));
    return absl::OkStatus();
  }

  MemoryDisks disks_;
  std::unique_ptr<LoggedShard> shard_;
  int steps_;
  std::vector<int> steps_at_;  // By moment.
};

using Disks = std::vector<Files>;

Disks VisibleFiles(Life& life) {
  const Moment now = life.disks().Now();
  return {now.disks[0].Visible(), now.disks[1].Visible()};
}

std::vector<DiskState> Synced(const Disks& files) { return {files.begin(), files.end()}; }

// Whether the script begins with an import from format 1.
class FaultsTest : public testing::TestWithParam<bool> {
 protected:
  static constexpr int kFormat1Steps = 5;

  static int first_step() { return GetParam() ? kFormat1Steps : 0; }
  // The first steps that follow an import are enough.
  static int last_step() { return GetParam() ? kFormat1Steps + 2 : kSteps; }

  static std::vector<Promise> RunScript(const std::vector<DiskState>& disks) {
    Life life(disks, first_step());
    EXPECT_OK(life.OpenAndRunTo(last_step()));
    return life.promises();
  }

  absl::Status Survives(const Promise& promise, Fate fate) {
    Life life(promise.moment.AfterPowerCut(fate, ++seed_), promise.steps);
    return Annotate(life.Open(), "after a power cut with seed ", seed_, " at step ", promise.steps,
                    ", ", promise.moment.call);
  }

  // Runs the script with a disk that fails, mends it, and goes on.
  void RunThroughFault(size_t disk, int error, uint64_t after, uint64_t count, bool& reached) {
    SCOPED_TRACE(absl::StrCat("disk ", disk, ", errno ", error, " after ", after, " calls"));
    std::optional<Life> life(std::in_place, start_, first_step());
    life->disks().Fail(disk, error, after, count);
    absl::Status status = life->Open();
    const bool opened = status.ok();
    while (status.ok() && life->steps() < last_step()) {
      status = life->RunTo(life->steps() + 1);
      if (life->disks().failures() > 0) break;
    }
    reached = life->disks().failures() > 0;
    life->disks().Mend();
    if (!status.ok()) {
      EXPECT_THAT(std::string(status.message()), testing::ContainsRegex("cannot [a-z]+ disk[01]"));
    }
    size_t first = life->disks().syncs();
    if (!opened || life->failed()) {
      life.emplace(life->disks().Now().disks, int{life->steps()});
      first = 0;
      ASSERT_OK(life->Open());
    }
    ASSERT_OK(life->RunTo(life->steps() + 1));
    const std::vector<Promise> promises = life->promises();
    ASSERT_OK(Survives(promises.back(), Fate::kDropped));
    ASSERT_OK(Survives(promises[std::min(first, promises.size() - 1)], Fate::kDropped));
    for (uint32_t round = 0; round < Rounds(); ++round) {
      ASSERT_OK(Survives(promises[first + seed_ % (promises.size() - first)], Fate::kMixed));
    }
  }

  const std::vector<DiskState> start_ = {
      DiskState(GetParam() ? MakeFormat1Directory(kFormat1Steps).value() : Files()), DiskState()};
  uint32_t seed_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Of, FaultsTest, testing::Bool(),
                         [](const auto& info) { return info.param ? "import" : "log"; });

TEST_P(FaultsTest, APowerCutAtAnySyncKeepsWhatWasAcknowledged) {
  for (const Promise& promise : RunScript(start_)) {
    ASSERT_OK(Survives(promise, Fate::kDropped));
    ASSERT_OK(Survives(promise, Fate::kKept));
    for (uint32_t i = 0; i < 4 * Rounds(); ++i) ASSERT_OK(Survives(promise, Fate::kMixed));
  }
}

// After `kill -9`, recovery reads what the disk does not have yet.
TEST_P(FaultsTest, SoDoesOneDuringOrAfterTheRecoveryFromAKillOrAnotherCut) {
  uint32_t seed = 0;
  for (const Promise& first : RunScript(start_)) {
    for (const bool killed : {true, false}) {
      SCOPED_TRACE(absl::StrCat(killed ? "killed" : "cut", " at step ", first.steps, ", ",
                                first.moment.call));
      Life life(killed ? first.moment.disks : first.moment.AfterPowerCut(Fate::kMixed, ++seed),
                first.steps);
      ASSERT_OK(life.Open());
      ASSERT_OK(life.RunTo(life.steps() + 1));
      const std::vector<Promise> promises = life.promises();
      ASSERT_OK(Survives(promises.back(), Fate::kDropped));
      // It takes three rounds to reach every pair of moments.
      for (size_t i = seed % 3; i < promises.size() * Rounds(); i += 3) {
        ASSERT_OK(Survives(promises[i / Rounds()], Fate::kMixed));
      }
    }
  }
}

TEST_P(FaultsTest, AnyCallMayFailAndNothingIsLost) {
  for (const size_t disk : {0, 1}) {
    bool reached = true;
    uint64_t after = 0;
    for (; reached && !HasFailure(); ++after) {
      RunThroughFault(disk, ENOSPC, after, UINT64_MAX, reached);
      RunThroughFault(disk, EIO, after, 1, reached);
    }
    EXPECT_GT(after, disk == 0 ? 5 * kSteps : kSteps);
  }
}

// Once a sync has failed, the next process sees a row that the disk may never get.
TEST(FailedSyncTest, APowerCutDuringTheNextStartKeepsTheLogWhole) {
  uint32_t seed = 0;
  for (uint64_t after = 0;; ++after) {
    Life failing(std::vector<DiskState>(2));
    ASSERT_OK(failing.OpenAndRunTo(5));
    const size_t syncs = failing.disks().syncs();
    failing.disks().Fail(0, EIO, after, 1);
    ASSERT_FALSE(failing.RunTo(6).ok());
    if (failing.disks().syncs() == syncs ||
        failing.disks().moments().back().call != "sync disk0/log.sqlite-wal") {
      continue;
    }
    Life next(failing.disks().Now().disks, 5);
    ASSERT_OK(next.Open());
    for (const Promise& promise : next.promises()) {
      for (uint32_t i = 0; i < 10 * Rounds(); ++i) {
        ASSERT_OK(Life(promise.moment.AfterPowerCut(Fate::kMixed, ++seed), promise.steps).Open());
      }
    }
    return;
  }
}

TEST(ImportTest, RemovesTheJournalOnlyIfItIsWhole) {
  const Files whole = MakeFormat1Directory(5).value();
  const auto is_journal = [](const auto& file) { return file.first.ends_with(".journal"); };
  Life life({DiskState(whole), DiskState()}, 5);
  ASSERT_OK(life.Open());
  EXPECT_TRUE(std::ranges::none_of(VisibleFiles(life)[0], is_journal));

  const std::string last = std::find_if(whole.rbegin(), whole.rend(), is_journal)->first;
  Files files = whole;
  files[last].pop_back();
  Life damaged({DiskState(files), DiskState()}, 5);
  EXPECT_THAT(damaged.Open(), FailsWith(StatusCode::kDataLoss, "disk0/" + last));
  EXPECT_EQ(std::ranges::count_if(VisibleFiles(damaged)[0], is_journal), 2);
}

class DamageTest : public testing::Test {
 protected:
  // What `kill -9` leaves after the script, and what an orderly stop does.
  void SetUp() override {
    Life life(std::vector<DiskState>(2));
    ASSERT_OK(life.OpenAndRunTo(kSteps));
    killed_ = VisibleFiles(life);
    life.Stop();
    stopped_ = VisibleFiles(life);
  }

  static std::string PathOf(size_t disk, const std::string& name) {
    return absl::StrCat("disk", disk, "/", name == "log.sqlite-wal" ? "log.sqlite" : name);
  }

  // Returns whether the damage was reported.
  static bool ExpectRightOrNamed(const Disks& files, size_t disk, const std::string& name) {
    const absl::Status status = Life(Synced(files), kSteps).Open();
    if (status.ok()) return false;
    const bool is_marker = name.ends_with("-fleet");
    EXPECT_THAT(status,
                FailsWith(is_marker ? StatusCode::kFailedPrecondition : StatusCode::kDataLoss,
                          PathOf(disk, name)));
    return true;
  }

  // Damages each file, at each byte or at as many as there is time for.
  void DamageEach(size_t samples, const std::function<void(std::string&, size_t)>& damage) const {
    std::map<std::string, int> reported;
    for (const auto& [whole, disk] : {std::pair(&killed_, 0), {&stopped_, 0}, {&stopped_, 1}}) {
      for (const auto& [name, bytes] : (*whole)[disk]) {
        const size_t stride = bytes.size() / (samples * Rounds()) | 1;
        for (size_t offset = 0; offset < bytes.size() && !HasFailure(); offset += stride) {
          SCOPED_TRACE(absl::StrCat(name, " at byte ", offset));
          Disks files = *whole;
          damage(files[disk][name], offset);
          reported[name] += ExpectRightOrNamed(files, disk, name) ? 1 : 0;
        }
      }
    }
    for (const auto& [name, count] : reported) EXPECT_EQ(count > 0, name != "synced") << name;
  }

  Disks killed_;
  Disks stopped_;
};

TEST_F(DamageTest, AFlippedBitIsHarmlessOrNamed) {
  DamageEach(100, [](std::string& bytes, size_t offset) {
    bytes[offset] = static_cast<char>(bytes[offset] ^ 1 << offset % 7);
  });
}

TEST_F(DamageTest, AFileThatIsCutShortIsHarmlessOrNamed) {
  DamageEach(20, [](std::string& bytes, size_t offset) { bytes.resize(offset); });
  // SQLite takes a short read for zeros.
  Disks files = killed_;
  std::string& catalog = files[0]["catalog.sqlite"];
  catalog.resize(SqliteVfs::kPageBytes + 50);
  EXPECT_TRUE(ExpectRightOrNamed(files, 0, "catalog.sqlite"));
}

TEST_F(DamageTest, AMissingFileIsHarmlessOrNamed) {
  ASSERT_EQ(killed_[1].size(), 4);  // The marker, a whole checkpoint, a delta and a segment.
  for (const size_t disk : {0, 1}) {
    for (const auto& [name, bytes] : killed_[disk]) {
      Disks files = killed_;
      files[disk].erase(name);
      const bool is_needed = disk == 1 || (!bytes.empty() && name != "synced");
      EXPECT_EQ(ExpectRightOrNamed(files, disk, name), is_needed) << name;
    }
  }
}

TEST_F(DamageTest, AFileOfALaterVersionIsRefusedAndLeftAlone) {
  stopped_[0].erase("spare");
  for (const std::string name : {"catalog.sqlite", "log.sqlite", "synced"}) {
    MemoryDisks disks(Synced(stopped_));
    Directory& directory = disks.directory(0);
    if (name == "catalog.sqlite") {
      ASSERT_OK(OpenSqlite(directory, name).value()->Script("PRAGMA user_version = 3"));
    } else if (name == "log.sqlite") {
      const auto log = OpenSqlite(directory, name, SqliteJournal::kWriteAhead);
      ASSERT_OK(log.value()->Script("UPDATE fleet SET format = 2"));
    } else {
      const std::string text = "binfleet synced 2";
      const auto file = directory.Open(name, Directory::Mode::kExisting).value();
      ASSERT_OK(file->Write(0, FrameHeader(text) + text));
    }
    Life life(disks.Now().disks, kSteps);
    const Disks before = VisibleFiles(life);
    const absl::Status status = life.Open();
    EXPECT_THAT(status, FailsWith(StatusCode::kFailedPrecondition, "disk0/" + name));
    EXPECT_THAT(status, FailsWith(StatusCode::kFailedPrecondition, "newer release"));
    EXPECT_TRUE(VisibleFiles(life) == before) << name;
  }
}

// SQLite's own checksum looks at one byte in 200, and it would copy the others into the catalog.
TEST(RollbackTest, AFlippedBitInAPageOfSqlitesJournalIsNamed) {
  Life life(std::vector<DiskState>(2));
  ASSERT_OK(life.OpenAndRunTo(2));
  Files files;
  for (const Moment& moment : life.disks().moments()) {
    if (moment.call == "sync disk0/catalog.sqlite") files = moment.disks[0].Visible();
  }
  files["catalog.sqlite-journal"].at(2 * SqliteVfs::kPageBytes - 20) ^= 1;
  EXPECT_THAT(Life({DiskState(files), life.disks().Now().disks[1]}, 2).Open(),
              FailsWith(StatusCode::kDataLoss, "disk0/catalog.sqlite-journal"));
}

}  // namespace
}  // namespace binfleet
