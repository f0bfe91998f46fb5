// The input makes the rows of a log, or a journal of format 1, which a coordinator recovers and
// replays. What is refused must be named, and what is taken must give the same books at the next
// start.
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "core/limits.h"
#include "core/status.h"
#include "google/protobuf/text_format.h"
#include "proto/spec_codec.h"
#include "server/coordinator/books/book_description.h"
#include "server/coordinator/log/log_table.h"
#include "server/coordinator/log/metadata_db.h"
#include "server/coordinator/service/coordinator.h"
#include "server/storage/frame.h"
#include "server/store/folder_store.h"
#include "spdlog/spdlog.h"
#include "tests/disk/memory_disks.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/specs.h"

namespace binfleet {
namespace {

enum Kind : uint8_t {
  kEntry,    // It gets the next position, and deliveries with no size or extent get their changes.
  kChange,   // For the deliveries from here on.
  kFrame,    // These two go among the changes as they are.
  kBytes,    //
  kNext,     // Starts another row, or another file of the journal.
  kMark,     //
  kFormat1,  // The input makes a journal.
  kKinds
};

constexpr uint64_t kFleet = 5;

absl::Status CheckIsQuick(const stored_pb::Entry& entry) {
  for (const auto* bookings :
       {&entry.booked().description().histograms(), &entry.commit().edit().added()}) {
    for (const v1::Booking& booking : *bookings) {
      if (IsSlow(booking.spec())) return Invalid("too many bins");
    }
  }
  for (const stored_pb::Commit::Histogram& histogram : entry.commit().histograms()) {
    for (const stored_pb::Commit::Block& block : histogram.blocks()) {
      // Up to the limit, a block's number is a fair claim to memory.
      if (block.number() > 1000 && block.number() < kMaxBlocks) return Invalid("too many blocks");
    }
  }
  return absl::OkStatus();
}

// A row's changes, or else a file of the journal.
void AppendEntry(stored_pb::Entry entry, const std::string& change, bool format1,
                 LogTable::Row& row) {
  EntryData data = {.frames = format1 ? "" : row.changes};
  for (int i = 0; i < entry.commit().deliveries_size(); ++i) {
    stored_pb::Commit::Delivery& delivery = *entry.mutable_commit()->mutable_deliveries(i);
    const size_t before = data.frames.size();
    Extents extents;
    for (uint32_t part = 0; part < std::min(delivery.changes(), 4U); ++part) {
      AppendInline(change, data, extents);
    }
    if (format1 && delivery.bytes() == 0) delivery.set_bytes(data.frames.size() - before);
    if (!format1 && delivery.extents().empty()) *delivery.mutable_extents() = extents;
  }
  if (format1) AppendFrame(entry, row.changes);
  row.changes = format1 ? row.changes + data.frames : data.frames;
  *row.group.add_entries() = std::move(entry);
}

// Its catalog has the first start, at position 1.
const Files& StartedDirectory() {
  static const Files& files = *[] {
    spdlog::set_level(spdlog::level::off);
    MemoryDisks disks({DiskState()});
    stored_pb::Entry start;
    start.set_position(1);
    start.mutable_start()->set_incarnation(kFleet);
    const auto list = [&](MetadataDb::EntrySink fold) { return fold(start); };
    Require(Require(MetadataDb::Open(disks.directory(0))).Fold(list));
    return new Files(disks.Now().disks[0].Visible());
  }();
  return files;
}

absl::Status WriteLog(absl::string_view input, Directory& directory) {
  const auto write = [&](const std::string& name, const std::string& bytes) {
    Require(Require(directory.Open(name, Directory::Mode::kCreate))->Write(0, bytes));
  };
  const std::vector<Part> parts = SplitParts(input, kKinds);
  const bool format1 = std::ranges::count(parts, size_t{kFormat1}, &Part::kind) > 0;
  uint64_t position = 2;
  std::map<uint64_t, LogTable::Row> rows;  // By their first positions.
  LogTable::Row* row = &rows[position];
  std::string change;
  for (const auto& [kind, bytes] : parts) {
    if (kind == kNext) row = &rows[position];
    if (kind == kChange) change = bytes;
    if (kind == kFrame) row->changes += FrameHeader(bytes) + bytes;
    if (kind == kBytes) row->changes += bytes;
    if (kind == kMark) write("synced", FormatFrame("synced") + FrameHeader(bytes) + bytes);
    if (stored_pb::Entry entry; kind == kEntry && entry.ParseFromString(bytes)) {
      BF_RETURN_IF_ERROR(CheckIsQuick(entry));
      if (entry.position() == 0) entry.set_position(position++);
      AppendEntry(std::move(entry), change, format1, *row);
    }
  }
  if (format1) {
    for (const auto& [first, file] : rows) {
      write(absl::StrFormat("%016d.journal", first), FormatFrame("journal") + file.changes);
    }
    return absl::OkStatus();
  }
  const std::unique_ptr<LogTable> table = Require(LogTable::Open(directory));
  for (const auto& [first, one] : rows) {
    if (!one.group.entries().empty()) BF_RETURN_IF_ERROR(table->Append(one));
  }
  return absl::OkStatus();
}

// As a loader does, a change at a time.
void ReplayAll(CommitLog& log, std::string& told) {
  for (const FleetRecord::Shard& shard : log.recovered().shards) {
    LogPosition after = shard.saved;
    while (true) {
      const auto changes = log.ReadChanges(shard.key, after, log.synced(), /*max_bytes=*/1);
      Require(changes.ok() || absl::IsDataLoss(changes.status()), "a shard is replayed, or lost");
      if (!changes.ok() || changes->empty()) break;
      for (const LoggedChange& change : *changes) {
        Require(std::exchange(after, change.position) < change.position && after <= shard.last,
                "a shard's changes come once, and in order");
        absl::StrAppend(&told, after.position, ".", after.part, " ", *change.bytes);
      }
    }
  }
}

// Returns all that the coordinator tells of its books.
absl::StatusOr<std::string> Start(Directory& directory, ObjectStore& store) {
  const CoordinatorEnvironment environment = {
      .directory = &directory, .store = &store, .start_loop = [](const LoopWork& /*work*/) {
        return std::make_unique<Loop>();
      }};
  BF_ASSIGN_OR_RETURN(const auto coordinator, Coordinator::Open({}, environment));
  coordinator->log->Maintain();
  coordinator->log->CollectGarbage();
  std::string told;
  for (const BookPtr& book : coordinator->catalog.List()) {
    told += SummarizeBook(*book).SerializeAsString();
    const SchemaPtr schema = book->schema();
    BookLedger::Cursor cursor = BookState::Locked(*book)->ledger.Begin(schema);
    cursor.entries = true;
    told += BookState::Locked(*book)->ledger.ListNext(cursor).SerializeAsString();
    told += TakeCut(*book, std::nullopt).status().ToString();
    for (const HistogramPtr& histogram : schema->histograms()) {
      told += histogram->blocks.List(histogram->blocks.now(), {}).status().ToString();
    }
  }
  ReplayAll(*coordinator->log, told);
  return told;
}

template <typename Message>
Part Parse(Kind kind, const std::string& text) {
  Message message;
  Require(google::protobuf::TextFormat::ParseFromString(text, &message), "a seed parses");
  return {kind, message.SerializeAsString()};
}

}  // namespace

absl::Status Fuzz(absl::string_view input) {
  const Files marker = {{absl::StrFormat("%016x-fleet", kFleet), ""}};
  MemoryDisks disks({DiskState(StartedDirectory()), DiskState(marker)});
  const std::unique_ptr<ObjectStore> store = NewFolderStore(disks.NewDirectory(1));
  BF_RETURN_IF_ERROR(WriteLog(input, disks.directory(0)));
  const absl::StatusOr<std::string> first = Start(disks.directory(0), *store);
  if (const absl::Status& status = first.status(); !status.ok()) {
    Require(absl::StrContains(status.message(), "disk0") ||
                absl::StrContains(status.message(), "journal is missing"),
            "an error names the file: " + status.ToString());
    return status;
  }
  Require(Require(Start(disks.directory(0), *store)) == *first, "a restart changes no book");
  return absl::OkStatus();
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::array<const google::protobuf::Message*, kKinds> prototypes{};
  prototypes.fill(&stored_pb::Entry::default_instance());
  prototypes[kChange] = &worker_pb::Change::default_instance();
  prototypes[kMark] = &stored_pb::Synced::default_instance();
  return MutateParts(prototypes, data, size, max_size, seed);
}

std::vector<std::string> Seeds() {
  const auto entry = [](const std::string& text) { return Parse<stored_pb::Entry>(kEntry, text); };
  stored_pb::Entry booked;
  v1::Book& book = *booked.mutable_booked()->mutable_description();
  *book.mutable_ref() = ToProto(BookRef{"book", 7, 1});
  const Axis x = Axis::Regular("x", 5000, 0, 1);
  *book.add_histograms() = ToProto(
      Booking{"a", {{Axis::StrCategory("process", {}, /*growth=*/true), x}}, Placement::kSharded});
  *book.add_histograms() = ToProto(Booking{"b", {{x}, Storage::kInt64}, Placement::kReplicated});
  const std::string filled = JoinParts({
      entry("joined { id: 1 profile { identity: 3 memory_budget: 1000000 } }"),
      {kEntry, booked.SerializeAsString()},
      Parse<worker_pb::Change>(kChange, "reserve { tiles: 0 }"),
      entry(R"(commit { book: 3 tasks: 1 keys { name: "a" range { start: 0 stop: 5 } }
          histograms { blocks { number: 1 labels { labels { text: "tt" } } }
                       shares { shard: 1 tiles { tiles: [1, 2] } } }
          deliveries { shard: 1 changes: 2 } })"),
      entry(R"(commit { book: 3 tasks: 1 nonce: "0123456789abcdef" time: 9000 keys { name: "b" }
          histograms { index: 1 totals { magnitude: 4 } shares { shard: 1 tiles { tiles: 0 } } }
          deliveries { shard: 1 previous { position: 4 part: 1 } changes: 1 } })"),
  });
  std::vector<std::string> seeds;
  for (const std::vector<Part>& more : std::vector<std::vector<Part>>{
           {Parse<stored_pb::Synced>(kMark, "position: 5"), {kBytes, std::string(40, '\0')}},
           {{kNext, ""}, entry("checkpoint { shard: 1 book: 3 place { position: 4 } }")},
           {entry(R"(checkpoint { shard: 1 book: 3 place { position: 4 part: 1 }
                                  objects { name: "c" parts: 1 delta: true } })")},
           {entry(R"(commit { book: 3 edit { removed: "b" } histograms { index: 1 removed: true } }
                     capacity { last_worker: 2 budgets: 1000000 })")},
           {entry("commit { book: 3 histograms { shares { shard: 1 closed: true } } }")},
           {entry("commit { book: 3 deliveries { shard: 2 } }")},  // With no changes.
           {entry("departure { worker: 1 } damage { books: 3 cause: 'retired' }")},
           {entry("removed: 3"), Parse<stored_pb::Entry>(kFrame, "position: 7")}}) {
    seeds.push_back(filled + JoinParts(more));
    seeds.push_back(filled + JoinParts(more) + JoinParts({{kFormat1, ""}}));
  }
  return seeds;
}

}  // namespace binfleet
