#include "server/coordinator/log/replay.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/status.h"
#include "server/protocol/change_codec.h"
#include "server/storage/frame.h"

namespace binfleet {
namespace {

class Replayer {
 public:
  Replayer(LogTable& table, ObjectStore& store, ShardKey shard, LogPosition after, uint64_t until,
           uint64_t max_bytes)
      : table_(table),
        store_(store),
        shard_(shard),
        after_(after),
        until_(until),
        max_bytes_(max_bytes) {}

  absl::StatusOr<std::vector<LoggedChange>> Run(const LogIndex& index) {
    while (!done_) {
      const std::optional<LogIndex::Reference> next = index.FindNext(shard_, after_);
      if (!next) break;
      BF_ASSIGN_OR_RETURN(const stored_pb::Group group, table_.ReadGroup(*next->row));
      BF_ASSIGN_OR_RETURN(const std::string changes, table_.ReadChanges(*next->row));
      for (const stored_pb::Entry& entry : group.entries()) {
        if (!done_) BF_RETURN_IF_ERROR(TakeEntry(entry, changes));
      }
      if (done_ || after_ >= next->last) continue;
      return absl::DataLossError(
          absl::StrCat(table_.name(), " is damaged in the row of position ", *next->row));
    }
    return std::move(changes_);
  }

 private:
  absl::Status TakeEntry(const stored_pb::Entry& entry, std::string_view row_changes) {
    const stored_pb::Commit& commit = entry.commit();
    const auto delivery =
        std::ranges::find(commit.deliveries(), shard_.id, &stored_pb::Commit::Delivery::shard);
    if (commit.book() != shard_.book || delivery == commit.deliveries().end() ||
        entry.position() < after_.position) {
      return absl::OkStatus();
    }
    if (entry.position() > after_.position && LogPosition::Of(delivery->previous()) != after_) {
      return absl::DataLossError(
          absl::StrCat("the log lacks the entry of position ", delivery->previous().position()));
    }
    done_ = entry.position() > until_;
    LogPosition next = {entry.position()};
    for (const stored_pb::Commit::Extent& extent : delivery->extents()) {
      if (done_) return absl::OkStatus();
      const LogPosition first = next;
      next.part += extent.changes();
      if (LogPosition{next.position, next.part - 1} <= after_) continue;
      BF_ASSIGN_OR_RETURN(std::vector<Packet> read,
                          ReadExtent(commit, extent, row_changes, store_));
      for (uint32_t i = 0; i < read.size(); ++i) Take({first.position, first.part + i}, read[i]);
    }
    if (next.part == delivery->changes()) return absl::OkStatus();
    return absl::DataLossError(
        absl::StrCat("the entry of position ", entry.position(), " is damaged"));
  }

  void Take(LogPosition position, Packet& change) {
    if (position <= after_) return;
    after_ = position;
    bytes_ += Footprint(*change);
    done_ = bytes_ >= max_bytes_;
    changes_.push_back({position, std::move(change)});
  }

  LogTable& table_;
  ObjectStore& store_;
  const ShardKey shard_;
  LogPosition after_;
  const uint64_t until_;
  const uint64_t max_bytes_;
  std::vector<LoggedChange> changes_;
  uint64_t bytes_ = 0;
  bool done_ = false;
};

}  // namespace

absl::StatusOr<std::vector<LoggedChange>> ReplayShard(const LogIndex& index, LogTable& table,
                                                      ObjectStore& store, ShardKey shard,
                                                      LogPosition after, uint64_t until,
                                                      uint64_t max_bytes) {
  return Replayer(table, store, shard, after, until, max_bytes).Run(index);
}

absl::StatusOr<std::vector<Packet>> ReadExtent(const stored_pb::Commit& commit,
                                               const stored_pb::Commit::Extent& extent,
                                               std::string_view row_changes, ObjectStore& store) {
  const std::string object = PartName(commit.segment(), extent.part());
  std::string fetched;
  if (extent.has_part()) {
    BF_RETURN_IF_ERROR(MissingIsLoss(
        store.GetRange(object, {extent.offset(), extent.bytes()}, fetched), store, object));
  }
  std::string_view rest =
      extent.has_part()
          ? fetched
          : row_changes.substr(std::min<uint64_t>(extent.offset(), row_changes.size()),
                               extent.bytes());
  std::vector<Packet> changes;
  while (const std::optional<std::string_view> frame = TakeFrame(rest)) {
    changes.push_back(std::make_shared<const std::string>(*frame));
  }
  if (changes.size() == extent.changes()) return changes;
  return absl::DataLossError(
      absl::StrCat(extent.has_part() ? store.Describe(object) : "a row of the log", " is damaged"));
}

}  // namespace binfleet
