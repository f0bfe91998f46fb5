// The log and the checkpoints, under every power cut, failing call and damaged byte in turn.
#include <algorithm>
#include <cerrno>
#include <functional>
#include <optional>

#include "server/storage/database.h"
#include "server/storage/frame.h"
#include "tests/disk/memory_disks.h"
#include "tests/disk/rounds.h"
#include "tests/disk/subjects.h"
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

// One process that runs a subject.
class Life {
 public:
  using Maker = std::unique_ptr<Subject> (*)();

  // `steps` were acknowledged in earlier lives.
  Life(Maker make, std::vector<DiskState> disk, int steps = 0)
      : make_(make), disks_(std::move(disk)), steps_(steps) {}

  MemoryDisks& disks() { return disks_; }
  int steps() const { return steps_; }
  bool failed() const { return subject_->failed(); }

  absl::Status Open() {
    subject_ = make_();
    BF_ASSIGN_OR_RETURN(const int found, subject_->Open(disks_.directory(0)));
    if (found == steps_ || found == steps_ + 1) return Acknowledge(found);
    return absl::InternalError(absl::StrCat(found, " steps are left of ", steps_));
  }

  absl::Status RunTo(int last) {
    while (steps_ < last) {
      BF_RETURN_IF_ERROR(subject_->Take(steps_ + 1));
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

  const Maker make_;
  MemoryDisks disks_;
  std::unique_ptr<Subject> subject_;
  int steps_;
  std::vector<int> steps_at_;  // By moment.
};

class FilesTest : public testing::TestWithParam<Life::Maker> {
 protected:
  static std::vector<Promise> RunScript() {
    Life life(GetParam(), {DiskState()});
    EXPECT_OK(life.OpenAndRunTo(kSteps));
    return life.promises();
  }

  // What `kill -9` leaves after the script.
  static Files FinalFiles() { return RunScript().back().moment.disks[0].Visible(); }

  absl::Status Survives(const Promise& promise, Fate fate) {
    Life life(GetParam(), promise.moment.AfterPowerCut(fate, ++seed_), promise.steps);
    return Annotate(life.Open(), "after a power cut with seed ", seed_, " at step ", promise.steps,
                    ", ", promise.moment.call);
  }

  // Runs the script with a disk that fails, mends it, and goes on.
  void RunThroughFault(int error, uint64_t after, uint64_t count, bool& reached) {
    SCOPED_TRACE(absl::StrCat("errno ", error, " for ", count, " calls after ", after));
    std::optional<Life> life(std::in_place, GetParam(), std::vector{DiskState()});
    life->disks().Fail(0, error, after, count);
    absl::Status status = life->Open();
    const bool opened = status.ok();
    if (opened) status = life->RunTo(kSteps);
    reached = life->disks().failures() > 0;
    life->disks().Mend();
    if (status.ok()) return;  // Nothing depends on that call.
    EXPECT_THAT(std::string(status.message()), testing::ContainsRegex("cannot [a-z]+ disk0"));
    size_t first = life->disks().syncs();
    if (!opened || life->failed()) {
      life.emplace(GetParam(), life->disks().Now().disks, int{life->steps()});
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

  // Returns whether the damage was reported.
  static bool ExpectRightOrNamed(const Files& files, const std::string& name) {
    const absl::Status status = Life(GetParam(), {DiskState(files)}, kSteps).Open();
    if (status.ok()) return false;
    EXPECT_THAT(status, FailsWith(StatusCode::kDataLoss, "disk0/" + name));
    return true;
  }

  // Damages each file, at each byte or at as many as there is time for.
  static void DamageEach(size_t samples, const std::function<void(std::string&, size_t)>& damage) {
    const Files whole = FinalFiles();
    for (const auto& [name, bytes] : whole) {
      int reported = 0;
      const size_t stride = bytes.size() / (samples * Rounds()) | 1;
      for (size_t offset = 0; offset < bytes.size() && !HasFailure(); offset += stride) {
        SCOPED_TRACE(absl::StrCat(name, " at byte ", offset));
        Files files = whole;
        damage(files[name], offset);
        reported += ExpectRightOrNamed(files, name) ? 1 : 0;
      }
      EXPECT_EQ(reported > 0, !bytes.empty() && name != "synced") << name;
    }
  }

  static void ExpectRefusedAndLeftAlone(const Files& files, const std::string& name) {
    Life life(GetParam(), {DiskState(files)}, kSteps);
    const absl::Status status = life.Open();
    EXPECT_THAT(status, FailsWith(StatusCode::kFailedPrecondition, "disk0/" + name));
    EXPECT_THAT(status, FailsWith(StatusCode::kFailedPrecondition, "newer release"));
    EXPECT_TRUE(life.disks().Now().disks[0].Visible() == files) << name;
  }

 private:
  uint32_t seed_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Of, FilesTest, testing::Values(&NewLogSubject, &NewCheckpointSubject),
                         [](const auto& info) { return info.index == 0 ? "log" : "checkpoint"; });

TEST_P(FilesTest, APowerCutAtAnySyncKeepsWhatWasAcknowledged) {
  for (const Promise& promise : RunScript()) {
    ASSERT_OK(Survives(promise, Fate::kDropped));
    ASSERT_OK(Survives(promise, Fate::kKept));
    for (uint32_t i = 0; i < 4 * Rounds(); ++i) ASSERT_OK(Survives(promise, Fate::kMixed));
  }
}

// After `kill -9`, recovery reads what the disk does not have yet.
TEST_P(FilesTest, SoDoesOneDuringOrAfterTheRecoveryFromAKillOrAnotherCut) {
  uint32_t seed = 0;
  for (const Promise& first : RunScript()) {
    for (const bool killed : {true, false}) {
      SCOPED_TRACE(absl::StrCat(killed ? "killed" : "cut", " at step ", first.steps, ", ",
                                first.moment.call));
      Life life(GetParam(),
                killed ? first.moment.disks : first.moment.AfterPowerCut(Fate::kMixed, ++seed),
                first.steps);
      ASSERT_OK(life.Open());
      ASSERT_OK(life.RunTo(life.steps() + 1));
      const std::vector<Promise> promises = life.promises();
      ASSERT_OK(Survives(promises.back(), Fate::kDropped));
      for (const Promise& second : promises) {
        for (uint32_t i = 0; i < Rounds(); ++i) ASSERT_OK(Survives(second, Fate::kMixed));
      }
    }
  }
}

TEST_P(FilesTest, AnyCallMayFailAndNothingIsLost) {
  bool reached = true;
  uint64_t after = 0;
  for (; reached && !HasFailure(); ++after) {
    RunThroughFault(ENOSPC, after, UINT64_MAX, reached);
    RunThroughFault(EIO, after, 1, reached);
  }
  EXPECT_GT(after, 5 * kSteps);
}

TEST_P(FilesTest, AFlippedBitIsHarmlessOrNamed) {
  DamageEach(100, [](std::string& bytes, size_t offset) {
    bytes[offset] = static_cast<char>(bytes[offset] ^ 1 << offset % 7);
  });
}

TEST_P(FilesTest, AFileThatIsCutShortIsHarmlessOrNamed) {
  DamageEach(20, [](std::string& bytes, size_t offset) { bytes.resize(offset); });
  // SQLite takes a short read for zeros.
  Files files = FinalFiles();
  if (!files.contains("catalog.sqlite")) return;
  std::string& catalog = files["catalog.sqlite"];
  catalog.resize(catalog.size() - SqliteVfs::kPageBytes + 50);
  EXPECT_TRUE(ExpectRightOrNamed(files, "catalog.sqlite"));
}

TEST_P(FilesTest, AMissingFileIsHarmlessOrNamed) {
  const Files whole = FinalFiles();
  for (const auto& [name, bytes] : whole) {
    if (name.ends_with(".manifest")) continue;  // Only the coordinator knows that there was one.
    Files files = whole;
    files.erase(name);
    EXPECT_EQ(ExpectRightOrNamed(files, name), !bytes.empty() && name != "synced") << name;
  }
}

TEST_P(FilesTest, AFileOfALaterVersionIsRefusedAndLeftAlone) {
  const Files whole = FinalFiles();
  for (const auto& [name, bytes] : whole) {
    if (name.starts_with("catalog.sqlite-")) continue;
    MemoryDisks disks({DiskState(whole)});
    if (name == "catalog.sqlite") {
      ASSERT_OK(Database::Open(disks.directory(0), name).value()->Run("PRAGMA user_version = 3"));
    } else {
      const std::string text = "binfleet " + name.substr(name.rfind('.') + 1) + " 2";
      const auto file = disks.directory(0).Open(name, Directory::Mode::kExisting).value();
      ASSERT_OK(file->Write(0, FrameHeader(text) + text));
    }
    ExpectRefusedAndLeftAlone(disks.Now().disks[0].Visible(), name);
  }
}

// SQLite's own checksum looks at one byte in 200, and it would copy the others into the catalog.
TEST(RollbackTest, AFlippedBitInAPageOfSqlitesJournalIsNamed) {
  Life life(NewLogSubject, {DiskState()});
  ASSERT_OK(life.OpenAndRunTo(2));
  Files files;
  for (const Moment& moment : life.disks().moments()) {
    if (moment.call == "sync disk0/catalog.sqlite") files = moment.disks[0].Visible();
  }
  files["catalog.sqlite-journal"].at(2 * SqliteVfs::kPageBytes - 20) ^= 1;
  EXPECT_THAT(Life(NewLogSubject, {DiskState(files)}, 2).Open(),
              FailsWith(StatusCode::kDataLoss, "disk0/catalog.sqlite-journal"));
}

}  // namespace
}  // namespace binfleet
