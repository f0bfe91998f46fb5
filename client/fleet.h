#ifndef BINFLEET_CLIENT_FLEET_H_
#define BINFLEET_CLIENT_FLEET_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/book.h"
#include "client/options.h"
#include "core/spec.h"

namespace binfleet {

// Mirrors the message of the same name, where its fields are explained.
struct FleetStatus {
  struct Worker {
    uint32_t id = 0;
    std::string address;
    std::string device;
    std::string model;
    uint64_t memory_budget = 0;
    uint64_t memory_used = 0;
    bool away = false;
    bool draining = false;
    std::string checkpoint_error;
  };
  struct Coordinator {
    std::string address;
    bool lead = false;
    uint64_t staged_bytes = 0;
    uint64_t routed_bytes = 0;
    uint64_t store_errors = 0;
    std::string store_error;
  };
  struct Merges {
    uint64_t nccl = 0;
    uint64_t grpc = 0;
    uint32_t nccl_ranks = 0;
    std::string nccl_error;
  };
  struct Fills {
    uint64_t tasks = 0;
    uint64_t rows = 0;
    uint64_t bytes = 0;
    uint64_t duplicates = 0;
    uint64_t failures = 0;
  };

  std::string version;
  std::vector<Worker> workers;
  Merges merges;
  uint64_t staged_bytes = 0;
  uint64_t backlog_bytes = 0;
  bool durable = false;
  uint64_t journal_bytes = 0;
  Fills fills;
  double uptime_seconds = 0;
  std::string http_url;
  uint64_t checkpoint_bytes = 0;
  uint64_t unloaded_bytes = 0;
  std::vector<Coordinator> coordinators;
  std::string database;
  std::string store;
  uint64_t term = 0;
  double commit_lag_seconds = 0;
  uint64_t fold_lag_entries = 0;
};

// A connection to a fleet. Thread-safe and cheap to copy; copies, and the books that they
// open, share the connection.
class Fleet {
 public:
  // Checks the form of HOST:PORT, or of HOST:PORT,HOST:PORT for several coordinators. The first
  // call makes the connection, to one of them, and calls go on to the next if that fails.
  static absl::StatusOr<Fleet> Connect(const std::string& address, ClientOptions options = {});

  // All of them, if there are several.
  const std::string& address() const;

  // With `exist_ok`, a book of that name is opened, and gains histograms as in Book::Add.
  absl::StatusOr<Book> CreateBook(const std::string& name, const std::vector<Booking>& histograms,
                                  bool exist_ok = false) const;
  // Makes a book that Book::NewRestoreTask fills, in as many tasks as its size calls for. Until the
  // last, it refuses reads and other fills, so a restore that is cut short is never taken for
  // whole. The thresholds of its transformed axes are kept, if it has them.
  absl::StatusOr<Book> BeginRestore(const std::string& name,
                                    const std::vector<Booking>& histograms) const;
  absl::StatusOr<Book> OpenBook(const BookRef& ref) const;
  absl::StatusOr<std::vector<BookSummary>> ListBooks() const;
  // As Book::Summarize, but with no backoff, and for at most `limit`.
  absl::StatusOr<BookSummary> PeekAtBook(const BookRef& ref, absl::Duration limit) const;

  // Returns the new generation. Handles and open tasks of the old one fail from now on.
  absl::StatusOr<Book> ResetBook(const BookRef& ref) const;
  absl::Status DeleteBook(const BookRef& ref) const;

  absl::StatusOr<FleetStatus> GetStatus() const;

  // Moves a worker's cells to the others, or to the store if they have no room, while fills go on,
  // and has it exit. Returns their bytes.
  absl::StatusOr<uint64_t> DrainWorker(uint32_t worker) const;
  // Removes a worker that is unreachable, before its timeout. Returns the names of the books that
  // lose cells with it, which happens only in a fleet that runs in memory.
  absl::StatusOr<std::vector<std::string>> RetireWorker(uint32_t worker) const;

 private:
  explicit Fleet(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FLEET_H_
