#ifndef BINFLEET_CLIENT_REPLAY_BUFFER_H_
#define BINFLEET_CLIENT_REPLAY_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "client/replay_file.h"
#include "rpc/packet.h"

namespace binfleet {

// The messages of one task, kept to be sent again: the first in memory, and the rest in a file.
// If the file fails, the task goes on with only its latest message.
class ReplayBuffer {
 public:
  explicit ReplayBuffer(size_t memory_limit) : memory_limit_(memory_limit) {}

  void Append(Packet packet);
  // Fails only if the buffer is, or now turns out to be, incomplete.
  absl::StatusOr<Packet> Get(size_t index);

  size_t size() const { return size_; }
  uint64_t memory_bytes() const { return first_bytes_ + (latest_ ? latest_->size() : 0); }
  // OK while it has every message, and else why not.
  const absl::Status& complete() const { return complete_; }

 private:
  absl::Status Keep(Packet packet);
  void GiveUp(absl::Status why);

  size_t memory_limit_;
  size_t size_ = 0;
  std::vector<Packet> first_;
  uint64_t first_bytes_ = 0;
  std::unique_ptr<ReplayFile> file_;  // The messages between `first_` and `latest_`.
  Packet latest_;
  absl::Status complete_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_REPLAY_BUFFER_H_
