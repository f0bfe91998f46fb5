// What each format gives a FileReader.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_STORED_ARRAY_H_
#define BINFLEET_CLIENT_FORMATS_UHI_STORED_ARRAY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/cells/strip.h"
#include "client/formats/uhi/reader.h"

namespace binfleet {

// How numbers are wanted in words.
enum class NumberType : uint8_t { kFloat64, kInt64 };

inline NumberType TypeOf(Storage storage) {
  return storage == Storage::kInt64 ? NumberType::kInt64 : NumberType::kFloat64;
}

// An array of numbers in a file.
class StoredArray {
 public:
  // Does the costly part of a read, on any thread. It gives the numbers in C order.
  using Decoder = std::function<absl::Status(std::span<Word>)>;

  virtual ~StoredArray() = default;

  virtual const std::vector<uint64_t>& shape() const = 0;
  // The boxes in which it is best read. Empty if any that are consecutive in C order will do.
  virtual std::vector<uint64_t> ChunkShape() const { return {}; }
  // The decoder is null if the file leaves the box out, as all zeros.
  virtual absl::StatusOr<Decoder> Fetch(const Box& box, NumberType type) = 0;
};

struct StoredArrays {
  std::map<std::string, std::unique_ptr<StoredArray>> storage;
  // The binfleet section's cells, if it has any: a row for each axis and each word of a cell.
  std::unique_ptr<StoredArray> exact;
};

struct StoredEntry {
  Description description;
  bool bare;
  std::function<absl::StatusOr<StoredArrays>()> open;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_STORED_ARRAY_H_
