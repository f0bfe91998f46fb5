#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_ENTRIES_BUFFER_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_ENTRIES_BUFFER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "rpc/packet.h"

namespace binfleet {

// The arrays of one change of entries, while it grows. A value is copied only once, into the
// serialized change. A message's arrays would be zeroed and copied as they grew, and then again.
class EntriesBuffer {
 public:
  enum Field : uint8_t { kCells, kWeight, kSample };

  // Returns room for `bytes` more, which the caller must fill. It stays aligned for values of one
  // type.
  void* Extend(Field field, size_t bytes);

  // Empties the buffer. `head` is a serialized Change whose arrays have their types, and no data.
  Packet Take(const std::string& head);

  size_t bytes() const { return bytes_; }
  size_t memory_bytes() const { return memory_bytes_; }

 private:
  struct Piece {
    std::unique_ptr<char[]> data;  // NOLINT(*-avoid-c-arrays): a vector would zero it.
    size_t size = 0;
  };
  struct Array {
    std::vector<Piece> pieces;
    size_t size = 0;
    size_t room = 0;  // In the last piece.
  };

  std::array<Array, 3> arrays_;  // By Field.
  size_t bytes_ = 0;
  size_t memory_bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_ENTRIES_BUFFER_H_
