#include "client/spare_buffers.h"

#include <array>
#include <atomic>
#include <memory>
#include <utility>

#include "proto/column_codec.h"

namespace binfleet {
namespace {

// malloc reuses smaller buffers by itself.
constexpr size_t kMinSpareBytes = size_t{128} << 10;
constexpr size_t kMaxSpareBytes = 2 * kBatchBytes;

// Enough for a task of a million weighted rows.
std::array<std::atomic<std::string*>, 16> spares;

std::string TakeSpare() {
  for (std::atomic<std::string*>& slot : spares) {
    const std::unique_ptr<std::string> spare(slot.exchange(nullptr));
    if (spare != nullptr) return std::move(*spare);
  }
  return {};
}

}  // namespace

void ReserveFromSpares(std::string& buffer, size_t bytes) {
  if (bytes <= buffer.capacity()) return;
  if (bytes >= kMinSpareBytes && bytes <= kMaxSpareBytes) {
    // One that is too small is freed, so the spares grow to the sizes in use.
    if (std::string spare = TakeSpare(); spare.capacity() >= bytes) {
      spare.assign(buffer);
      buffer.swap(spare);
      return;
    }
  }
  buffer.reserve(bytes + bytes / 16);  // The next message may be a little longer.
}

void KeepAsSpare(std::string buffer) {
  if (buffer.capacity() < kMinSpareBytes || buffer.capacity() > kMaxSpareBytes) return;
  auto spare = std::make_unique<std::string>(std::move(buffer));
  for (std::atomic<std::string*>& slot : spares) {
    // A buffer that was in the slot moves on to the next.
    spare.reset(slot.exchange(spare.release()));
    if (spare == nullptr) return;
  }
}

}  // namespace binfleet
