#ifndef BINFLEET_CORE_SHARED_TABLE_H_
#define BINFLEET_CORE_SHARED_TABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace binfleet {

// Numbers distinct values from zero, so that ledger entries can share them.
template <typename Value>
class SharedTable {
 public:
  using Pointer = std::shared_ptr<const Value>;

  // Returns the number of `value`, which is added if it is new.
  uint32_t Number(const Pointer& value) {
    const auto [found, added] = numbers_.try_emplace(value, all_.size());
    if (added) all_.push_back(value);
    return found->second;
  }

  // Forgets all but the first `size`.
  void Truncate(size_t size) {
    for (; all_.size() > size; all_.pop_back()) numbers_.erase(all_.back());
  }

  size_t size() const { return all_.size(); }
  const Pointer& operator[](size_t number) const { return all_[number]; }

 private:
  struct ByValue {
    bool operator()(const Pointer& a, const Pointer& b) const { return a != b && *a < *b; }
  };

  std::vector<Pointer> all_;
  std::map<Pointer, uint32_t, ByValue> numbers_;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_SHARED_TABLE_H_
