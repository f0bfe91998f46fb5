#ifndef BINFLEET_SERVER_RPC_STREAM_LIMIT_H_
#define BINFLEET_SERVER_RPC_STREAM_LIMIT_H_

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace binfleet {

// Counts the open calls of one kind. Thread-safe.
class StreamLimit {
 public:
  struct Return {
    void operator()(StreamLimit* limit) const { --limit->open_; }
  };
  using Permit = std::unique_ptr<StreamLimit, Return>;

  // `name` says in a refusal which limit it is.
  StreamLimit(int limit, std::string name) : limit_(limit), name_(std::move(name)) {}

  absl::StatusOr<Permit> Take() {
    const int before = open_++;
    Permit permit(this);
    if (before < limit_) return permit;
    return absl::UnavailableError(absl::StrCat(limit_, " calls are open, which is ", name_));
  }

 private:
  const int limit_;
  const std::string name_;
  std::atomic<int> open_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_STREAM_LIMIT_H_
