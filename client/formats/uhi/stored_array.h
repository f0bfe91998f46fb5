// What each format gives a FileReader.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_STORED_ARRAY_H_
#define BINFLEET_CLIENT_FORMATS_UHI_STORED_ARRAY_H_

#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/cells/cell_row.h"
#include "client/formats/uhi/reader.h"
#include "core/status.h"

namespace binfleet {

// Arrays are written, and where possible read, in chunks of up to this many cells.
inline constexpr uint64_t kChunkCells = uint64_t{1} << 15;
// Chunks are compressed or inflated side by side, until they hold this many words.
inline constexpr uint64_t kRoundWords = uint64_t{1} << 22;

// The type to which a file's numbers are converted.
enum class NumberType : uint8_t { kFloat64, kInt64 };

inline NumberType TypeOf(Storage storage) {
  return storage == Storage::kInt64 ? NumberType::kInt64 : NumberType::kFloat64;
}

// Represents any int64, uint64 and double exactly.
using AnyNumber = long double;

inline absl::StatusOr<Word> ToWord(AnyNumber x, NumberType type) {
  if (type == NumberType::kFloat64) return AsWord(static_cast<double>(x));
  if (x >= -0x1p63L && x < 0x1p63L && x == std::trunc(x)) {
    return static_cast<Word>(static_cast<int64_t>(x));
  }
  return Invalid(static_cast<double>(x), " is not a 64-bit integer");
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

  // HDF5 may leave out numbers, which then have a fill value. So that a read takes time by what
  // the file holds, these say how many it leaves out and where the others are.
  virtual double CountUnstored() const { return 0; }
  virtual bool UnstoredAreZero() const { return true; }
  // Whether VisitStored is quicker than fetching every box. If so, the unstored numbers are zero.
  virtual bool IsMostlyUnstored() const { return false; }
  virtual absl::Status VisitStored(const std::function<absl::Status(const Box&)>& visit) const {
    return visit({std::vector<uint64_t>(shape().size()), shape()});
  }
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
