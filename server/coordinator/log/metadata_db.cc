#include "server/coordinator/log/metadata_db.h"

#include <algorithm>

#include "core/status.h"
#include "server/coordinator/log/file_names.h"
#include "server/coordinator/log/metadata_fold.h"
#include "server/coordinator/log/schema.h"
#include "server/storage/sqlite_database.h"

namespace binfleet {
namespace {

using Row = Database::Row;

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
        "SELECT checkpoint FROM checkpoints WHERE book = ?1 AND shard = ?2 ORDER BY rowid",
        {row.Number(0), row.Number(1)},
        [&](const Row& one) { return database.Parse(one, 0, shard.checkpoints.emplace_back()); });
  });
}

bool IsLogFile(const std::string& name) {
  return name == kLogName || name == kMarkName || name.ends_with(".journal");
}

}  // namespace

absl::StatusOr<MetadataDb> MetadataDb::Open(Directory& directory) {
  BF_ASSIGN_OR_RETURN(auto database, OpenSqlite(directory, kMetadataName));
  BF_ASSIGN_OR_RETURN(const auto version, database->QueryNumber("PRAGMA user_version"));
  if (version == 0) {
    // The database is synced before the log has a file.
    BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
    if (std::ranges::any_of(names, IsLogFile)) {
      return absl::DataLossError(absl::StrCat(
          database->name(), " is missing or empty; put the data directory back from a backup"));
    }
  }
  BF_RETURN_IF_ERROR(MigrateMetadataTables(*database));
  return MetadataDb(std::move(database));
}

absl::StatusOr<bool> MetadataDb::AwaitsImport() {
  BF_ASSIGN_OR_RETURN(const auto segment, database_->QueryNumber("SELECT segment FROM cursor"));
  return segment.value_or(0) != 0;
}

absl::StatusOr<uint64_t> MetadataDb::ReadFolded() {
  BF_ASSIGN_OR_RETURN(const auto folded, database_->QueryNumber("SELECT position FROM cursor"));
  return folded.value_or(0);
}

absl::Status MetadataDb::Fold(absl::FunctionRef<absl::Status(EntrySink)> list) {
  return database_->Transact([&]() -> absl::Status {
    // This locks the row, so a deposed lead that still folds can apply no entry a second time.
    BF_ASSIGN_OR_RETURN(const std::optional<uint64_t> cursor,
                        database_->QueryNumber(
                            R"(UPDATE cursor SET segment = 0, "offset" = 0 RETURNING position)"));
    uint64_t folded = cursor.value_or(0);
    MetadataFold fold(*database_);
    BF_RETURN_IF_ERROR(list([&](const stored_pb::Entry& entry) -> absl::Status {
      if (entry.position() <= folded) return absl::OkStatus();
      if (entry.position() == ++folded) return fold.Apply(entry);
      return absl::DataLossError(
          absl::StrCat(database_->name(), " lacks the entry of position ", folded,
                       ", which the log no longer has; put it back from a backup"));
    }));
    BF_RETURN_IF_ERROR(fold.Flush());
    return database_->Run("UPDATE cursor SET position = ?1", {folded});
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
  BF_RETURN_IF_ERROR(database_->Query("SELECT * FROM books ORDER BY 1", {}, [&](const Row& row) {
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
  BF_RETURN_IF_ERROR(
      each("SELECT * FROM edits WHERE book = ?1 ORDER BY rowid",
           [&](const Row& row) { return database_->Parse(row, 1, *commit.mutable_edit()); }));
  BF_RETURN_IF_ERROR(each("SELECT tasks FROM books WHERE number = ?1", [&](const Row& row) {
    commit.set_tasks(row.Number(0));
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(
      each("SELECT * FROM ledger WHERE book = ?1 ORDER BY rowid", [&](const Row& row) {
        v1::TaskKey& key = *commit.add_keys();
        key.set_name(row.Bytes(1));
        if (!row.IsNull(2)) {
          key.mutable_range()->set_start(row.Number(2));
          key.mutable_range()->set_stop(row.Number(3));
        }
        return absl::OkStatus();
      }));
  BF_RETURN_IF_ERROR(
      each("SELECT * FROM ledger_parts WHERE book = ?1 ORDER BY rowid",
           [&](const Row& row) { return database_->Parse(row, 1, *commit.mutable_ledger()); }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM fingerprints WHERE book = ?1", [&](const Row& row) {
    commit.add_confirmed(row.Number(1));
    commit.set_fingerprint(row.Number(2));
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM unkeyed WHERE book = ?1", [&](const Row& row) {
    commit.add_unkeyed()->set_position(row.Number(1));
    commit.mutable_unkeyed(0)->set_tasks(row.Number(2));
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(
      each("SELECT * FROM nonces WHERE book = ?1 ORDER BY time", [&](const Row& row) {
        commit.set_time(static_cast<int64_t>(row.Number(1)));
        commit.set_nonce(row.Bytes(2));
        return absl::OkStatus();
      }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM totals WHERE book = ?1", [&](const Row& row) {
    stored_pb::Commit::Totals& totals = *histogram(row).mutable_totals();
    totals.set_magnitude(row.Number(2));
    totals.set_weighted(row.Number(3) != 0);
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(
      each("SELECT * FROM blocks WHERE book = ?1 ORDER BY rowid", [&](const Row& row) {
        stored_pb::Commit::Block& block = *histogram(row).add_blocks();
        block.set_number(row.Number(2));
        return database_->Parse(row, 3, *block.mutable_labels());
      }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM dropped_blocks WHERE book = ?1", [&](const Row& row) {
    histogram(row).add_dropped(row.Number(2));
    return absl::OkStatus();
  }));
  const auto add_share = [&](const Row& row, bool removed) {
    stored_pb::Commit::Histogram& part = histogram(row);
    part.set_removed(removed);
    part.add_shares()->set_shard(row.Number(2));
    return database_->Parse(row, 3, *part.mutable_shares(0)->mutable_tiles());
  };
  BF_RETURN_IF_ERROR(each("SELECT * FROM removed_tiles WHERE book = ?1",
                          [&](const Row& row) { return add_share(row, /*removed=*/true); }));
  BF_RETURN_IF_ERROR(each("SELECT * FROM tiles WHERE book = ?1",
                          [&](const Row& row) { return add_share(row, /*removed=*/false); }));
  return each("SELECT * FROM charges WHERE book = ?1", [&](const Row& row) {
    stored_pb::Commit::Share& share = *histogram(row).add_shares();
    share.set_shard(row.Number(2));
    share.set_bytes(row.Number(3));
    return absl::OkStatus();
  });
}

}  // namespace binfleet
