#ifndef BINFLEET_CLIENT_CONNECTION_H_
#define BINFLEET_CLIENT_CONNECTION_H_

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "client/options.h"
#include "rpc/channel_list.h"

namespace binfleet {

// The channels to a fleet's coordinators, and the policy for retries. Thread-safe.
class Connection {
 public:
  using Attempt = std::function<absl::Status(const Channel&)>;

  // What a call has learned of the coordinators. An upload keeps it from one message to the next.
  struct Route {
    const Channel* open = nullptr;  // Where an attempt has succeeded, and the next must begin.
    std::map<const Channel*, int> silences;  // How often each has not answered a probe.
  };

  Connection(const std::string& addresses, ClientOptions options)
      : channels_(addresses, "binfleet.v1.Fleet", options.credentials),
        options_(std::move(options)) {}

  const ChannelList& channels() const { return channels_; }
  const ClientOptions& options() const { return options_; }

  // A check that fails once the caller interrupts. It must not outlive the connection.
  CancelCheck wait() const;

  // Repeats an attempt while it is UNAVAILABLE and `may_repeat`, if given, agrees: at once at the
  // other addresses, and then with backoff.
  absl::Status Retry(const Attempt& attempt, const std::function<bool()>& may_repeat,
                     Route& route) const;
  absl::Status Retry(const Attempt& attempt,
                     const std::function<bool()>& may_repeat = nullptr) const {
    Route route;
    return Retry(attempt, may_repeat, route);
  }

  // Sets `*unsure` if an attempt may have taken effect before the one that was answered.
  absl::Status Unary(const char* method, const google::protobuf::MessageLite& request,
                     google::protobuf::MessageLite& answer, bool* unsure = nullptr) const;

 private:
  const ChannelList channels_;
  const ClientOptions options_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CONNECTION_H_
