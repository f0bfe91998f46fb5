// The input makes a log, which a coordinator recovers, applies and replays. What is refused must
// be named, and what is taken must give the same books at the next start.
#include <array>

#include "core/limits.h"
#include "core/status.h"
#include "google/protobuf/text_format.h"
#include "proto/spec_codec.h"
#include "server/coordinator/books/book_description.h"
#include "server/coordinator/log/metadata_db.h"
#include "server/coordinator/service/coordinator.h"
#include "spdlog/spdlog.h"
#include "tests/disk/memory_disks.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/specs.h"

namespace binfleet {
namespace {

enum Kind : uint8_t {
  kEntry,    // It gets the next position, and deliveries with no size get their changes.
  kChange,   // For the deliveries from here on.
  kFrame,    // These two go into the segment as they are.
  kBytes,    //
  kSegment,  // Starts another.
  kMark,
  kKinds
};

absl::Status AppendRecord(stored_pb::Entry entry, const std::string& change, std::string& segment) {
  for (const v1::Booking& booking : entry.booked().description().histograms()) {
    if (IsSlow(booking.spec())) return Invalid("too many bins");
  }
  for (const stored_pb::Commit::Histogram& histogram : entry.commit().histograms()) {
    for (const stored_pb::Commit::Block& block : histogram.blocks()) {
      // Up to the limit, a block's number is a fair claim to memory.
      if (block.number() > 1000 && block.number() < kMaxBlocks) return Invalid("too many blocks");
    }
  }
  std::string changes;
  for (int i = 0; i < entry.commit().deliveries_size(); ++i) {
    stored_pb::Commit::Delivery& delivery = *entry.mutable_commit()->mutable_deliveries(i);
    const size_t before = changes.size();
    for (uint32_t part = 0; part < std::min(delivery.changes(), 4U); ++part) {
      changes += FrameHeader(change) + change;
    }
    if (delivery.bytes() == 0) delivery.set_bytes(changes.size() - before);
  }
  AppendFrame(entry, segment);
  segment += changes;
  return absl::OkStatus();
}

absl::StatusOr<Files> MakeFiles(absl::string_view input) {
  static const Files& empty_catalog = *[] {
    spdlog::set_level(spdlog::level::off);
    MemoryDisks disks({DiskState()});
    Require(MetadataDb::Open(disks.directory(0)));
    return new Files(disks.Now().disks[0].Visible());
  }();
  Files files = empty_catalog;
  uint64_t position = 1;
  std::string* segment = nullptr;
  std::string change;
  for (const auto& [kind, bytes] : SplitParts(input, kKinds)) {
    if (segment == nullptr || kind == kSegment) {
      segment = &(files[SegmentName(position)] = FormatFrame(kSegmentKind));
    }
    if (kind == kChange) change = bytes;
    if (kind == kFrame) *segment += FrameHeader(bytes) + bytes;
    if (kind == kBytes) *segment += bytes;
    if (kind == kMark) files["synced"] = FormatFrame("synced") + FrameHeader(bytes) + bytes;
    if (stored_pb::Entry entry; kind == kEntry && entry.ParseFromString(bytes)) {
      if (entry.position() == 0) entry.set_position(position++);
      BF_RETURN_IF_ERROR(AppendRecord(std::move(entry), change, *segment));
    }
  }
  return files;
}

// For each worker, as if it came back with its last checkpoints.
void ReplayAll(Coordinator& coordinator, std::string& told) {
  const std::vector<Progress> all = Require(coordinator.log->SyncAndApply());
  std::map<WorkerId, worker_pb::RegisterRequest> requests;
  for (const Progress& progress : all) {
    *(*requests[progress.worker].mutable_shares())[progress.book].mutable_applied() =
        progress.saved.ToProto();
  }
  for (const auto& [worker, request] : requests) {
    const RejoinPlan plan = Require(PlanRejoin(worker, request, all, coordinator.catalog));
    std::map<BookNumber, Gap> gaps = plan.gaps;
    const auto send = [&](const worker_pb::Change& change) {
      Require(gaps.contains(change.book()) && gaps[change.book()].after < LogPosition::Of(change),
              "a book's changes come once, in order, and not after its loss");
      gaps[change.book()].after = LogPosition::Of(change);
      absl::StrAppend(&told, change.position(), ".", change.part(), " ");
      return absl::OkStatus();
    };
    const auto lose = [&](BookNumber book, const std::string&) { gaps.erase(book); };
    Require(coordinator.log->Replay(worker, plan.gaps, send, lose));
    for (const auto& [book, gap] : gaps) {
      Require(gap.after.position >= gap.until, "a book is replayed to its end, or lost");
    }
  }
}

// Returns all that the coordinator tells of its books.
absl::StatusOr<std::string> Start(Directory& directory) {
  BF_ASSIGN_OR_RETURN(const auto coordinator, Coordinator::Open({}, ConnectByGrpc({}), &directory));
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
  ReplayAll(*coordinator, told);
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
  BF_ASSIGN_OR_RETURN(const Files files, MakeFiles(input));
  MemoryDisks disks({DiskState(files)});
  const absl::StatusOr<std::string> first = Start(disks.directory(0));
  if (!first.ok()) {
    Require(first.status().message().find("disk0/") != absl::string_view::npos,
            "an error names the file: " + first.status().ToString());
    return first.status();
  }
  Require(Require(Start(disks.directory(0))) == *first, "a restart changes no book");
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
      entry("start { incarnation: 5 }"),
      entry("joined { id: 1 profile { identity: 3 memory_budget: 1000000 durable: true } }"),
      {kEntry, booked.SerializeAsString()},
      Parse<worker_pb::Change>(kChange, "reserve { tiles: 0 }"),
      entry(R"(commit { book: 3 tasks: 1 keys { name: "a" range { start: 0 stop: 5 } }
          histograms { blocks { number: 1 labels { labels { text: "tt" } } }
                       shares { worker: 1 tiles { tiles: [1, 2] } } }
          deliveries { worker: 1 changes: 2 } })"),
      entry(R"(commit { book: 3 tasks: 1 nonce: "0123456789abcdef" time: 9000 keys { name: "b" }
          histograms { index: 1 totals { magnitude: 4 } shares { worker: 1 tiles { tiles: 0 } } }
          deliveries { worker: 1 previous { position: 4 part: 1 } changes: 1 } })"),
  });
  std::vector<std::string> seeds;
  for (const std::vector<Part>& more : std::vector<std::vector<Part>>{
           {Parse<stored_pb::Synced>(kMark, "position: 5"), {kBytes, std::string(40, '\0')}},
           {{kSegment, ""}, entry("checkpoint { worker: 1 book: 3 place { position: 4 } }")},
           {entry("commit { book: 3 histograms { shares { worker: 1 closed: true } } }")},
           {entry("commit { book: 3 deliveries { worker: 2 } }")},  // With no changes.
           {entry("departure { worker: 1 } damage { books: 3 cause: 'retired' }")},
           {entry("removed: 3"), Parse<stored_pb::Entry>(kFrame, "position: 7")}}) {
    seeds.push_back(filled + JoinParts(more));
  }
  return seeds;
}

}  // namespace binfleet
