#ifndef BINFLEET_SERVER_WORKER_SHELF_H_
#define BINFLEET_SERVER_WORKER_SHELF_H_

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "kernels/backend.h"
#include "server/change_codec.h"

namespace binfleet {

// A worker's share of every book. Thread-safe: one book is read while another is filled.
class Shelf {
 public:
  explicit Shelf(Backend& backend) : backend_(backend) {}

  // Skips a change that it has applied before. Once one has failed, so does every later change and
  // read of that book, for its cells are no longer whole.
  absl::Status Apply(const wire::Change& change) ABSL_LOCKS_EXCLUDED(mutex_);

  absl::StatusOr<std::unique_ptr<Scratch>> Gather(uint64_t book, const wire::TileList& tiles)
      ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<std::unique_ptr<Scratch>> Sum(uint64_t book, const wire::Window& window)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Store {
    std::shared_ptr<const Layout> layout;
    std::unique_ptr<CellStore> cells;
  };

  struct Share {
    absl::Mutex mutex;
    std::pair<uint64_t, uint32_t> applied ABSL_GUARDED_BY(mutex);  // Position and part.
    absl::Status health ABSL_GUARDED_BY(mutex);
    std::map<uint32_t, Store> stores ABSL_GUARDED_BY(mutex);
  };

  // A dropped book keeps its empty share, so that a repeated call cannot open it again.
  Share& ShareOf(uint64_t book) ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Status Change(Share& share, const wire::Change& change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(share.mutex);
  static absl::StatusOr<Store*> Find(Share& share, uint32_t histogram)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(share.mutex);

  // A store may find only at a read that an earlier change went wrong.
  static absl::StatusOr<std::unique_ptr<Scratch>> Noted(
      Share& share, absl::StatusOr<std::unique_ptr<Scratch>> read)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(share.mutex);

  Backend& backend_;
  absl::Mutex mutex_;
  std::map<uint64_t, Share> shares_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_SHELF_H_
