#include "server/monitor/monitor.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "core/status.h"
#include "server/monitor/metrics.h"
#include "server/monitor/page_data.h"
#include "server/monitor/page_files.h"

namespace binfleet {
namespace {

constexpr int kMaxOpenPlots = 4;
// A plot holds back its book's changes, so it soon gives up on a worker that is away.
constexpr absl::Duration kPlotWorkerTimeout = absl::Seconds(1);

constexpr char kJsonType[] = "application/json";

// A Host header has a port, or has none.
bool NamesLoopback(const std::string& host) {
  return HostPort::Parse(host).value_or(HostPort{host}).loopback();
}

absl::StatusOr<std::string> ArgumentOf(const HttpRequest& request, const std::string& name) {
  const auto found = request.query.find(name);
  if (found == request.query.end()) return Invalid("the query lacks '", name, "'");
  return found->second;
}

// The query is histogram=NAME&axis=POSITION, and POSITION=LABEL for each pick.
absl::StatusOr<PlotRequest> PlotRequestOf(const HttpRequest& request) {
  PlotRequest plot;
  BF_ASSIGN_OR_RETURN(plot.histogram, ArgumentOf(request, "histogram"));
  for (const auto& [name, value] : request.query) {
    if (size_t axis = 0; absl::SimpleAtoi(name, &axis)) plot.picks[axis] = value;
    if (name == "axis" && !absl::SimpleAtoi(value, &plot.axis.emplace())) {
      return Invalid("the axis is given by its position, and not as '", value, "'");
    }
  }
  return plot;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Monitor>> Monitor::Start(Listener listener,
                                                        const Authenticator& authenticator,
                                                        Coordinator& coordinator) {
  std::unique_ptr<Monitor> monitor(new Monitor(
      authenticator, coordinator, !authenticator.secured() && listener.address().loopback()));
  const auto answer = [&self = *monitor](const HttpRequest& request) {
    return self.Answer(request);
  };
  BF_ASSIGN_OR_RETURN(monitor->server_,
                      HttpServer::Start(std::move(listener), authenticator, answer));
  return monitor;
}

Monitor::Monitor(const Authenticator& authenticator, Coordinator& coordinator, bool loopback_only)
    : authenticator_(authenticator),
      coordinator_(coordinator),
      loopback_only_(loopback_only),
      plots_(kMaxOpenPlots, "the limit for plots") {}

absl::StatusOr<HttpContent> Monitor::Answer(const HttpRequest& request) {
  BF_RETURN_IF_ERROR(authenticator_.CheckUser(request.peer, request.local));
  // A web site can point its own name at 127.0.0.1, and a browser then lets it read the answers.
  if (loopback_only_ && !NamesLoopback(request.host)) {
    return absl::PermissionDeniedError(
        "without credentials, this fleet answers only to localhost, 127.x.x.x or [::1]");
  }
  const std::string path = request.path == "/" ? "/index.html" : request.path;
  for (const PageFile& file : PageFiles()) {
    if (path != "/" + std::string(file.name)) continue;
    return HttpContent{std::string(file.type), std::string(file.text)};
  }
  if (authenticator_.secured() && request.authorization.empty()) {
    return absl::UnauthenticatedError("this fleet takes a token: Authorization: Bearer TOKEN");
  }
  BF_ASSIGN_OR_RETURN(const Caller caller, authenticator_.Identify(request.authorization));
  BF_RETURN_IF_ERROR(caller.RequireOnSomeBook(Right::kRead));
  return AnswerWithData(request, caller);
}

absl::StatusOr<HttpContent> Monitor::AnswerWithData(const HttpRequest& request,
                                                    const Caller& caller) {
  if (request.path == "/metrics") {
    return HttpContent{"text/plain; version=0.0.4", FormatMetrics(coordinator_, BooksOf(caller))};
  }
  if (request.path == "/data/status") {
    return HttpContent{kJsonType, StatusJson(coordinator_, BooksOf(caller))};
  }
  if (request.path != "/data/histograms" && request.path != "/data/coverage" &&
      request.path != "/data/plot") {
    return absl::NotFoundError("there is nothing here; the page is at / and metrics at /metrics");
  }
  v1::BookRef ref;
  BF_ASSIGN_OR_RETURN(*ref.mutable_name(), ArgumentOf(request, "book"));
  BF_RETURN_IF_ERROR(caller.Require(Right::kRead, ref.name()));
  BF_ASSIGN_OR_RETURN(const BookPtr book, coordinator_.catalog.Find(ref));
  if (request.path == "/data/plot") return AnswerWithPlot(request, *book);
  if (request.path == "/data/coverage") return HttpContent{kJsonType, CoverageJson(*book)};
  return HttpContent{kJsonType, HistogramsJson(*book)};
}

absl::StatusOr<HttpContent> Monitor::AnswerWithPlot(const HttpRequest& request, BookState& book) {
  BF_ASSIGN_OR_RETURN(const PlotRequest wanted, PlotRequestOf(request));
  BF_ASSIGN_OR_RETURN(const StreamLimit::Permit permit, plots_.Take());
  const CancelCheck wait = WaitAtMost(
      absl::Seconds(coordinator_.options.read_timeout_seconds),
      absl::DeadlineExceededError("the plot takes longer than the coordinator's --read-timeout"),
      [this] {
        return stopping_ ? absl::UnavailableError("the coordinator is stopping") : absl::OkStatus();
      });
  ReadContext context = coordinator_.ForReading(wait, /*has_deadline=*/true);
  context.worker_timeout = kPlotWorkerTimeout;
  Plot plot;
  const auto read = [&](ReadScheduler::Ticket& ticket) -> absl::Status {
    BF_ASSIGN_OR_RETURN(plot, ReadPlot(book, wanted, context, ticket));
    return absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(
      coordinator_.read_scheduler.RunAndWait({book.number(), wait, kPlotWorkerTimeout, read}));
  return HttpContent{kJsonType, PlotJson(plot)};
}

std::vector<BookPtr> Monitor::BooksOf(const Caller& caller) const {
  std::vector<BookPtr> books = coordinator_.catalog.List();
  std::erase_if(books,
                [&](const BookPtr& book) { return !caller.May(Right::kRead, book->ref().name); });
  return books;
}

}  // namespace binfleet
