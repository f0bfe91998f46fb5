// Who a caller is, and what they may do.
#ifndef BINFLEET_SERVER_RPC_TOKEN_TABLE_H_
#define BINFLEET_SERVER_RPC_TOKEN_TABLE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/clock.h"
#include "rpc/grants.h"

namespace binfleet {

// The grants of one token. It starts with none.
class Caller {
 public:
  // Whoever a daemon without credentials lets in.
  static Caller Trusted();
  // Another coordinator of the fleet.
  static Caller Peer();

  // The empty name stands for all books, since only the empty prefix covers it.
  bool May(Right right, const std::string& book) const;
  absl::Status Require(Right right, const std::string& book) const;
  absl::Status RequireOnSomeBook(Right right) const;

 private:
  friend class TokenTable;

  absl::Status Lacks(Right right, const std::string& where) const;

  std::vector<Grant> grants_;
};

// The tokens that a daemon takes. It follows changes to their file. Thread-safe.
class TokenTable {
 public:
  static absl::StatusOr<std::unique_ptr<TokenTable>> Open(std::string path);

  absl::StatusOr<Caller> Identify(const std::string& token) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  explicit TokenTable(std::string path) : path_(std::move(path)) {}

  absl::Status Load() ABSL_LOCKS_EXCLUDED(mutex_);
  void Reload() ABSL_LOCKS_EXCLUDED(mutex_);
  bool ReloadIsDue() ABSL_LOCKS_EXCLUDED(mutex_);
  Caller Find(const std::string& hash) const ABSL_LOCKS_EXCLUDED(mutex_);

  const std::string path_;

  absl::Mutex loading_;  // Taken first. Known tokens do not queue behind a slow file system.
  absl::Status trouble_ ABSL_GUARDED_BY(loading_);

  mutable absl::Mutex mutex_;
  std::vector<Grant> grants_ ABSL_GUARDED_BY(mutex_);
  MonotonicTime loaded_ ABSL_GUARDED_BY(mutex_) = MonotonicNow();
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_TOKEN_TABLE_H_
