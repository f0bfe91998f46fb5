#include "server/coordinator/log/metadata_db.h"

#include <algorithm>
#include <array>

#include "absl/time/clock.h"
#include "core/limits.h"
#include "core/status.h"
#include "server/coordinator/log/file_names.h"

namespace binfleet {
namespace {

using Row = Database::Row;

// Blobs are messages of stored.proto. Rows of one book are in the order of commit.
constexpr char kVersion1[] = R"(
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

// `entry` is a LedgerEntry less its key. `fingerprints` overrides those of the entries. `part` is a
// LedgerPart with the declarations that `filled_histograms` does not take. `unkeyed` counts the
// tasks that entries stand for. `removed_tiles` are those of removed histograms that a shard's
// checkpoint may still hold. `workers` keeps those of format 1, whose ids became their shards'.
// `cursor.segment` is 0 once an entry of the SQL log has been folded.
constexpr char kVersion2[] = R"(
  ALTER TABLE ledger ADD COLUMN entry BLOB;
  CREATE TABLE filled_histograms(book INTEGER, histogram BLOB);
  CREATE INDEX filled_histograms_by_book ON filled_histograms(book);
  CREATE TABLE fingerprints(book INTEGER, position INTEGER, fingerprint INTEGER,
                            PRIMARY KEY (book, position)) WITHOUT ROWID;
  CREATE TABLE declarations(book INTEGER, part BLOB);
  CREATE INDEX declarations_by_book ON declarations(book);
  CREATE TABLE edits(book INTEGER, edit BLOB);
  CREATE INDEX edits_by_book ON edits(book);
  CREATE TABLE dropped_blocks(book INTEGER, histogram INTEGER, number INTEGER,
                              PRIMARY KEY (book, histogram, number)) WITHOUT ROWID;
  CREATE TABLE unkeyed(book INTEGER, position INTEGER, tasks INTEGER,
                       PRIMARY KEY (book, position)) WITHOUT ROWID;
  CREATE TABLE removed_tiles(book INTEGER, histogram INTEGER, shard INTEGER, tiles BLOB,
                             position INTEGER);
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

// Each takes the schema from the version before to its own.
constexpr std::array kMigrations = {kVersion1, kVersion2};

Database::Blob BlobOf(const google::protobuf::MessageLite& message) {
  return {message.SerializeAsString()};
}

absl::Status ApplyHistogram(Database& database, BookNumber book, uint64_t position,
                            const stored_pb::Commit::Histogram& histogram) {
  const uint64_t index = histogram.index();
  if (histogram.removed()) {
    BF_RETURN_IF_ERROR(database.Run(
        "INSERT INTO removed_tiles SELECT *, ? FROM tiles WHERE book = ? AND histogram = ?",
        {position, book, index}));
    for (const char* sql : {"DELETE FROM totals WHERE book = ? AND histogram = ?",
                            "DELETE FROM blocks WHERE book = ? AND histogram = ?",
                            "DELETE FROM dropped_blocks WHERE book = ? AND histogram = ?",
                            "DELETE FROM tiles WHERE book = ? AND histogram = ?"}) {
      BF_RETURN_IF_ERROR(database.Run(sql, {book, index}));
    }
  }
  for (const uint64_t block : histogram.dropped()) {
    BF_RETURN_IF_ERROR(
        database.Run("REPLACE INTO dropped_blocks VALUES (?, ?, ?)", {book, index, block}));
  }
  for (const uint64_t block : histogram.refilled()) {
    BF_RETURN_IF_ERROR(
        database.Run("DELETE FROM dropped_blocks WHERE book = ? AND histogram = ? AND number = ?",
                     {book, index, block}));
  }
  if (histogram.has_totals()) {
    BF_RETURN_IF_ERROR(database.Run(
        "REPLACE INTO totals VALUES (?, ?, ?, ?)",
        {book, index, histogram.totals().magnitude(), uint64_t{histogram.totals().weighted()}}));
  }
  for (const stored_pb::Commit::Block& block : histogram.blocks()) {
    BF_RETURN_IF_ERROR(database.Run("INSERT INTO blocks VALUES (?, ?, ?, ?)",
                                    {book, index, block.number(), BlobOf(block.labels())}));
  }
  for (const stored_pb::Commit::Share& share : histogram.shares()) {
    const uint64_t shard = share.shard();
    BF_RETURN_IF_ERROR(
        share.closed()
            ? database.Run("DELETE FROM tiles WHERE book = ? AND histogram = ? AND shard = ?",
                           {book, index, shard})
            : database.Run("INSERT INTO tiles VALUES (?, ?, ?, ?)",
                           {book, index, shard, BlobOf(share.tiles())}));
  }
  return absl::OkStatus();
}

absl::Status InsertEntry(Database& database, BookNumber book, const v1::TaskKey& key,
                         v1::LedgerEntry entry) {
  const auto bound = [&key](uint64_t number) {
    return key.has_range() ? Database::Value(number) : Database::Value(nullptr);
  };
  entry.clear_key();
  return database.Run(
      "INSERT INTO ledger VALUES (?, ?, ?, ?, ?)",
      {book, key.name(), bound(key.range().start()), bound(key.range().stop()), BlobOf(entry)});
}

absl::Status ForgetLedger(Database& database, BookNumber book) {
  for (const char* sql :
       {"DELETE FROM ledger WHERE book = ?", "DELETE FROM filled_histograms WHERE book = ?",
        "DELETE FROM declarations WHERE book = ?", "DELETE FROM fingerprints WHERE book = ?",
        "DELETE FROM unkeyed WHERE book = ?"}) {
    BF_RETURN_IF_ERROR(database.Run(sql, {book}));
  }
  return absl::OkStatus();
}

absl::Status ApplyLedger(Database& database, const stored_pb::Commit& commit) {
  const BookNumber book = commit.book();
  for (const v1::TaskKey& key : commit.keys()) {
    BF_RETURN_IF_ERROR(InsertEntry(database, book, key, {}));
  }
  for (const v1::FilledHistogram& filled : commit.ledger().new_histograms()) {
    BF_RETURN_IF_ERROR(
        database.Run("INSERT INTO filled_histograms VALUES (?, ?)", {book, BlobOf(filled)}));
  }
  for (const v1::NumberFields& fields : commit.ledger().new_number_fields()) {
    v1::LedgerPart part;
    *part.add_new_number_fields() = fields;
    BF_RETURN_IF_ERROR(
        database.Run("INSERT INTO declarations VALUES (?, ?)", {book, BlobOf(part)}));
  }
  for (const v1::TaskScope& scope : commit.ledger().new_scopes()) {
    v1::LedgerPart part;
    *part.add_new_scopes() = scope;
    BF_RETURN_IF_ERROR(
        database.Run("INSERT INTO declarations VALUES (?, ?)", {book, BlobOf(part)}));
  }
  for (const stored_pb::Commit::Unkeyed& count : commit.unkeyed()) {
    BF_RETURN_IF_ERROR(database.Run(
        "INSERT INTO unkeyed VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET tasks = tasks + ?3",
        {book, count.position(), count.tasks()}));
  }
  for (const v1::LedgerEntry& entry : commit.ledger().entries()) {
    BF_RETURN_IF_ERROR(InsertEntry(database, book, entry.key(), entry));
  }
  for (const uint64_t position : commit.confirmed()) {
    BF_RETURN_IF_ERROR(database.Run("REPLACE INTO fingerprints VALUES (?, ?, ?)",
                                    {book, position, commit.fingerprint()}));
  }
  return absl::OkStatus();
}

absl::Status ApplyCommit(Database& database, uint64_t position, const stored_pb::Commit& commit) {
  const BookNumber book = commit.book();
  if (commit.has_edit()) {
    BF_RETURN_IF_ERROR(
        database.Run("INSERT INTO edits VALUES (?, ?)", {book, BlobOf(commit.edit())}));
  }
  if (commit.replaces_ledger()) {
    BF_RETURN_IF_ERROR(ForgetLedger(database, book));
    BF_RETURN_IF_ERROR(database.Run("UPDATE books SET tasks = 0 WHERE number = ?", {book}));
  }
  BF_RETURN_IF_ERROR(database.Run(
      "UPDATE books SET tasks = tasks + ?, restoring = restoring AND NOT ? WHERE number = ?",
      {commit.tasks(), uint64_t{commit.restored()}, book}));
  BF_RETURN_IF_ERROR(ApplyLedger(database, commit));
  if (!commit.nonce().empty()) {
    const auto time = static_cast<uint64_t>(commit.time());
    BF_RETURN_IF_ERROR(database.Run("REPLACE INTO nonces VALUES (?, ?, ?)",
                                    {book, time, Database::Blob{commit.nonce()}}));
    BF_RETURN_IF_ERROR(database.Run("DELETE FROM nonces WHERE book = ? AND time < ?",
                                    {book, time - absl::ToInt64Seconds(kNonceLifetime)}));
  }
  for (const stored_pb::Commit::Histogram& histogram : commit.histograms()) {
    BF_RETURN_IF_ERROR(ApplyHistogram(database, book, position, histogram));
  }
  for (const stored_pb::Commit::Delivery& delivery : commit.deliveries()) {
    BF_RETURN_IF_ERROR(database.Run(
        R"(INSERT INTO shards VALUES (?1, ?2, ?3, ?4, 0, 0)
           ON CONFLICT DO UPDATE SET last = ?3, last_part = ?4)",
        {book, uint64_t{delivery.shard()}, position, uint64_t{delivery.changes() - 1}}));
  }
  return absl::OkStatus();
}

// Of a book that is gone, or that nobody can read any more.
absl::Status ForgetContents(Database& database, BookNumber book) {
  for (const char* sql :
       {"DELETE FROM nonces WHERE book = ?", "DELETE FROM totals WHERE book = ?",
        "DELETE FROM blocks WHERE book = ?", "DELETE FROM dropped_blocks WHERE book = ?",
        "DELETE FROM tiles WHERE book = ?", "DELETE FROM removed_tiles WHERE book = ?",
        "DELETE FROM shards WHERE book = ?", "DELETE FROM checkpoints WHERE book = ?"}) {
    BF_RETURN_IF_ERROR(database.Run(sql, {book}));
  }
  return ForgetLedger(database, book);
}

absl::Status ApplyBooks(Database& database, const stored_pb::Entry& entry) {
  if (entry.removed() != 0) {
    BF_RETURN_IF_ERROR(database.Run("DELETE FROM books WHERE number = ?", {entry.removed()}));
    BF_RETURN_IF_ERROR(database.Run("DELETE FROM edits WHERE book = ?", {entry.removed()}));
    BF_RETURN_IF_ERROR(ForgetContents(database, entry.removed()));
  }
  if (entry.has_booked()) {
    const v1::Book& book = entry.booked().description();
    BF_RETURN_IF_ERROR(database.Run(
        "INSERT INTO books VALUES (?, ?, ?, ?, 0, NULL)",
        {entry.position(), book.ref().name(), BlobOf(book), uint64_t{entry.booked().restoring()}}));
  }
  for (const BookNumber book : entry.damage().books()) {
    BF_RETURN_IF_ERROR(database.Run("UPDATE books SET damage = ifnull(damage, ?) WHERE number = ?",
                                    {entry.damage().cause(), book}));
    BF_RETURN_IF_ERROR(ForgetContents(database, book));
  }
  return entry.has_commit() ? ApplyCommit(database, entry.position(), entry.commit())
                            : absl::OkStatus();
}

absl::Status ApplyCheckpoint(Database& database, const stored_pb::Checkpoint& checkpoint) {
  const Database::Values key = {checkpoint.book(), uint64_t{checkpoint.shard()}};
  BF_RETURN_IF_ERROR(database.Run(
      R"(UPDATE shards SET saved = ?3, saved_part = ?4
         WHERE book = ?1 AND shard = ?2 AND (saved, saved_part) <= (?3, ?4))",
      {checkpoint.book(), uint64_t{checkpoint.shard()}, checkpoint.place().position(),
       uint64_t{checkpoint.place().part()}}));
  if (database.changed_rows() == 0) return absl::OkStatus();  // Its book has gone.
  BF_RETURN_IF_ERROR(database.Run(
      R"(DELETE FROM removed_tiles WHERE book = ?1 AND shard = ?2 AND EXISTS (
           SELECT * FROM shards WHERE book = ?1 AND shard = ?2 AND
           (saved > removed_tiles.position OR (saved, saved_part) >= (last, last_part))))",
      key));
  if (!checkpoint.has_objects()) return absl::OkStatus();
  if (!checkpoint.objects().delta()) {
    BF_RETURN_IF_ERROR(database.Run("DELETE FROM checkpoints WHERE book = ? AND shard = ?", key));
  }
  return database.Run(
      "INSERT INTO checkpoints VALUES (?, ?, ?)",
      {checkpoint.book(), uint64_t{checkpoint.shard()}, BlobOf(checkpoint.objects())});
}

absl::Status ApplyServers(Database& database, const stored_pb::Entry& entry) {
  if (entry.has_start()) {
    BF_RETURN_IF_ERROR(database.Run("INSERT INTO starts VALUES (?, ?)",
                                    {entry.position(), entry.start().incarnation()}));
  }
  if (entry.has_joined()) {
    BF_RETURN_IF_ERROR(
        database.Run("REPLACE INTO workers VALUES (?, ?, NULL)",
                     {uint64_t{entry.joined().id()}, BlobOf(entry.joined().profile())}));
  }
  if (entry.has_departure()) {
    const uint64_t worker = entry.departure().worker();
    BF_RETURN_IF_ERROR(database.Run("UPDATE workers SET drained = ? WHERE id = ?",
                                    {uint64_t{entry.departure().drained()}, worker}));
    BF_RETURN_IF_ERROR(database.Run("DELETE FROM shards WHERE shard = ?", {worker}));
  }
  if (entry.has_capacity()) {
    BF_RETURN_IF_ERROR(
        database.Run("REPLACE INTO capacity VALUES (1, ?)", {BlobOf(entry.capacity())}));
  }
  return entry.has_checkpoint() ? ApplyCheckpoint(database, entry.checkpoint()) : absl::OkStatus();
}

absl::Status ReadWorkers(Database& database, FleetRecord& fleet) {
  BF_RETURN_IF_ERROR(database.Query("SELECT capacity FROM capacity", {}, [&](const Row& row) {
    return database.Parse(row, 0, fleet.capacity);
  }));
  const bool from_format1 = fleet.capacity.last_worker() == 0;
  return database.Query("SELECT * FROM workers ORDER BY 1", {},
                        [&](const Row& row) -> absl::Status {
                          const auto id = static_cast<WorkerId>(row.Number(0));
                          fleet.last_format1_worker = id;
                          if (from_format1) fleet.capacity.set_last_worker(id);
                          if (!row.IsNull(2)) return absl::OkStatus();  // It has departed.
                          BF_RETURN_IF_ERROR(database.Parse(row, 1, fleet.format1_workers[id]));
                          if (from_format1)
                            fleet.capacity.add_budgets(fleet.format1_workers[id].memory_budget());
                          return absl::OkStatus();
                        });
}

absl::Status ReadShards(Database& database, FleetRecord& fleet) {
  return database.Query("SELECT * FROM shards ORDER BY 1, 2", {}, [&](const Row& row) {
    const auto narrow = [&row](int column) { return static_cast<uint32_t>(row.Number(column)); };
    FleetRecord::Shard& shard = fleet.shards.emplace_back();
    shard = {.key = {row.Number(0), narrow(1)},
             .last = {row.Number(2), narrow(3)},
             .saved = {row.Number(4), narrow(5)}};
    return database.Query(
        "SELECT checkpoint FROM checkpoints WHERE book = ? AND shard = ? ORDER BY rowid",
        {row.Number(0), row.Number(1)},
        [&](const Row& one) { return database.Parse(one, 0, shard.checkpoints.emplace_back()); });
  });
}

bool IsLogFile(const std::string& name) {
  return name == kLogName || name == kMarkName || name.ends_with(".journal");
}

}  // namespace

absl::StatusOr<MetadataDb> MetadataDb::Open(Directory& directory) {
  BF_ASSIGN_OR_RETURN(auto database, Database::Open(directory, kMetadataName));
  uint64_t version = 0;
  BF_RETURN_IF_ERROR(database->Query("PRAGMA user_version", {}, [&](const Row& row) {
    version = row.Number(0);
    return absl::OkStatus();
  }));
  if (version > kMigrations.size()) {
    return absl::FailedPreconditionError(absl::StrCat(database->path(), " has version ", version,
                                                      ", which needs a newer release of binfleet"));
  }
  if (version == 0) {
    // The database is synced before the log has a file.
    BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
    if (std::ranges::any_of(names, IsLogFile)) {
      return absl::DataLossError(absl::StrCat(
          database->path(), " is missing or empty; put the data directory back from a backup"));
    }
  }
  for (; version < kMigrations.size(); ++version) {
    BF_RETURN_IF_ERROR(database->Transact([&] { return database->Script(kMigrations[version]); }));
  }
  bool awaits_import = false;
  BF_RETURN_IF_ERROR(database->Query("SELECT segment FROM cursor", {}, [&](const Row& row) {
    awaits_import = row.Number(0) != 0;
    return absl::OkStatus();
  }));
  return MetadataDb(std::move(database), awaits_import);
}

absl::StatusOr<uint64_t> MetadataDb::ReadFolded() {
  uint64_t folded = 0;
  BF_RETURN_IF_ERROR(database_->Query("SELECT position FROM cursor", {}, [&](const Row& row) {
    folded = row.Number(0);
    return absl::OkStatus();
  }));
  return folded;
}

absl::Status MetadataDb::Fold(absl::FunctionRef<absl::Status(EntrySink)> list) {
  return database_->Transact([&]() -> absl::Status {
    uint64_t folded = 0;
    BF_ASSIGN_OR_RETURN(folded, ReadFolded());
    BF_RETURN_IF_ERROR(list([&](const stored_pb::Entry& entry) -> absl::Status {
      if (entry.position() <= folded) return absl::OkStatus();
      if (entry.position() != ++folded) {
        return absl::DataLossError(absl::StrCat(
            database_->path(), " lacks the entry of position ", folded,
            ", which the log no longer has; put the data directory back from a backup"));
      }
      BF_RETURN_IF_ERROR(ApplyBooks(*database_, entry));
      return ApplyServers(*database_, entry);
    }));
    return database_->Run("UPDATE cursor SET position = ?, segment = 0, offset = 0", {folded});
  });
}

absl::StatusOr<FleetRecord> MetadataDb::ReadFleet() {
  FleetRecord fleet;
  BF_RETURN_IF_ERROR(database_->Query("SELECT * FROM starts ORDER BY 1", {}, [&](const Row& row) {
    fleet.starts.push_back({row.Number(0), row.Number(1)});
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(ReadWorkers(*database_, fleet));
  BF_RETURN_IF_ERROR(ReadShards(*database_, fleet));
  BF_RETURN_IF_ERROR(database_->Query("SELECT * FROM books", {}, [&](const Row& row) {
    FleetRecord::Book& book = fleet.books.emplace_back();
    book = {.number = row.Number(0), .restoring = row.Number(3) != 0, .damage = row.Bytes(5)};
    return database_->Parse(row, 2, book.description);
  }));
  return fleet;
}

absl::Status MetadataDb::ReadCommits(BookNumber book, CommitLog::CommitSink sink) {
  stored_pb::Commit commit;
  const auto each = [&](const char* sql, const auto& fill) {
    return database_->Query(sql, {book}, [&](const Row& row) -> absl::Status {
      commit.Clear();
      BF_RETURN_IF_ERROR(fill(row));
      return sink(commit);
    });
  };
  const auto histogram = [&commit](const Row& row) -> stored_pb::Commit::Histogram& {
    commit.add_histograms()->set_index(row.Number(1));
    return *commit.mutable_histograms(0);
  };
  BF_RETURN_IF_ERROR(each("SELECT * FROM edits WHERE book = ? ORDER BY rowid", [&](const Row& row) {
    return database_->Parse(row, 1, *commit.mutable_edit());
  }));
  BF_RETURN_IF_ERROR(each("SELECT tasks FROM books WHERE number = ?", [&](const Row& row) {
    commit.set_tasks(row.Number(0));
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(
      each("SELECT * FROM filled_histograms WHERE book = ? ORDER BY rowid", [&](const Row& row) {
        return database_->Parse(row, 1, *commit.mutable_ledger()->add_new_histograms());
      }));
  BF_RETURN_IF_ERROR(
      each("SELECT * FROM declarations WHERE book = ? ORDER BY rowid",
           [&](const Row& row) { return database_->Parse(row, 1, *commit.mutable_ledger()); }));
  BF_RETURN_IF_ERROR(
      each("SELECT * FROM ledger WHERE book = ? ORDER BY rowid", [&](const Row& row) {
        v1::LedgerEntry& entry = *commit.mutable_ledger()->add_entries();
        BF_RETURN_IF_ERROR(database_->Parse(row, 4, entry));
        v1::TaskKey& key = *entry.mutable_key();
        key.set_name(row.Bytes(1));
        if (!row.IsNull(2)) {
          key.mutable_range()->set_start(row.Number(2));
          key.mutable_range()->set_stop(row.Number(3));
        }
        return absl::OkStatus();
      }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM fingerprints WHERE book = ?", [&](const Row& row) {
    commit.add_confirmed(row.Number(1));
    commit.set_fingerprint(row.Number(2));
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM unkeyed WHERE book = ?", [&](const Row& row) {
    commit.add_unkeyed()->set_position(row.Number(1));
    commit.mutable_unkeyed(0)->set_tasks(row.Number(2));
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM nonces WHERE book = ? ORDER BY time", [&](const Row& row) {
    commit.set_time(static_cast<int64_t>(row.Number(1)));
    commit.set_nonce(row.Bytes(2));
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM totals WHERE book = ?", [&](const Row& row) {
    stored_pb::Commit::Totals& totals = *histogram(row).mutable_totals();
    totals.set_magnitude(row.Number(2));
    totals.set_weighted(row.Number(3) != 0);
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(
      each("SELECT * FROM blocks WHERE book = ? ORDER BY rowid", [&](const Row& row) {
        stored_pb::Commit::Block& block = *histogram(row).add_blocks();
        block.set_number(row.Number(2));
        return database_->Parse(row, 3, *block.mutable_labels());
      }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM dropped_blocks WHERE book = ?", [&](const Row& row) {
    histogram(row).add_dropped(row.Number(2));
    return absl::OkStatus();
  }));
  const auto add_share = [&](const Row& row, bool removed) {
    stored_pb::Commit::Histogram& part = histogram(row);
    part.set_removed(removed);
    part.add_shares()->set_shard(row.Number(2));
    return database_->Parse(row, 3, *part.mutable_shares(0)->mutable_tiles());
  };
  BF_RETURN_IF_ERROR(each("SELECT * FROM removed_tiles WHERE book = ?",
                          [&](const Row& row) { return add_share(row, /*removed=*/true); }));
  return each("SELECT * FROM tiles WHERE book = ?",
              [&](const Row& row) { return add_share(row, /*removed=*/false); });
}

}  // namespace binfleet
