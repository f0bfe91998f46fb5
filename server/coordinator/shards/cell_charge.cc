#include "server/coordinator/shards/cell_charge.h"

#include <algorithm>
#include <utility>

#include "core/cell_memory.h"

namespace binfleet {
namespace {

// Beyond this, later tasks share an entry, and are refunded together.
constexpr size_t kMaxUnreported = 64;

// Lists are crowded once the arrays for all of them would take at most this many times as much.
constexpr uint64_t kMaxDenseBytesPerListed = 4;
// A promotion logs every tile of the shard. So it waits for lists of this part of the whole, or the
// log would grow with the square of the labels.
constexpr uint64_t kMaxShardBytesPerListed = 64;

// Of a task that is not in the log yet.
constexpr LogPosition kUnplaced = {UINT64_MAX, 0};

}  // namespace

uint64_t CellCharge::refundable() const {
  return unreported_.empty() ? 0 : bytes_ - std::min(bytes_, reported_.value_or(0));
}

uint64_t CellCharge::BytesAfter(const Growth& growth) const {
  return std::min(SaturatedSum(range_bytes_, growth.range_bytes),
                  SaturatedSum(bytes_, growth.max_bytes));
}

bool CellCharge::HasCrowdedLists(const Growth& growth) const {
  const auto ends_lists = [](const Unreported& one) { return one.bytes == Growth::kAllDense; };
  if (!reported_ || reported_listed_ == 0 || std::ranges::any_of(unreported_, ends_lists)) {
    return false;
  }
  const uint64_t all = SaturatedSum(range_bytes_, growth.range_bytes);
  const uint64_t dense = std::min(*reported_ - reported_listed_, all);
  return (all - dense) / kMaxDenseBytesPerListed <= reported_listed_ &&
         all / kMaxShardBytesPerListed <= reported_listed_;
}

void CellCharge::Add(const Growth& growth) {
  bytes_before_ = std::exchange(bytes_, BytesAfter(growth));
  range_bytes_ = SaturatedSum(range_bytes_, growth.range_bytes);
  if (growth.is_reported) unreported_.push_back({kUnplaced, growth.max_bytes});
}

void CellCharge::SetPosition(LogPosition last_change) {
  if (unreported_.size() > kMaxUnreported) {
    const uint64_t bytes = unreported_.back().bytes;
    unreported_.pop_back();
    unreported_.back().bytes = SaturatedSum(unreported_.back().bytes, bytes);
  }
  unreported_.back().position = last_change;
  Refund();  // The report may have come first.
}

void CellCharge::Undo(const Growth& growth) {
  if (range_bytes_ != UINT64_MAX) range_bytes_ -= growth.range_bytes;
  bytes_ = std::min(bytes_, bytes_before_);
  if (growth.is_reported) unreported_.pop_back();
}

void CellCharge::Report(LogPosition applied, uint64_t bytes, uint64_t listed_bytes) {
  // A worker that is replaying lacks changes whose charges have been forgotten.
  if (applied < reported_at_) return;
  reported_at_ = applied;
  reported_ = bytes;
  reported_listed_ = std::min(listed_bytes, bytes);
  Refund();
}

void CellCharge::Refund() {
  if (!reported_) return;
  std::erase_if(unreported_,
                [this](const Unreported& one) { return one.position <= reported_at_; });
  uint64_t bound = *reported_;
  for (const Unreported& one : unreported_) bound = SaturatedSum(bound, one.bytes);
  bytes_ = std::min(bytes_, bound);
}

}  // namespace binfleet
