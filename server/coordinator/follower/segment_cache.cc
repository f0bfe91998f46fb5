#include "server/coordinator/follower/segment_cache.h"

#include <algorithm>
#include <iterator>

namespace binfleet {
namespace {

constexpr absl::Duration kLifetime = absl::Seconds(30);

}  // namespace

void SegmentCache::Insert(const RoutedTask& task) {
  {
    const absl::MutexLock lock(&mutex_);
    by_age_.emplace_back(clock_.Now(), task.segment);
    for (const RoutedHistogram& histogram : task.histograms) {
      for (const ShardPayload& payload : histogram.payloads) {
        auto next = payload.changes.begin();
        for (const Extent& extent : payload.extents) {
          extents_[{PartName(task.segment, extent.part()), extent.offset()}] = {
              extent.bytes(), {next, next + extent.changes()}};
          next += extent.changes();
          bytes_ += extent.bytes();
        }
      }
    }
  }
  Expire();
}

void SegmentCache::Erase(const std::string& segment) {
  const absl::MutexLock lock(&mutex_);
  EraseLocked(segment);
}

void SegmentCache::EraseLocked(const std::string& segment) {
  const std::string prefix = segment + ".";
  auto one = extents_.lower_bound({prefix, 0});
  for (; one != extents_.end() && one->first.first.starts_with(prefix); one = extents_.erase(one)) {
    bytes_ -= one->second.bytes;
  }
}

std::vector<Packet> SegmentCache::Take(const worker_pb::Slice& slice) {
  const worker_pb::ObjectRange& range = slice.range();
  std::vector<Packet> changes;
  const absl::MutexLock lock(&mutex_);
  // The lead joins the extents of histograms that follow one another.
  for (uint64_t taken = 0; taken < range.count();) {
    auto found = extents_.extract({range.name(), range.offset() + taken});
    if (found.empty()) return {};
    taken += found.mapped().bytes;
    bytes_ -= found.mapped().bytes;
    std::ranges::move(found.mapped().changes, std::back_inserter(changes));
  }
  if (changes.size() != slice.changes()) changes.clear();
  return changes;
}

void SegmentCache::Expire() {
  const absl::MutexLock lock(&mutex_);
  for (; !by_age_.empty(); by_age_.pop_front()) {
    if (bytes_ <= byte_limit_ && clock_.Now() - by_age_.front().first < kLifetime) return;
    EraseLocked(by_age_.front().second);
  }
}

}  // namespace binfleet
