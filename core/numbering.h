#ifndef BINFLEET_CORE_NUMBERING_H_
#define BINFLEET_CORE_NUMBERING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/label.h"

namespace binfleet {

// Numbers labels, or blocks, from zero in the order in which they are first seen.
template <typename Key>
class Numbering {
 public:
  Numbering() = default;

  // If a key is repeated, Find returns its first position. The repeats still take a number each.
  explicit Numbering(const std::vector<Key>& keys) : keys_(keys) {
    for (size_t i = 0; i < keys.size(); ++i) numbers_.try_emplace(keys[i], i);
  }

  uint64_t Number(const Key& key) {
    const auto [entry, added] = numbers_.try_emplace(key, keys_.size());
    if (added) keys_.push_back(key);
    return entry->second;
  }

  std::optional<uint64_t> Find(const Key& key) const {
    const auto entry = numbers_.find(key);
    return entry == numbers_.end() ? std::nullopt : std::optional(entry->second);
  }

  const std::vector<Key>& keys() const { return keys_; }
  size_t size() const { return keys_.size(); }

 private:
  std::vector<Key> keys_;
  absl::flat_hash_map<Key, uint64_t, LabelHash> numbers_;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_NUMBERING_H_
