#include "server/coordinator/log/schema.h"

#include <array>

#include "core/status.h"

namespace binfleet {
namespace {

// `entries` is a frame with a Group. It comes first, so that reading it skips `changes`.
constexpr char kLogVersion1[] = R"(
  CREATE TABLE IF NOT EXISTS fleet(format INTEGER, epoch INTEGER, head INTEGER, chain INTEGER);
  INSERT INTO fleet SELECT 1, 0, 0, 0 WHERE NOT EXISTS (SELECT * FROM fleet);
  CREATE TABLE IF NOT EXISTS log(position INTEGER PRIMARY KEY, entries BLOB, changes BLOB);
)";

// Blobs are messages of stored.proto. Rows of one book are in the order of commit.
constexpr char kMetadataVersion1[] = R"(
  CREATE TABLE cursor(position INTEGER, segment INTEGER, offset INTEGER);
  INSERT INTO cursor VALUES (0, 0, 0);
  CREATE TABLE starts(position INTEGER PRIMARY KEY, incarnation INTEGER);
  CREATE TABLE workers(id INTEGER PRIMARY KEY, profile BLOB, drained INTEGER);
  CREATE TABLE books(number INTEGER PRIMARY KEY, name TEXT, description BLOB, restoring INTEGER,
                     tasks INTEGER, damage TEXT);
  CREATE TABLE ledger(book INTEGER, name TEXT, start INTEGER, stop INTEGER);
  CREATE INDEX ledger_by_book ON ledger(book);
  CREATE TABLE nonces(book INTEGER, time INTEGER, nonce BLOB, PRIMARY KEY (book, time, nonce))
    WITHOUT ROWID;
  CREATE TABLE totals(book INTEGER, histogram INTEGER, magnitude INTEGER, weighted INTEGER,
                      PRIMARY KEY (book, histogram)) WITHOUT ROWID;
  CREATE TABLE blocks(book INTEGER, histogram INTEGER, number INTEGER, labels BLOB);
  CREATE INDEX blocks_by_book ON blocks(book);
  CREATE TABLE tiles(book INTEGER, histogram INTEGER, worker INTEGER, tiles BLOB);
  CREATE INDEX tiles_by_share ON tiles(book, histogram, worker);
  CREATE TABLE progress(book INTEGER, worker INTEGER, since INTEGER, last INTEGER,
                        last_part INTEGER, saved INTEGER, saved_part INTEGER,
                        PRIMARY KEY (book, worker)) WITHOUT ROWID;
  PRAGMA user_version = 1;
)";

// `ledger` keeps the keys of format 1, and `ledger_parts` all that follows them. `fingerprints`
// overrides those of the entries. `unkeyed` counts the tasks that entries stand for. A row of
// `nonces` may hold many. `removed_tiles` are those of removed histograms that a shard's checkpoint
// may still hold. `charges` has the latest `Share.bytes` for both. `workers` keeps those of format
// 1, whose ids became their shards'. `cursor.segment` is 0 once an entry of the SQL log has been
// folded.
constexpr char kMetadataVersion2[] = R"(
  CREATE TABLE ledger_parts(book INTEGER, part BLOB);
  CREATE INDEX ledger_parts_by_book ON ledger_parts(book);
  CREATE TABLE fingerprints(book INTEGER, position INTEGER, fingerprint INTEGER,
                            PRIMARY KEY (book, position)) WITHOUT ROWID;
  CREATE TABLE edits(book INTEGER, edit BLOB);
  CREATE INDEX edits_by_book ON edits(book);
  CREATE TABLE dropped_blocks(book INTEGER, histogram INTEGER, number INTEGER,
                              PRIMARY KEY (book, histogram, number)) WITHOUT ROWID;
  CREATE TABLE unkeyed(book INTEGER, position INTEGER, tasks INTEGER,
                       PRIMARY KEY (book, position)) WITHOUT ROWID;
  CREATE TABLE removed_tiles(book INTEGER, histogram INTEGER, shard INTEGER, tiles BLOB,
                             position INTEGER);
  CREATE TABLE charges(book INTEGER, histogram INTEGER, shard INTEGER, bytes INTEGER,
                       PRIMARY KEY (book, histogram, shard)) WITHOUT ROWID;
  CREATE TABLE checkpoints(book INTEGER, shard INTEGER, checkpoint BLOB);
  CREATE INDEX checkpoints_by_shard ON checkpoints(book, shard);
  CREATE TABLE capacity(id INTEGER PRIMARY KEY, capacity BLOB);
  ALTER TABLE tiles RENAME COLUMN worker TO shard;
  CREATE TABLE shards(book INTEGER, shard INTEGER, last INTEGER, last_part INTEGER, saved INTEGER,
                      saved_part INTEGER, PRIMARY KEY (book, shard)) WITHOUT ROWID;
  INSERT INTO shards SELECT book, worker, last, last_part, saved, saved_part FROM progress;
  DROP TABLE progress;
  PRAGMA user_version = 2;
)";

// The same columns in the same order. `rowid` stands in for SQLite's own, where order matters.
constexpr char kPostgresVersion1[] = R"(
  CREATE TABLE lease(epoch int8, renewals int8, process int8, address bytea);
  INSERT INTO lease VALUES (0, 0, 0, '');
  CREATE TABLE fleet(format int8, epoch int8, head int8, chain int8);
  INSERT INTO fleet VALUES (1, 0, 0, 0);
  CREATE TABLE log(position int8 PRIMARY KEY, entries bytea, changes bytea);
  ALTER TABLE log ALTER entries SET STORAGE EXTERNAL, ALTER changes SET STORAGE EXTERNAL;
  CREATE TABLE cursor(position int8, segment int8, "offset" int8);
  INSERT INTO cursor VALUES (0, 0, 0);
  CREATE TABLE starts(position int8 PRIMARY KEY, incarnation int8);
  CREATE TABLE workers(id int8 PRIMARY KEY, profile bytea, drained int8);
  CREATE TABLE capacity(id int8 PRIMARY KEY, capacity bytea);
  CREATE TABLE books(number int8 PRIMARY KEY, name bytea, description bytea, restoring int8,
                     tasks int8, damage bytea);
  CREATE TABLE edits(book int8, edit bytea, rowid bigserial, PRIMARY KEY (book, rowid));
  CREATE TABLE ledger(book int8, name bytea, start int8, stop int8, rowid bigserial,
                      PRIMARY KEY (book, rowid));
  CREATE TABLE ledger_parts(book int8, part bytea, rowid bigserial, PRIMARY KEY (book, rowid));
  ALTER TABLE ledger_parts ALTER part SET STORAGE EXTERNAL;
  CREATE TABLE fingerprints(book int8, position int8, fingerprint int8,
                            PRIMARY KEY (book, position));
  CREATE TABLE unkeyed(book int8, position int8, tasks int8, PRIMARY KEY (book, position));
  CREATE TABLE nonces(book int8, time int8, nonce bytea);
  CREATE INDEX ON nonces(book, time);
  CREATE TABLE totals(book int8, histogram int8, magnitude int8, weighted int8,
                      PRIMARY KEY (book, histogram));
  CREATE TABLE blocks(book int8, histogram int8, number int8, labels bytea, rowid bigserial,
                      PRIMARY KEY (book, rowid));
  CREATE TABLE dropped_blocks(book int8, histogram int8, number int8,
                              PRIMARY KEY (book, histogram, number));
  CREATE TABLE tiles(book int8, histogram int8, shard int8, tiles bytea);
  CREATE INDEX ON tiles(book, histogram, shard);
  CREATE TABLE removed_tiles(book int8, histogram int8, shard int8, tiles bytea, position int8);
  CREATE TABLE charges(book int8, histogram int8, shard int8, bytes int8,
                       PRIMARY KEY (book, histogram, shard));
  CREATE TABLE shards(book int8, shard int8, last int8, last_part int8, saved int8,
                      saved_part int8, PRIMARY KEY (book, shard));
  CREATE TABLE checkpoints(book int8, shard int8, checkpoint bytea, rowid bigserial,
                           PRIMARY KEY (book, shard, rowid));
)";

absl::StatusOr<uint64_t> ReadVersion(Database& database, const char* sql, uint64_t latest) {
  BF_ASSIGN_OR_RETURN(const std::optional<uint64_t> version, database.QueryNumber(sql));
  if (!version) return absl::DataLossError(database.name() + " is damaged: it has no version");
  if (*version <= latest) return *version;
  return absl::FailedPreconditionError(absl::StrCat(database.name(), " has version ", *version,
                                                    ", which needs a newer release of binfleet"));
}

}  // namespace

absl::Status CheckLogVersion(Database& database) {
  return ReadVersion(database, "SELECT format FROM fleet", 1).status();
}

absl::Status MigrateLogTables(Database& database) {
  BF_RETURN_IF_ERROR(database.Transact([&] { return database.Script(kLogVersion1); }));
  return CheckLogVersion(database);
}

absl::Status MigrateMetadataTables(Database& database) {
  // Each takes the schema from the version before to its own.
  constexpr std::array kMigrations = {kMetadataVersion1, kMetadataVersion2};
  BF_ASSIGN_OR_RETURN(uint64_t version,
                      ReadVersion(database, "PRAGMA user_version", kMigrations.size()));
  for (; version < kMigrations.size(); ++version) {
    BF_RETURN_IF_ERROR(database.Transact([&] { return database.Script(kMigrations[version]); }));
  }
  return absl::OkStatus();
}

absl::Status MigratePostgresTables(Database& database) {
  constexpr char kFindTables[] =
      "SELECT 1 FROM pg_tables WHERE schemaname = 'binfleet' AND tablename = 'fleet'";
  BF_ASSIGN_OR_RETURN(const auto exist, database.QueryNumber(kFindTables));
  if (exist) return CheckLogVersion(database);
  return database.Transact([&]() -> absl::Status {
    // Several coordinators may start at once.
    BF_RETURN_IF_ERROR(database.Script(
        "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('binfleet'))"));
    BF_ASSIGN_OR_RETURN(const auto exist_now, database.QueryNumber(kFindTables));
    if (exist_now) return absl::OkStatus();
    // IF NOT EXISTS would need the right to make a schema, also where an administrator has.
    BF_ASSIGN_OR_RETURN(
        const auto has_schema,
        database.QueryNumber("SELECT 1 FROM pg_namespace WHERE nspname = 'binfleet'"));
    if (!has_schema) BF_RETURN_IF_ERROR(database.Script("CREATE SCHEMA binfleet"));
    return database.Script(kPostgresVersion1);
  });
}

}  // namespace binfleet
