#include "kernels/sparse/sort_order.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace binfleet {
namespace {

constexpr size_t kMaxInsertionSort = 24;
// More buckets than this would miss the cache.
constexpr int kMaxBucketBits = 16;

void InsertionSort(std::span<PlacedNumber> items) {
  for (size_t i = 1; i < items.size(); ++i) {
    const PlacedNumber item = items[i];
    size_t place = i;
    for (; place > 0 && items[place - 1].number > item.number; --place) {
      items[place] = items[place - 1];
    }
    items[place] = item;
  }
}

void SortBucket(std::span<PlacedNumber> bucket);

// A radix sort from the top bits of the numbers' own range, with about a bucket for each. Scattered
// numbers then need one pass, however wide they are.
template <typename ItemAt>
void Distribute(const ItemAt& item_at, std::span<PlacedNumber> out) {
  uint64_t low = UINT64_MAX;
  uint64_t high = 0;
  for (size_t i = 0; i < out.size(); ++i) {
    low = std::min(low, item_at(i).number);
    high = std::max(high, item_at(i).number);
  }
  const int bits = std::min(static_cast<int>(std::bit_width(out.size())), kMaxBucketBits);
  const int shift = std::max(static_cast<int>(std::bit_width(high - low)) - bits, 0);
  std::vector<uint32_t> ends(((high - low) >> shift) + 1);
  for (size_t i = 0; i < out.size(); ++i) ++ends[(item_at(i).number - low) >> shift];
  uint32_t total = 0;
  uint32_t largest = 0;
  for (uint32_t& end : ends) {
    largest = std::max(largest, end);
    total += std::exchange(end, total);
  }
  for (size_t i = 0; i < out.size(); ++i) {
    out[ends[(item_at(i).number - low) >> shift]++] = item_at(i);
  }
  if (shift == 0) return;

  uint32_t first = 0;
  for (size_t i = 0; largest > kMaxInsertionSort && i < ends.size(); first = ends[i++]) {
    if (ends[i] - first > kMaxInsertionSort) SortBucket(out.subspan(first, ends[i] - first));
  }
  InsertionSort(out);  // No item has to leave its bucket.
}

void SortBucket(std::span<PlacedNumber> bucket) {
  if (std::ranges::is_sorted(bucket, {}, &PlacedNumber::number)) return;
  const std::vector<PlacedNumber> items(bucket.begin(), bucket.end());
  Distribute([&items](size_t i) { return items[i]; }, bucket);
}

}  // namespace

std::vector<PlacedNumber> SortOrder(std::span<const uint64_t> numbers) {
  std::vector<PlacedNumber> order(numbers.size());
  const auto item_at = [numbers](size_t i) { return PlacedNumber{numbers[i], i}; };
  if (std::ranges::is_sorted(numbers)) {
    for (size_t i = 0; i < order.size(); ++i) order[i] = item_at(i);
  } else {
    Distribute(item_at, order);
  }
  return order;
}

}  // namespace binfleet
