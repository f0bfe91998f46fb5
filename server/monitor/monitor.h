#ifndef BINFLEET_SERVER_MONITOR_MONITOR_H_
#define BINFLEET_SERVER_MONITOR_MONITOR_H_

#include <atomic>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/coordinator/service/coordinator.h"
#include "server/monitor/http_server.h"
#include "server/rpc/stream_limit.h"

namespace binfleet {

// Serves a coordinator's metrics and its page until it is destroyed, to those whom the
// authenticator lets read.
class Monitor {
 public:
  static absl::StatusOr<std::unique_ptr<Monitor>> Start(Listener listener,
                                                        const Authenticator& authenticator,
                                                        Coordinator& coordinator);
  ~Monitor() { stopping_ = true; }

 private:
  Monitor(const Authenticator& authenticator, Coordinator& coordinator, bool loopback_only);

  absl::StatusOr<HttpContent> Answer(const HttpRequest& request);
  absl::StatusOr<HttpContent> AnswerWithData(const HttpRequest& request, const Caller& caller);
  absl::StatusOr<HttpContent> AnswerWithPlot(const HttpRequest& request, BookState& book);
  std::vector<BookPtr> BooksOf(const Caller& caller) const;

  const Authenticator& authenticator_;
  Coordinator& coordinator_;
  const bool loopback_only_;
  StreamLimit plots_;
  std::atomic<bool> stopping_ = false;
  std::unique_ptr<HttpServer> server_;  // Last, since its threads use the rest.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_MONITOR_H_
