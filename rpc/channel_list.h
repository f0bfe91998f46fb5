#ifndef BINFLEET_RPC_CHANNEL_LIST_H_
#define BINFLEET_RPC_CHANNEL_LIST_H_

#include <atomic>
#include <deque>
#include <functional>
#include <string>

#include "absl/functional/function_ref.h"
#include "rpc/channel.h"

namespace binfleet {

// A channel to each of several coordinators. Calls go to one of them, until it fails. Each new list
// starts at the next address, and each process, also a forked one, at a random one. Thread-safe.
class ChannelList {
 public:
  // Takes "HOST:PORT,HOST:PORT". If that is malformed, calls fail with INVALID_ARGUMENT.
  ChannelList(const std::string& addresses, const std::string& service,
              const Credentials& credentials);

  // Without blanks.
  const std::string& addresses() const { return addresses_; }
  size_t size() const { return channels_.size(); }

  // Makes an attempt on one channel after another, each at most once, while they are UNAVAILABLE
  // and `may_repeat`, if given, agrees. It begins with `first`, if given. If several have failed,
  // the error has the cause of each.
  absl::Status TryInTurn(absl::FunctionRef<absl::Status(const Channel&)> attempt,
                         const std::function<bool()>& may_repeat = nullptr,
                         const Channel* first = nullptr) const;

 private:
  size_t IndexAt(size_t turn) const;
  void MoveOnFrom(size_t index) const;

  std::deque<Channel> channels_;
  std::string addresses_;
  mutable std::atomic<size_t> turn_;
};

// Sends a health check, which needs no token and takes no lock, so that a busy peer answers it too.
// DEADLINE_EXCEEDED means that the peer has been silent for `limit`.
absl::Status ProbePeer(const Channel& channel, absl::Duration limit, CancelCheck wait = nullptr);

}  // namespace binfleet

#endif  // BINFLEET_RPC_CHANNEL_LIST_H_
