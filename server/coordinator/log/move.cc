#include "server/coordinator/log/move.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/status.h"
#include "server/coordinator/log/file_names.h"
#include "server/coordinator/log/schema.h"
#include "server/coordinator/log/sql_log.h"
#include "server/storage/sqlite_database.h"

namespace binfleet {
namespace {

constexpr int kCopyThreads = 8;

struct Contents {
  uint64_t books = 0;
  std::string marker;
  std::vector<std::string> objects;
};

// Opening the log checks it, and brings its tables up to date.
absl::StatusOr<Contents> ReadContents(Directory& directory, ObjectStore& store) {
  BF_ASSIGN_OR_RETURN(const auto log, SqlLog::Open(directory, store, {.byte_limit = UINT64_MAX}));
  const FleetRecord& record = log->recovered();
  if (std::ranges::any_of(record.shards, &FleetRecord::Shard::awaits_import)) {
    return absl::FailedPreconditionError(
        "cells are still in the workers' directories of release 0.1.0; run the fleet once as it "
        "is, which imports them");
  }
  Contents contents = {record.books.size(), log->objects().MarkerName(),
                       log->objects().ListPinned()};
  return contents;
}

// Returns the bytes that it had to write.
absl::StatusOr<uint64_t> CopyObject(const std::string& name, ObjectStore& from, ObjectStore& to,
                                    bool may_exist) {
  std::string bytes;
  std::string copy;
  BF_RETURN_IF_ERROR(MissingIsLoss(from.Get(name, bytes), from, name));
  if (may_exist) {
    // Under another name, `to` may be `from`, so only a copy that is known to differ is deleted.
    const absl::Status read = to.Get(name, copy);
    if (!absl::IsDataLoss(read)) BF_RETURN_IF_ERROR(read);
    if (read.ok() && copy == bytes) return 0;
    BF_RETURN_IF_ERROR(to.Delete(name));
  }
  BF_RETURN_IF_ERROR(to.Put(name, std::array<std::string_view, 1>{bytes}));
  BF_RETURN_IF_ERROR(to.Get(name, copy));
  if (copy == bytes) return bytes.size();
  return absl::DataLossError(
      absl::StrCat(to.Describe(name), " differs from ", from.Describe(name)));
}

absl::StatusOr<uint64_t> CopyObjects(const std::vector<std::string>& names, ObjectStore& from,
                                     ObjectStore& to) {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> listed, to.List(""));
  const std::set<std::string> present(listed.begin(), listed.end());
  std::atomic<size_t> next = 0;
  std::atomic<uint64_t> copied = 0;
  const auto copy_some = [&]() -> absl::Status {
    for (size_t i = next++; i < names.size(); i = next++) {
      const absl::StatusOr<uint64_t> bytes =
          CopyObject(names[i], from, to, present.contains(names[i]));
      if (!bytes.ok()) next = names.size();
      BF_RETURN_IF_ERROR(bytes.status());
      copied += *bytes;
    }
    return absl::OkStatus();
  };
  std::array<std::future<absl::Status>, kCopyThreads> threads;
  for (auto& thread : threads) thread = std::async(std::launch::async, copy_some);
  absl::Status status;
  for (auto& thread : threads) status.Update(thread.get());
  BF_RETURN_IF_ERROR(status);
  return copied.load();
}

absl::Status CopyTable(const std::string& table, Database& from, Database& to) {
  std::vector<bool> is_number;
  std::vector<std::string> parameters;
  bool is_ordered = false;
  BF_RETURN_IF_ERROR(to.Query(
      R"(SELECT attname::text, (atttypid = 'int8'::regtype)::int FROM pg_attribute
         WHERE attrelid = convert_from(?1, 'UTF8')::regclass AND attnum > 0 ORDER BY attnum)",
      {table}, [&](const Database::Row& column) {
        is_ordered = column.Bytes(0) == "rowid";
        if (is_ordered) return absl::OkStatus();
        is_number.push_back(column.Number(1) != 0);
        parameters.push_back(absl::StrCat("?", is_number.size()));
        return absl::OkStatus();
      }));
  BF_RETURN_IF_ERROR(to.Run("DELETE FROM " + table, {}));
  const std::string insert =
      absl::StrCat("INSERT INTO ", table, " VALUES (", absl::StrJoin(parameters, ", "), ")");
  return from.Query(absl::StrCat("SELECT * FROM ", table, is_ordered ? " ORDER BY rowid" : ""), {},
                    [&](const Database::Row& row) {
                      std::vector<Database::Value> values(is_number.size());
                      for (int i = 0; i < std::ssize(values); ++i) {
                        if (row.IsNull(i)) continue;
                        values[i] = is_number[i] ? Database::Value(row.Number(i))
                                                 : Database::Blob{row.Bytes(i)};
                      }
                      return to.Run(insert, values);
                    });
}

absl::Status CopyTables(Directory& directory, const char* file, SqliteJournal journal,
                        Database& to) {
  BF_ASSIGN_OR_RETURN(const auto from, OpenSqlite(directory, file, journal));
  return from->Query("SELECT name FROM sqlite_master WHERE type = 'table'", {},
                     [&](const Database::Row& row) { return CopyTable(row.Bytes(0), *from, to); });
}

absl::Status HasFleet(const Database& database) {
  return absl::AlreadyExistsError(database.name() + " has another fleet; name an empty database");
}

absl::StatusOr<bool> IsSameFleet(Directory& directory, Database& database) {
  constexpr char kFleetId[] = "SELECT incarnation FROM starts ORDER BY position LIMIT 1";
  BF_ASSIGN_OR_RETURN(const auto metadata, OpenSqlite(directory, kMetadataName));
  BF_ASSIGN_OR_RETURN(const std::optional<uint64_t> here, metadata->QueryNumber(kFleetId));
  BF_ASSIGN_OR_RETURN(const std::optional<uint64_t> there, database.QueryNumber(kFleetId));
  return here == there;
}

absl::Status CopyDatabase(Directory& directory, Database& database) {
  return database.Transact([&]() -> absl::Status {
    // The lock keeps coordinators out until the commit.
    BF_ASSIGN_OR_RETURN(const std::optional<uint64_t> unused,
                        database.QueryNumber(
                            R"(UPDATE lease SET renewals = renewals + 1
                               WHERE process = 0 AND (SELECT head FROM fleet) = 0 RETURNING epoch)"));
    if (!unused) return HasFleet(database);
    BF_RETURN_IF_ERROR(CopyTables(directory, kLogName, SqliteJournal::kWriteAhead, database));
    BF_RETURN_IF_ERROR(CopyTables(directory, kMetadataName, SqliteJournal::kRollback, database));
    return database.Run("UPDATE lease SET epoch = greatest(epoch, (SELECT epoch FROM fleet))", {});
  });
}

absl::Status MarkMoved(Directory& directory, const Database& database) {
  BF_ASSIGN_OR_RETURN(const auto file, directory.Open(kMovedName, Directory::Mode::kCreate));
  BF_RETURN_IF_ERROR(file->Truncate(0));
  BF_RETURN_IF_ERROR(file->Write(0, database.name()));
  BF_RETURN_IF_ERROR(file->Sync());
  return directory.Sync();
}

// Empty if it has not been moved.
absl::StatusOr<std::optional<std::string>> ReadDestination(Directory& directory) {
  const auto file = directory.Open(kMovedName, Directory::Mode::kExisting);
  if (absl::IsNotFound(file.status())) return std::nullopt;
  BF_RETURN_IF_ERROR(file.status());
  std::string destination(4096, '\0');
  BF_ASSIGN_OR_RETURN(const size_t size, (*file)->Read(0, destination));
  return destination.substr(0, size);
}

}  // namespace

absl::StatusOr<MovedFleet> MoveFleet(Directory& directory, ObjectStore& from, Database& database,
                                     ObjectStore& to) {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> files, directory.List());
  if (std::ranges::count(files, kMetadataName) == 0) {
    return absl::NotFoundError(directory.path() + " is no coordinator's data directory");
  }
  BF_ASSIGN_OR_RETURN(const auto destination, ReadDestination(directory));
  if (destination && !destination->empty() && destination != database.name()) {
    BF_RETURN_IF_ERROR(CheckNotMoved(directory));
  }
  BF_RETURN_IF_ERROR(MigratePostgresTables(database));
  BF_ASSIGN_OR_RETURN(const auto head, database.QueryNumber("SELECT head FROM fleet"));
  if (head != 0) {
    if (!destination) return HasFleet(database);
    // After a move that broke off, a coordinator may have begun a new fleet there.
    BF_ASSIGN_OR_RETURN(const bool has_arrived, IsSameFleet(directory, database));
    if (!has_arrived) {
      return absl::AlreadyExistsError(absl::StrCat(
          database.name(), " has another fleet, and not the books in ", directory.path(),
          "; delete ", directory.PathOf(kMovedName), " and name an empty database"));
    }
    return absl::AlreadyExistsError(
        absl::StrCat(directory.path(), " has been moved to ", database.name(), " already"));
  }
  BF_ASSIGN_OR_RETURN(const Contents contents, ReadContents(directory, from));
  BF_ASSIGN_OR_RETURN(const uint64_t bytes, CopyObjects(contents.objects, from, to));
  BF_RETURN_IF_ERROR(to.Put(contents.marker, {}));
  // First, or a fleet could go on in both places, and delete the other's objects.
  BF_RETURN_IF_ERROR(MarkMoved(directory, database));
  BF_RETURN_IF_ERROR(CopyDatabase(directory, database));
  return MovedFleet{contents.books, bytes};
}

absl::Status CheckNotMoved(Directory& directory) {
  BF_ASSIGN_OR_RETURN(const auto destination, ReadDestination(directory));
  if (!destination) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the books in ", directory.path(), " have been moved to ", *destination,
                   ". If that move broke off, run it again, or delete ",
                   directory.PathOf(kMovedName), " to go on from here"));
}

}  // namespace binfleet
