#include "server/coordinator/log/format1_journal.h"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "core/status.h"
#include "server/coordinator/log/replay.h"
#include "server/coordinator/log/segment_writer.h"
#include "server/storage/frame.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr size_t kImportedRowBytes = size_t{4} << 20;

// A file is named by the first position in it.
std::string JournalName(uint64_t first) { return absl::StrFormat("%016d.journal", first); }

absl::StatusOr<std::set<uint64_t>> ListJournal(const Directory& directory) {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
  std::set<uint64_t> files;
  for (const std::string& name : names) {
    uint64_t first = 0;
    if (absl::SimpleAtoi(absl::StripSuffix(name, ".journal"), &first) &&
        name == JournalName(first)) {
      files.insert(first);
    }
  }
  return files;
}

// An entry, and the changes of each of its deliveries.
struct Record {
  stored_pb::Entry entry;
  std::vector<std::vector<Packet>> changes;
};

absl::Status ReadRecord(FrameReader& frames, uint64_t position, Record& record) {
  BF_RETURN_IF_ERROR(frames.Read(record.entry));
  if (record.entry.position() != position) return frames.Damaged();
  record.changes.clear();
  for (const stored_pb::Commit::Delivery& delivery : record.entry.commit().deliveries()) {
    if (delivery.changes() == 0) return frames.Damaged();
    std::vector<Packet>& own = record.changes.emplace_back();
    while (own.size() < delivery.changes()) {
      std::string bytes;
      BF_RETURN_IF_ERROR(frames.Read(bytes));
      own.push_back(std::make_shared<const std::string>(std::move(bytes)));
    }
  }
  return absl::OkStatus();
}

uint64_t Chain(uint64_t hash, const std::string& change) {
  return XXH3_64bits_withSeed(change.data(), change.size(), hash);
}

class JournalImporter {
 public:
  JournalImporter(Directory& directory, LogTable& table, GarbageCollector& objects,
                  const FleetRecord& fleet, uint64_t folded)
      : directory_(directory), table_(table), objects_(objects), folded_(folded), head_(folded) {
    for (const FleetRecord::Shard& shard : fleet.shards) saved_[shard.key] = shard.saved;
  }

  absl::Status Run(const std::set<uint64_t>& files) {
    BF_ASSIGN_OR_RETURN(const uint64_t mark, ReadSyncedMark(directory_));
    for (const uint64_t first : files) BF_RETURN_IF_ERROR(ImportFile(first));
    if (mark > head_ || has_gap_) {
      return absl::DataLossError(
          absl::StrCat(damage_.empty() ? "a file of the journal is missing" : damage_,
                       ", and acknowledged tasks from position ", head_ + 1,
                       " on are in no other file; put the data directory back from a backup"));
    }
    BF_RETURN_IF_ERROR(InsertRow());
    BF_RETURN_IF_ERROR(Verify());
    return table_.SetHead(head_);
  }

 private:
  // A record that cannot be read is the end of the file. If it was needed, that shows later: as a
  // gap after `head_`, or when a shard is rebuilt.
  absl::Status ImportFile(uint64_t first) {
    BF_ASSIGN_OR_RETURN(const auto file, OpenWritten(directory_, JournalName(first)));
    BF_ASSIGN_OR_RETURN(const uint64_t size, file->Size());
    FrameReader frames(*file, 0, size);
    absl::Status status = frames.ReadFormat("journal");
    Record record;
    for (uint64_t position = first; status.ok() && !frames.done(); ++position) {
      status = ReadRecord(frames, position, record);
      if (!status.ok()) break;
      // A file is written only when those before it have been synced.
      has_gap_ = has_gap_ || position > head_ + 1;
      if (has_gap_) return absl::OkStatus();
      head_ = std::max(head_, position);
      if (position > copied_ && IsNeeded(record.entry)) BF_RETURN_IF_ERROR(Copy(record));
    }
    if (!absl::IsDataLoss(status)) return status;
    if (first <= head_ + 1) damage_ = std::string(status.message());
    return absl::OkStatus();
  }

  bool IsNeeded(const stored_pb::Entry& entry) const {
    return entry.position() > folded_ ||
           std::ranges::any_of(entry.commit().deliveries(), [&](const auto& delivery) {
             const auto saved = saved_.find({entry.commit().book(), delivery.shard()});
             return saved != saved_.end() &&
                    saved->second < LogPosition{entry.position(), delivery.changes() - 1};
           });
  }

  absl::Status Copy(Record& record) {
    copied_ = record.entry.position();
    uint64_t bytes = 0;
    for (const auto& delivery : record.entry.commit().deliveries()) bytes += delivery.bytes();
    std::optional<SegmentWriter> segment;
    if (bytes > kMaxInlineBytes) {
      record.entry.mutable_commit()->set_segment(
          segment.emplace(objects_.store(), *objects_.NewName()).name());
    }
    for (size_t i = 0; i < record.changes.size(); ++i) {
      auto& delivery = *record.entry.mutable_commit()->mutable_deliveries(static_cast<int>(i));
      delivery.clear_bytes();
      for (const Packet& change : record.changes[i]) {
        hash_ = Chain(hash_, *change);
        if (segment) {
          BF_RETURN_IF_ERROR(segment->Add(change, *delivery.mutable_extents()));
        } else {
          AppendInline(*change, data_, *delivery.mutable_extents());
        }
      }
    }
    if (segment) BF_RETURN_IF_ERROR(segment->Flush());
    entry_bytes_ += record.entry.ByteSizeLong();
    *group_.add_entries() = std::move(record.entry);
    return entry_bytes_ + data_.frames.size() < kImportedRowBytes ? absl::OkStatus() : InsertRow();
  }

  absl::Status InsertRow() {
    if (group_.entries().empty()) return absl::OkStatus();
    entry_bytes_ = 0;
    return table_.Insert({std::exchange(group_, {}), std::exchange(data_.frames, {})});
  }

  absl::Status Verify() {
    uint64_t hash = 0;
    BF_ASSIGN_OR_RETURN(const std::vector<uint64_t> rows, table_.ListRows());
    for (const uint64_t row : rows) {
      BF_ASSIGN_OR_RETURN(const stored_pb::Group group, table_.ReadGroup(row));
      BF_ASSIGN_OR_RETURN(const std::string changes, table_.ReadChanges(row));
      for (const stored_pb::Entry& entry : group.entries()) {
        BF_RETURN_IF_ERROR(HashChanges(entry.commit(), changes, hash));
      }
    }
    if (hash == hash_) return absl::OkStatus();
    return absl::InternalError("the copy of the journal in " + table_.name() + " differs from it");
  }

  absl::Status HashChanges(const stored_pb::Commit& commit, std::string_view row, uint64_t& hash) {
    for (const stored_pb::Commit::Delivery& delivery : commit.deliveries()) {
      for (const Extent& extent : delivery.extents()) {
        BF_ASSIGN_OR_RETURN(const auto changes, ReadExtent(commit, extent, row, objects_.store()));
        for (const Packet& change : changes) hash = Chain(hash, *change);
      }
    }
    return absl::OkStatus();
  }

  Directory& directory_;
  LogTable& table_;
  GarbageCollector& objects_;
  std::map<ShardKey, LogPosition> saved_;
  const uint64_t folded_;
  uint64_t head_;  // All positions up to here are folded, or have been read.
  uint64_t copied_ = 0;
  bool has_gap_ = false;
  std::string damage_;

  stored_pb::Group group_;  // The next row.
  EntryData data_;
  uint64_t entry_bytes_ = 0;
  uint64_t hash_ = 0;  // Of all changes that were copied.
};

}  // namespace

absl::StatusOr<bool> HasJournal(const Directory& directory) {
  BF_ASSIGN_OR_RETURN(const std::set<uint64_t> files, ListJournal(directory));
  return !files.empty();
}

absl::Status ImportJournal(Directory& directory, MetadataDb& metadata, LogTable& table,
                           ObjectStore& store) {
  BF_ASSIGN_OR_RETURN(const std::set<uint64_t> files, ListJournal(directory));
  BF_ASSIGN_OR_RETURN(const FleetRecord fleet, metadata.ReadFleet());
  // A fleet whose first start was never folded has served nobody.
  if (table.head() == 0 && !fleet.starts.empty()) {
    spdlog::info("moving the journal in {} into the log", directory.path());
    // No run of format 1 wrote objects, so the last can lend its name. An interrupted import may
    // have left some.
    GarbageCollector objects(store, fleet.starts);
    BF_ASSIGN_OR_RETURN(const GarbageCollector::Newer newer, objects.ListNewer());
    if (!newer.objects.empty()) return StoreIsNewer(directory.path());
    BF_RETURN_IF_ERROR(objects.Collect());
    BF_RETURN_IF_ERROR(store.Put(objects.MarkerName(), {}));
    BF_ASSIGN_OR_RETURN(const uint64_t folded, metadata.ReadFolded());
    BF_RETURN_IF_ERROR(JournalImporter(directory, table, objects, fleet, folded).Run(files));
  }
  for (const uint64_t first : files) BF_RETURN_IF_ERROR(directory.Remove(JournalName(first)));
  return directory.Sync();
}

}  // namespace binfleet
