#include "server/coordinator/log/replay.h"

#include <algorithm>
#include <utility>

#include "core/status.h"

namespace binfleet {
namespace {

class Replayer {
 public:
  using Send = CommitLog::ChangeSink;
  using Lose = CommitLog::LossSink;

  Replayer(WorkerId worker, std::map<BookNumber, Gap> gaps, Send send, Lose lose)
      : worker_(worker), gaps_(std::move(gaps)), send_(send), lose_(lose) {}

  absl::Status Run(Directory& directory, std::span<const LogSegment> segments) {
    for (const LogSegment& segment : segments) {
      uint64_t last = 0;
      for (const auto& [book, gap] : gaps_) {
        if (gap.since <= segment.last) last = std::max(last, std::min(gap.until, segment.last));
      }
      SegmentReader reader(directory, {segment.first}, {segment.first - 1});
      while (reader.cursor().position < last) {
        // What cannot be read matters only if a book turns out to lack it.
        const absl::Status status = reader.Next();
        if (absl::IsDataLoss(status)) {
          unreadable_[segment.last] = {reader.cursor().position + 1, std::string(status.message())};
          break;
        }
        BF_RETURN_IF_ERROR(status);
        BF_RETURN_IF_ERROR(Take(reader));
      }
    }
    for (const auto& [book, gap] : gaps_) lose_(book, WhyMissing(gap.until));
    return absl::OkStatus();
  }

 private:
  struct Unreadable {
    uint64_t first;
    std::string cause;
  };

  absl::Status Take(const SegmentReader& reader) {
    const uint64_t position = reader.entry().position();
    const stored_pb::Commit& commit = reader.entry().commit();
    const auto found = gaps_.find(commit.book());
    const auto delivery =
        std::ranges::find(commit.deliveries(), worker_, &stored_pb::Commit::Delivery::worker);
    if (found == gaps_.end() || delivery == commit.deliveries().end()) return absl::OkStatus();
    Gap& gap = found->second;
    if (position < gap.after.position) return absl::OkStatus();
    if (position > gap.after.position && LogPosition::Of(delivery->previous()) != gap.after) {
      return End(commit.book(), WhyMissing(delivery->previous().position()));
    }
    absl::Status sent;
    const auto index = static_cast<int>(delivery - commit.deliveries().begin());
    const absl::Status read = reader.ReadChanges(index, [&](worker_pb::Change change) {
      const LogPosition place = LogPosition::Of(change);
      if (place <= gap.after || place >= gap.before || !sent.ok()) return;
      gap.after = place;
      sent = send_(std::move(change));
    });
    BF_RETURN_IF_ERROR(sent);
    if (absl::IsDataLoss(read)) return End(commit.book(), std::string(read.message()));
    BF_RETURN_IF_ERROR(read);
    if (position >= gap.until) gaps_.erase(found);
    return absl::OkStatus();
  }

  absl::Status End(BookNumber book, const std::string& cause) {
    gaps_.erase(book);
    lose_(book, cause);
    return absl::OkStatus();
  }

  std::string WhyMissing(uint64_t position) const {
    const auto found = unreadable_.lower_bound(position);
    if (found != unreadable_.end() && found->second.first <= position) return found->second.cause;
    return absl::StrCat("the journal's file with position ", position, " is missing");
  }

  const WorkerId worker_;
  std::map<BookNumber, Gap> gaps_;
  const Send send_;
  const Lose lose_;
  std::map<uint64_t, Unreadable> unreadable_;  // By the last position that it may hold.
};

}  // namespace

absl::Status ReplaySegments(Directory& directory, std::span<const LogSegment> segments,
                            WorkerId worker, std::map<BookNumber, Gap> gaps,
                            CommitLog::ChangeSink send, CommitLog::LossSink lose) {
  return Replayer(worker, std::move(gaps), send, lose).Run(directory, segments);
}

}  // namespace binfleet
