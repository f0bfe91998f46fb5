#include "server/coordinator/log/metadata_fold.h"

#include <array>
#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr uint64_t kLedgerPartBytes = uint64_t{4} << 20;

Database::Blob BlobOf(const google::protobuf::MessageLite& message) {
  return {message.SerializeAsString()};
}

absl::Status ApplyHistogram(Database& database, BookNumber book, uint64_t position,
                            const stored_pb::Commit::Histogram& histogram) {
  const uint64_t index = histogram.index();
  if (histogram.removed()) {
    BF_RETURN_IF_ERROR(database.Run(
        "INSERT INTO removed_tiles SELECT *, ?1 FROM tiles WHERE book = ?2 AND histogram = ?3",
        {position, book, index}));
    for (const char* sql : {"DELETE FROM totals WHERE book = ?1 AND histogram = ?2",
                            "DELETE FROM blocks WHERE book = ?1 AND histogram = ?2",
                            "DELETE FROM dropped_blocks WHERE book = ?1 AND histogram = ?2",
                            "DELETE FROM tiles WHERE book = ?1 AND histogram = ?2"}) {
      BF_RETURN_IF_ERROR(database.Run(sql, {book, index}));
    }
  }
  for (const uint64_t block : histogram.dropped()) {
    BF_RETURN_IF_ERROR(
        database.Run("INSERT INTO dropped_blocks VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
                     {book, index, block}));
  }
  for (const uint64_t block : histogram.refilled()) {
    BF_RETURN_IF_ERROR(database.Run(
        "DELETE FROM dropped_blocks WHERE book = ?1 AND histogram = ?2 AND number = ?3",
        {book, index, block}));
  }
  for (const stored_pb::Commit::Block& block : histogram.blocks()) {
    BF_RETURN_IF_ERROR(database.Run("INSERT INTO blocks VALUES (?1, ?2, ?3, ?4)",
                                    {book, index, block.number(), BlobOf(block.labels())}));
  }
  for (const stored_pb::Commit::Share& share : histogram.shares()) {
    const uint64_t shard = share.shard();
    if (!share.closed() && !share.has_tiles()) continue;
    BF_RETURN_IF_ERROR(
        share.closed()
            ? database.Run("DELETE FROM tiles WHERE book = ?1 AND histogram = ?2 AND shard = ?3",
                           {book, index, shard})
            : database.Run("INSERT INTO tiles VALUES (?1, ?2, ?3, ?4)",
                           {book, index, shard, BlobOf(share.tiles())}));
  }
  return absl::OkStatus();
}

absl::Status InsertKey(Database& database, BookNumber book, const v1::TaskKey& key) {
  const auto bound = [&key](uint64_t number) {
    return key.has_range() ? Database::Value(number) : Database::Value(nullptr);
  };
  return database.Run("INSERT INTO ledger VALUES (?1, ?2, ?3, ?4)",
                      {book, key.name(), bound(key.range().start()), bound(key.range().stop())});
}

absl::Status ForgetLedger(Database& database, BookNumber book) {
  for (const char* sql :
       {"DELETE FROM ledger WHERE book = ?1", "DELETE FROM ledger_parts WHERE book = ?1",
        "DELETE FROM fingerprints WHERE book = ?1", "DELETE FROM unkeyed WHERE book = ?1"}) {
    BF_RETURN_IF_ERROR(database.Run(sql, {book}));
  }
  return absl::OkStatus();
}

// Of a book that is gone, or that nobody can read any more.
absl::Status ForgetContents(Database& database, BookNumber book) {
  for (const char* sql :
       {"DELETE FROM nonces WHERE book = ?1", "DELETE FROM totals WHERE book = ?1",
        "DELETE FROM blocks WHERE book = ?1", "DELETE FROM dropped_blocks WHERE book = ?1",
        "DELETE FROM tiles WHERE book = ?1", "DELETE FROM removed_tiles WHERE book = ?1",
        "DELETE FROM charges WHERE book = ?1", "DELETE FROM shards WHERE book = ?1",
        "DELETE FROM checkpoints WHERE book = ?1"}) {
    BF_RETURN_IF_ERROR(database.Run(sql, {book}));
  }
  return ForgetLedger(database, book);
}

absl::Status ApplyCheckpoint(Database& database, const stored_pb::Checkpoint& checkpoint) {
  const std::array<Database::Value, 2> key = {checkpoint.book(), uint64_t{checkpoint.shard()}};
  BF_ASSIGN_OR_RETURN(const std::optional<uint64_t> found,
                      database.QueryNumber(
                          R"(UPDATE shards SET saved = ?3, saved_part = ?4
         WHERE book = ?1 AND shard = ?2 AND (saved, saved_part) <= (?3, ?4) RETURNING shard)",
                          {checkpoint.book(), uint64_t{checkpoint.shard()},
                           checkpoint.place().position(), uint64_t{checkpoint.place().part()}}));
  if (!found) return absl::OkStatus();  // Its book has gone.
  BF_RETURN_IF_ERROR(database.Run(
      R"(DELETE FROM removed_tiles WHERE book = ?1 AND shard = ?2 AND EXISTS (
           SELECT * FROM shards WHERE book = ?1 AND shard = ?2 AND
           (saved > removed_tiles.position OR (saved, saved_part) >= (last, last_part))))",
      key));
  if (!checkpoint.has_objects()) return absl::OkStatus();
  if (!checkpoint.objects().delta()) {
    BF_RETURN_IF_ERROR(database.Run("DELETE FROM checkpoints WHERE book = ?1 AND shard = ?2", key));
  }
  return database.Run(
      "INSERT INTO checkpoints VALUES (?1, ?2, ?3)",
      {checkpoint.book(), uint64_t{checkpoint.shard()}, BlobOf(checkpoint.objects())});
}

absl::Status ApplyServers(Database& database, const stored_pb::Entry& entry) {
  if (entry.has_start()) {
    BF_RETURN_IF_ERROR(database.Run("INSERT INTO starts VALUES (?1, ?2)",
                                    {entry.position(), entry.start().incarnation()}));
  }
  if (entry.has_joined()) {
    BF_RETURN_IF_ERROR(
        database.Run(R"(INSERT INTO workers VALUES (?1, ?2, NULL)
           ON CONFLICT (id) DO UPDATE SET profile = ?2, drained = NULL)",
                     {uint64_t{entry.joined().id()}, BlobOf(entry.joined().profile())}));
  }
  if (entry.has_departure()) {
    const uint64_t worker = entry.departure().worker();
    BF_RETURN_IF_ERROR(database.Run("UPDATE workers SET drained = ?1 WHERE id = ?2",
                                    {uint64_t{entry.departure().drained()}, worker}));
    BF_RETURN_IF_ERROR(database.Run("DELETE FROM shards WHERE shard = ?1", {worker}));
  }
  if (entry.has_capacity()) {
    BF_RETURN_IF_ERROR(database.Run(
        "INSERT INTO capacity VALUES (1, ?1) ON CONFLICT (id) DO UPDATE SET capacity = ?1",
        {BlobOf(entry.capacity())}));
  }
  return entry.has_checkpoint() ? ApplyCheckpoint(database, entry.checkpoint()) : absl::OkStatus();
}

}  // namespace

absl::Status MetadataFold::Apply(const stored_pb::Entry& entry) {
  // These read or remove what has been gathered.
  const stored_pb::Commit& commit = entry.commit();
  if (entry.removed() != 0 || entry.has_damage() || entry.has_departure() ||
      entry.has_checkpoint() || commit.has_edit() || commit.replaces_ledger() ||
      ledger_bytes_ >= kLedgerPartBytes) {
    BF_RETURN_IF_ERROR(Flush());
  }
  BF_RETURN_IF_ERROR(ApplyBooks(entry));
  // In format 1, a departure may follow a commit in one entry.
  if (entry.has_departure()) BF_RETURN_IF_ERROR(Flush());
  return ApplyServers(database_, entry);
}

absl::Status MetadataFold::ApplyBooks(const stored_pb::Entry& entry) {
  if (entry.removed() != 0) {
    BF_RETURN_IF_ERROR(database_.Run("DELETE FROM books WHERE number = ?1", {entry.removed()}));
    BF_RETURN_IF_ERROR(database_.Run("DELETE FROM edits WHERE book = ?1", {entry.removed()}));
    BF_RETURN_IF_ERROR(ForgetContents(database_, entry.removed()));
  }
  if (entry.has_booked()) {
    const v1::Book& book = entry.booked().description();
    BF_RETURN_IF_ERROR(database_.Run(
        "INSERT INTO books VALUES (?1, ?2, ?3, ?4, 0, NULL)",
        {entry.position(), book.ref().name(), BlobOf(book), uint64_t{entry.booked().restoring()}}));
  }
  for (const BookNumber book : entry.damage().books()) {
    BF_RETURN_IF_ERROR(
        database_.Run("UPDATE books SET damage = coalesce(damage, ?1) WHERE number = ?2",
                      {entry.damage().cause(), book}));
    BF_RETURN_IF_ERROR(ForgetContents(database_, book));
  }
  return entry.has_commit() ? ApplyCommit(entry.position(), entry.commit()) : absl::OkStatus();
}

absl::Status MetadataFold::ApplyCommit(uint64_t position, const stored_pb::Commit& commit) {
  const BookNumber book = commit.book();
  if (commit.has_edit()) {
    BF_RETURN_IF_ERROR(
        database_.Run("INSERT INTO edits VALUES (?1, ?2)", {book, BlobOf(commit.edit())}));
  }
  if (commit.replaces_ledger()) {
    BF_RETURN_IF_ERROR(ForgetLedger(database_, book));
    BF_RETURN_IF_ERROR(database_.Run("UPDATE books SET tasks = 0 WHERE number = ?1", {book}));
  }
  if (commit.restored()) {
    BF_RETURN_IF_ERROR(database_.Run("UPDATE books SET restoring = 0 WHERE number = ?1", {book}));
  }
  for (const v1::TaskKey& key : commit.keys()) BF_RETURN_IF_ERROR(InsertKey(database_, book, key));
  for (const uint64_t confirmed : commit.confirmed()) {
    BF_RETURN_IF_ERROR(database_.Run(
        R"(INSERT INTO fingerprints VALUES (?1, ?2, ?3)
           ON CONFLICT (book, position) DO UPDATE SET fingerprint = ?3)",
        {book, confirmed, commit.fingerprint()}));
  }
  for (const stored_pb::Commit::Histogram& histogram : commit.histograms()) {
    BF_RETURN_IF_ERROR(ApplyHistogram(database_, book, position, histogram));
  }
  Gather(position, commit);
  return absl::OkStatus();
}

void MetadataFold::Gather(uint64_t position, const stored_pb::Commit& commit) {
  Gathered& gathered = gathered_[commit.book()];
  gathered.tasks += commit.tasks();
  gathered.ledger.MergeFrom(commit.ledger());
  ledger_bytes_ += commit.ledger().ByteSizeLong() + commit.nonce().size();
  for (const stored_pb::Commit::Unkeyed& count : commit.unkeyed()) {
    gathered.unkeyed[count.position()] += count.tasks();
  }
  if (!commit.nonce().empty()) gathered.nonces[commit.time()] += commit.nonce();
  for (const stored_pb::Commit::Histogram& histogram : commit.histograms()) {
    if (histogram.has_totals()) gathered.totals[histogram.index()] = histogram.totals();
    for (const stored_pb::Commit::Share& share : histogram.shares()) {
      if (share.has_bytes()) gathered.charges[{histogram.index(), share.shard()}] = share.bytes();
    }
  }
  for (const stored_pb::Commit::Delivery& delivery : commit.deliveries()) {
    gathered.last[delivery.shard()] = {position, delivery.changes() - 1};
  }
}

absl::Status MetadataFold::Flush() {
  ledger_bytes_ = 0;
  for (const auto& [book, gathered] : std::exchange(gathered_, {})) {
    BF_RETURN_IF_ERROR(Write(book, gathered));
  }
  return absl::OkStatus();
}

absl::Status MetadataFold::Write(BookNumber book, const Gathered& gathered) {
  BF_RETURN_IF_ERROR(database_.Run("UPDATE books SET tasks = tasks + ?1 WHERE number = ?2",
                                   {gathered.tasks, book}));
  if (Database::Blob part = BlobOf(gathered.ledger); !part.bytes.empty()) {
    BF_RETURN_IF_ERROR(
        database_.Run("INSERT INTO ledger_parts VALUES (?1, ?2)", {book, std::move(part)}));
  }
  for (const auto& [position, tasks] : gathered.unkeyed) {
    BF_RETURN_IF_ERROR(database_.Run(
        R"(INSERT INTO unkeyed VALUES (?1, ?2, ?3)
           ON CONFLICT (book, position) DO UPDATE SET tasks = unkeyed.tasks + ?3)",
        {book, position, tasks}));
  }
  for (const auto& [time, nonces] : gathered.nonces) {
    const auto expired = static_cast<uint64_t>(time - absl::ToInt64Seconds(kNonceLifetime));
    BF_RETURN_IF_ERROR(
        database_.Run("INSERT INTO nonces VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
                      {book, static_cast<uint64_t>(time), Database::BlobView{nonces}}));
    BF_RETURN_IF_ERROR(
        database_.Run("DELETE FROM nonces WHERE book = ?1 AND time < ?2", {book, expired}));
  }
  for (const auto& [index, totals] : gathered.totals) {
    BF_RETURN_IF_ERROR(database_.Run(
        R"(INSERT INTO totals VALUES (?1, ?2, ?3, ?4)
           ON CONFLICT (book, histogram) DO UPDATE SET magnitude = ?3, weighted = ?4)",
        {book, uint64_t{index}, totals.magnitude(), uint64_t{totals.weighted()}}));
  }
  for (const auto& [key, bytes] : gathered.charges) {
    BF_RETURN_IF_ERROR(database_.Run(
        R"(INSERT INTO charges VALUES (?1, ?2, ?3, ?4)
           ON CONFLICT (book, histogram, shard) DO UPDATE SET bytes = ?4)",
        {book, uint64_t{key.first}, uint64_t{key.second}, bytes}));
  }
  for (const auto& [shard, last] : gathered.last) {
    BF_RETURN_IF_ERROR(database_.Run(
        R"(INSERT INTO shards VALUES (?1, ?2, ?3, ?4, 0, 0)
           ON CONFLICT (book, shard) DO UPDATE SET last = ?3, last_part = ?4)",
        {book, uint64_t{shard}, last.position, uint64_t{last.part}}));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
