#ifndef BINFLEET_CLIENT_CONNECTION_H_
#define BINFLEET_CLIENT_CONNECTION_H_

#include <functional>
#include <string>
#include <utility>

#include "client/options.h"
#include "rpc/channel.h"

namespace binfleet {

// The channel to a coordinator, and the policy for retries. Thread-safe.
class Connection {
 public:
  Connection(std::string address, ClientOptions options)
      : channel_(std::move(address), "binfleet.v1.Fleet", options.credentials),
        options_(std::move(options)) {}

  const Channel& channel() const { return channel_; }
  const ClientOptions& options() const { return options_; }

  // A check that fails once the caller interrupts. It must not outlive the connection.
  CancelCheck wait() const;

  // Repeats an attempt, with backoff, while it is UNAVAILABLE and `may_repeat`, if given, agrees.
  absl::Status Retry(const std::function<absl::Status()>& attempt,
                     const std::function<bool()>& may_repeat = nullptr) const;

  absl::Status Unary(const char* method, const google::protobuf::MessageLite& request,
                     google::protobuf::MessageLite& answer) const {
    return Retry([&] { return channel_.Unary(method, request, answer, wait()); });
  }

 private:
  const Channel channel_;
  const ClientOptions options_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CONNECTION_H_
