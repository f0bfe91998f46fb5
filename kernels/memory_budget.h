#ifndef BINFLEET_KERNELS_MEMORY_BUDGET_H_
#define BINFLEET_KERNELS_MEMORY_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/bytes.h"

namespace binfleet {

// The bytes of cells that a device's stores may hold together. Thread-safe.
class MemoryBudget {
 public:
  // `device` names it in errors.
  MemoryBudget(std::string device, uint64_t limit) : device_(std::move(device)), limit_(limit) {}

  uint64_t limit() const { return limit_; }
  uint64_t used() const { return used_; }

  absl::Status Take(uint64_t bytes) {
    uint64_t used = used_;
    while (bytes <= limit_ - used) {
      if (used_.compare_exchange_weak(used, used + bytes)) return absl::OkStatus();
    }
    return Refuse(bytes, used);
  }
  void Release(uint64_t bytes) { used_ -= bytes; }

  // Whether Take would succeed now.
  absl::Status Check(uint64_t bytes) const {
    const uint64_t used = used_;
    return bytes <= limit_ - used ? absl::OkStatus() : Refuse(bytes, used);
  }

 private:
  absl::Status Refuse(uint64_t bytes, uint64_t used) const {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the cells need ", FormatBytes(bytes), " more, but ", device_, " has ",
        FormatBytes(limit_ - used), " left of its memory budget of ", FormatBytes(limit_)));
  }

  const std::string device_;
  const uint64_t limit_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_MEMORY_BUDGET_H_
