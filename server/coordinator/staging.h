#ifndef BINFLEET_SERVER_COORDINATOR_STAGING_H_
#define BINFLEET_SERVER_COORDINATOR_STAGING_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "server/coordinator/catalog.h"

namespace binfleet {

// Keeps open tasks, checked and routed, until they commit or are abandoned. Thread-safe: each task
// does its work on the thread that runs it.
class Staging {
 public:
  // Gives the next message of a task, or false if there is none.
  using Source = std::function<bool(v1::FillRequest&)>;

  Staging(const Catalog& catalog, const Journal& journal, uint64_t byte_limit);

  absl::StatusOr<v1::FillResponse> RunTask(const Source& source, const KeepWaiting& wait);

  uint64_t bytes() const { return bytes_; }

 private:
  class Task;

  const Catalog& catalog_;
  const Journal& journal_;
  const uint64_t byte_limit_;
  const std::unique_ptr<Backend> binner_;
  std::atomic<uint64_t> bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_STAGING_H_
