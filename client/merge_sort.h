#ifndef BINFLEET_CLIENT_MERGE_SORT_H_
#define BINFLEET_CLIENT_MERGE_SORT_H_

#include <algorithm>
#include <cstddef>
#include <vector>

namespace binfleet {

// A stable sort that merges the ascending stretches of its input. Cells come sorted from each shard
// or file, so that takes a few passes at most.
template <typename Iterator, typename Less>
void MergeSort(Iterator begin, Iterator end, const Less& less) {
  std::vector<Iterator> starts;  // Of the sorted stretches that have yet to be merged.
  const auto merge_last_two = [&](Iterator stop) {
    std::inplace_merge(starts[starts.size() - 2], starts.back(), stop, less);
    starts.pop_back();
  };
  for (size_t count = 1; begin != end; ++count) {
    starts.push_back(begin);
    begin = std::is_sorted_until(begin, end, less);
    for (size_t carry = count; carry % 2 == 0; carry /= 2) merge_last_two(begin);
  }
  while (starts.size() > 1) merge_last_two(end);
}

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_MERGE_SORT_H_
