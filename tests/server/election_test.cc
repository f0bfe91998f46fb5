#include "server/coordinator/log/election.h"

#include <future>
#include <initializer_list>
#include <string>

#include "tests/server/fakes.h"
#include "tests/server/postgres.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

class PostgresElectionTest : public testing::Test {
 protected:
  static constexpr int kLeaseSeconds = 12;

  Election::Options OptionsAt(const std::string& address) {
    return {postgres_.connector(), address, absl::Seconds(kLeaseSeconds), &clock_};
  }

  // The others are frozen meanwhile.
  void Pass(int seconds, std::initializer_list<Election*> running) {
    for (int i = 0; i < seconds; ++i) {
      clock_.Advance(absl::Seconds(1));
      for (Election* election : running) election->Step();
    }
  }

  static Election::Term Leads(uint64_t epoch) { return {.epoch = epoch, .is_ours = true}; }
  static Election::Term Follows(uint64_t epoch, const char* lead) {
    return {.epoch = epoch, .lead = lead};
  }

  TestDatabase postgres_;
  FakeClock clock_;
  Election a_{OptionsAt("a:1")};
  Election b_{OptionsAt("b:1")};
};

TEST_F(PostgresElectionTest, TheFirstLeadsForAsLongAsItRenews) {
  Pass(2 * kLeaseSeconds, {&a_, &b_});
  EXPECT_EQ(a_.term(), Leads(1));
  EXPECT_EQ(b_.term(), Follows(1, "a:1"));
  EXPECT_OK(a_.WhileLeading(1)());
  EXPECT_FALSE(b_.WhileLeading(1)().ok());
}

TEST_F(PostgresElectionTest, OneOtherTakesOverAfterAWholeLeaseAndTheOldLeadWakesDeposed) {
  Election c(OptionsAt("c:1"));
  Pass(1, {&a_, &b_, &c});
  Pass(kLeaseSeconds - 1, {&b_, &c});
  EXPECT_EQ(b_.term(), Follows(1, "a:1"));
  Pass(1, {&b_, &c, &a_});
  EXPECT_EQ(b_.term(), Leads(2));
  EXPECT_EQ(c.term(), Follows(2, "b:1"));
  EXPECT_EQ(a_.term(), Follows(2, "b:1"));
  EXPECT_FALSE(a_.WhileLeading(1)().ok());
}

TEST_F(PostgresElectionTest, AFollowerThatWasFrozenDeposesNobody) {
  Pass(1, {&a_, &b_});
  Pass(2 * kLeaseSeconds, {&a_});
  Pass(1, {&b_});
  EXPECT_EQ(b_.term(), Follows(1, "a:1"));
}

TEST_F(PostgresElectionTest, ALeadThatResignsRunsAgainOrWithAPauseHandsOverAtOnce) {
  Pass(1, {&a_});
  a_.Resign(1);
  EXPECT_FALSE(a_.WhileLeading(1)().ok());
  Pass(1, {&b_, &a_});
  EXPECT_EQ(a_.term(), Leads(2));
  a_.Resign(2, absl::Seconds(5));
  Pass(1, {&a_, &b_});
  EXPECT_EQ(b_.term(), Leads(3));
}

TEST_F(PostgresElectionTest, AProcessNeverFollowsTheOneThatHadItsAddress) {
  Pass(1, {&a_});
  Election restarted(OptionsAt("a:1"));
  Pass(1, {&restarted});
  EXPECT_EQ(restarted.term(), Follows(1, ""));
  Pass(kLeaseSeconds, {&restarted});
  EXPECT_EQ(restarted.term(), Leads(2));
}

TEST_F(PostgresElectionTest, AnOutageEndsTheLeadOnlyAfterALeaseAndDoesNotCountAgainstIt) {
  Pass(1, {&a_, &b_});
  TestDatabase::Run("ALTER TABLE lease RENAME TO away");
  Pass(1, {&a_, &b_});
  EXPECT_FALSE(a_.trouble().ok());
  EXPECT_EQ(a_.term(), Leads(1));
  clock_.Advance(absl::Seconds(kLeaseSeconds));
  Pass(1, {&a_, &b_});
  EXPECT_FALSE(a_.term().is_ours);
  TestDatabase::Run("ALTER TABLE away RENAME TO lease");
  Pass(1, {&b_, &a_});
  EXPECT_OK(a_.trouble());
  EXPECT_EQ(a_.term(), Leads(2));
}

TEST_F(PostgresElectionTest, ARenewalThatWaitsForAStandbyEndsWithTheLease) {
  Pass(1, {&a_});
  postgres_.LoseStandby();
  const auto step = std::async(std::launch::async, [this] { Pass(1, {&a_}); });
  TestDatabase::AwaitWaitingCommit();
  clock_.Advance(absl::Seconds(kLeaseSeconds));
  step.wait();
  EXPECT_FALSE(a_.term().is_ours);
  EXPECT_THAT(a_.trouble(), FailsWith(absl::StatusCode::kUnavailable, "synchronous standby"));
}

TEST_F(PostgresElectionTest, NobodyLeadsWhileASettingCouldLoseACommit) {
  Pass(1, {&a_});
  for (const char* setting : {"fsync", "full_page_writes"}) {
    postgres_.Set(setting, "off");
    // An open connection takes the setting a moment later.
    EXPECT_TRUE(Eventually([this] {
      Pass(1, {&a_});
      return !a_.trouble().ok();
    }));
    EXPECT_FALSE(a_.term().is_ours);
    EXPECT_THAT(a_.trouble(), FailsWith(absl::StatusCode::kFailedPrecondition, setting));
    postgres_.Set(setting, "on");
    Pass(1, {&a_});
    EXPECT_TRUE(a_.term().is_ours);
  }
}

}  // namespace
}  // namespace binfleet
