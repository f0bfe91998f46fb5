#include <string>

#include "server/coordinator/log/move.h"
#include "tests/server/log_fixture.h"

namespace binfleet {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(DatabaseUrlTest, ItsNameHasNeitherUserNorPassword) {
  for (const char* text :
       {"postgresql://me:s3cret@h:1,i:2/db", "postgres://me:s3%40cret@h:1,i:2/db",
        "postgresql://me@h:1,i:2/db?password=s3cret@x",
        "postgresql://h:1,i:2/db?sslpassword=s3cret",
        "host=h,i port=1,2 dbname=db user=me password='s3 cret'"}) {
    ASSERT_OK_AND_ASSIGN(const PostgresUrl url, PostgresUrl::Parse(text));
    EXPECT_EQ(url.name, "postgresql://h:1,i:2/db");
    EXPECT_TRUE(url.has_password) << text;
  }
  EXPECT_FALSE(PostgresUrl::Parse("postgresql://me@h:1/db?passfile=/p").value().has_password);
}

TEST(DatabaseUrlTest, APasswordThatWouldBeTakenForSomethingElseIsRefusedUnquoted) {
  for (const char* text : {
           "postgresql://me:x@s3cret@h/db",
           "postgresql://me:12/s3cret@h/db",
           "postgresql://me:s3cret%zz@h/db",
           "postgresql://me:s3cret/db",
           "postgresql+psycopg://me:s3cret@h/db",
           "postgresql://h?password=x@s3cret",
           "postgresql://h:1?password=x@s3cret",
           "postgresql://h/db&password=s3cret",
           "postgresql://h/db?sslmode=require%3Bpassword%3Ds3cret",
           "host=h;Password=s3cret",
           "host=h password=x s3cret",
       }) {
    const absl::Status status = PostgresUrl::Parse(text).status();
    EXPECT_THAT(status, IsInvalid("--database")) << text;
    EXPECT_THAT(status.ToString(), Not(HasSubstr("s3cret")));
  }
}

class PostgresConnectionTest : public testing::Test {
 protected:
  static absl::Status Connect(const std::string& text) {
    return ConnectToPostgres(PostgresUrl::Parse(text).value(), absl::OkStatus).status();
  }

  TestDatabase postgres_;
};

TEST_F(PostgresConnectionTest, AWrongPasswordIsNotQuoted) {
  const absl::Status status = Connect(postgres_.url().text + "?password=s3cret");
  EXPECT_THAT(status, FailsWith(absl::StatusCode::kUnavailable, "password authentication failed"));
  EXPECT_THAT(status.ToString(), Not(HasSubstr("s3cret")));
}

TEST_F(PostgresConnectionTest, SeveralHostsNeedASynchronousStandby) {
  const std::string twice = postgres_.url().text + "?host=127.0.0.1,127.0.0.1";
  EXPECT_THAT(Connect(twice),
              FailsWith(absl::StatusCode::kFailedPrecondition, "synchronous_standby_names"));
  postgres_.Set("synchronous_standby_names", "any_name");
  EXPECT_OK(Connect(twice));
}

TEST_F(PostgresConnectionTest, NoOptionMakesACommitAsynchronousOrHidesItsWarning) {
  const std::string text = postgres_.url().text +
                           "?options=-csynchronous_commit%3Doff%20-cclient_min_messages%3Derror"
                           "%20-cstatement_timeout%3D1h";
  const auto database = ConnectToPostgres(PostgresUrl::Parse(text).value(), absl::OkStatus).value();
  EXPECT_EQ(database
                ->QueryNumber(R"(SELECT count(*) FROM pg_settings WHERE (name, setting) IN (
      ('synchronous_commit', 'on'), ('client_min_messages', 'warning'), ('statement_timeout', '0')))")
                .value(),
            3);
}

TEST_F(PostgresConnectionTest, AStatementThatFailsUndoesItsTransactionAndTheConnection) {
  const std::unique_ptr<Database> database = postgres_.Connect();
  const absl::Status status = database->Transact([&] {
    for (const uint64_t position : {1, 1, 2}) {
      database->Run("INSERT INTO starts VALUES (?1)", {position}).IgnoreError();
    }
    return absl::OkStatus();
  });
  EXPECT_THAT(status, FailsWith(absl::StatusCode::kUnavailable, "duplicate key"));
  EXPECT_EQ(database->QueryNumber("SELECT 1").status(), status);
  EXPECT_EQ(TestDatabase::Number("SELECT count(*) FROM starts"), 0);
}

// DATA_LOSS during a replay costs the book.
TEST_F(PostgresConnectionTest, OnlyTheReadOfADamagedRowIsALoss) {
  const std::unique_ptr<Database> database = postgres_.Connect();
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(database->QueryNumber("DO $$ BEGIN RAISE data_corrupted; END $$"),
                FailsWith(absl::StatusCode::kDataLoss, "damaged"));
    EXPECT_EQ(database->QueryNumber("SELECT 7").value(), 7);
  }
  EXPECT_THAT(database->QueryNumber("DO $$ BEGIN RAISE index_corrupted; END $$"),
              FailsWith(absl::StatusCode::kUnavailable, "index_corrupted"));
}

// It begins with SQLite.
class PostgresMoveTest : public LogFixture {
 protected:
  PostgresMoveTest() : LogFixture(LogKind::kSqlite) {}

  absl::Status Move() {
    log_.reset();
    return MoveFleet(host_.disks.directory(0), *host_.store, *target_.Connect(), *store_).status();
  }

  void TakeOver() {
    log_ = SqlLog::TakeOver(target_.connector(), TakeLease(), check_, *store_, options_).value();
  }

  void TearDown() override { log_.reset(); }

  TestDatabase target_;
  MemoryDisks other_{{DiskState()}};
  const std::unique_ptr<ObjectStore> store_ = NewFolderStore(other_.NewDirectory(0));
};

TEST_F(PostgresMoveTest, TakesRowsSegmentsAndCheckpointsAlongOnce) {
  const uint64_t saved = AppendChange();
  const std::string checkpoint = AppendCheckpoint(1);
  const uint64_t small = AppendChange();
  const uint64_t large = AppendChange({1}, /*in_segment=*/true);
  ASSERT_OK(log_->Sync());
  ASSERT_OK(Move());
  EXPECT_FALSE(CheckNotMoved(host_.disks.directory(0)).ok());
  TakeOver();
  Maintain();
  EXPECT_THAT(Replay(1, saved).value(), testing::ElementsAre(small, large));
  EXPECT_THAT(store_->List("").value(), testing::Contains(checkpoint));
  EXPECT_THAT(Move(), FailsWith(absl::StatusCode::kAlreadyExists, "already"));
}

TEST_F(PostgresMoveTest, OneThatBrokeOffIsNotTakenForDoneIfAnotherFleetHasBegunThere) {
  TestDatabase::Run("ALTER TABLE starts ADD CONSTRAINT breaks CHECK (false)");
  EXPECT_THAT(Move(), FailsWith(absl::StatusCode::kUnavailable, "breaks"));
  TestDatabase::Run("ALTER TABLE starts DROP CONSTRAINT breaks");
  TakeOver();
  EXPECT_THAT(Move(), FailsWith(absl::StatusCode::kAlreadyExists, "another fleet"));
}

}  // namespace
}  // namespace binfleet
