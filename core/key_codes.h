#ifndef BINFLEET_CORE_KEY_CODES_H_
#define BINFLEET_CORE_KEY_CODES_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/status.h"

namespace binfleet {

// Numbers the keys of rows from zero, in the order of first sight. key_of(row) is below `bound`,
// and may read codes[row] before that is set. on_new(key) is called once a key, and may refuse it.
template <typename KeyOf, typename OnNew>
absl::Status CodeKeys(uint64_t bound, KeyOf key_of, OnNew on_new, std::span<uint32_t> codes) {
  const auto code_rows = [&](auto& numbers) -> absl::Status {
    uint32_t count = 0;
    for (size_t row = 0; row < codes.size(); ++row) {
      const uint64_t key = key_of(row);
      uint32_t& number = numbers[key];  // From 1, so that a new key has 0.
      if (number == 0) {
        BF_RETURN_IF_ERROR(on_new(key));
        number = ++count;
      }
      codes[row] = number - 1;
    }
    return absl::OkStatus();
  };
  // A table is several times as fast as hashing, unless clearing it takes longer than the rows.
  if (bound <= std::max<uint64_t>(4 * codes.size(), 1024)) {
    std::vector<uint32_t> table(bound);
    return code_rows(table);
  }
  absl::flat_hash_map<uint64_t, uint32_t> hashed;
  return code_rows(hashed);
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_KEY_CODES_H_
