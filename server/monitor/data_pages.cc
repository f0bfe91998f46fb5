#include "server/monitor/data_pages.h"

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "core/status.h"
#include "server/monitor/metrics.h"
#include "server/monitor/page_data.h"

namespace binfleet {
namespace {

constexpr int kMaxOpenPlots = 4;
// A plot holds back its book's changes, so it soon gives up on a worker that is away.
constexpr absl::Duration kPlotWorkerTimeout = absl::Seconds(1);

using Query = std::map<std::string, std::string>;

lead_pb::PageData Content(std::string body, const char* type = "application/json") {
  lead_pb::PageData data;
  data.set_type(type);
  data.set_body(std::move(body));
  return data;
}

absl::StatusOr<std::string> ArgumentOf(const Query& query, const std::string& name) {
  const auto found = query.find(name);
  if (found == query.end()) return Invalid("the query lacks '", name, "'");
  return found->second;
}

// The query is histogram=NAME&axis=POSITION, and POSITION=LABEL for each pick.
absl::StatusOr<PlotRequest> PlotRequestOf(const Query& query) {
  PlotRequest plot;
  BF_ASSIGN_OR_RETURN(plot.histogram, ArgumentOf(query, "histogram"));
  for (const auto& [name, value] : query) {
    if (size_t axis = 0; absl::SimpleAtoi(name, &axis)) plot.picks[axis] = value;
    if (name == "axis" && !absl::SimpleAtoi(value, &plot.axis.emplace())) {
      return Invalid("the axis is given by its position, and not as '", value, "'");
    }
  }
  return plot;
}

absl::StatusOr<std::string> AnswerWithPlot(Coordinator& coordinator, BookState& book,
                                           const PlotRequest& wanted, const CancelCheck& check) {
  const CancelCheck wait = WaitAtMost(
      absl::Seconds(coordinator.options.read_timeout_seconds),
      absl::DeadlineExceededError("the plot takes longer than the coordinator's --read-timeout"),
      [&] {
        BF_RETURN_IF_ERROR(coordinator.log->health());
        return check();
      });
  ReadContext context = coordinator.ForReading(wait, /*has_deadline=*/true);
  context.worker_timeout = kPlotWorkerTimeout;
  Plot plot;
  const auto read = [&](ReadScheduler::Ticket& ticket) -> absl::Status {
    BF_ASSIGN_OR_RETURN(plot, ReadPlot(book, wanted, context, ticket));
    return absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(
      coordinator.read_scheduler.RunAndWait({book.number(), wait, kPlotWorkerTimeout, read}));
  return PlotJson(plot);
}

std::vector<BookPtr> BooksOf(const Coordinator& coordinator, const Caller& caller) {
  std::vector<BookPtr> books = coordinator.catalog.List();
  std::erase_if(books,
                [&](const BookPtr& book) { return !caller.May(Right::kRead, book->ref().name); });
  return books;
}

}  // namespace

DataPages::DataPages() : plots_(kMaxOpenPlots, "the limit for plots") {}

absl::StatusOr<lead_pb::PageData> DataPages::Answer(Coordinator& coordinator,
                                                    const lead_pb::PageRequest& request,
                                                    const Caller& caller,
                                                    const CancelCheck& check) {
  BF_RETURN_IF_ERROR(caller.RequireOnSomeBook(Right::kRead));
  const std::string& path = request.path();
  if (path == "/metrics") {
    return Content(FormatMetrics(coordinator, BooksOf(coordinator, caller)), kMetricsType);
  }
  if (path == "/data/status") return Content(StatusJson(coordinator, BooksOf(coordinator, caller)));
  if (path != "/data/histograms" && path != "/data/coverage" && path != "/data/plot") {
    return absl::NotFoundError("there is nothing here; the page is at / and metrics at /metrics");
  }
  Query query;
  for (int i = 0; i + 1 < request.query_size(); i += 2)
    query[request.query(i)] = request.query(i + 1);
  v1::BookRef ref;
  BF_ASSIGN_OR_RETURN(*ref.mutable_name(), ArgumentOf(query, "book"));
  BF_RETURN_IF_ERROR(caller.Require(Right::kRead, ref.name()));
  BF_ASSIGN_OR_RETURN(const BookPtr book, coordinator.catalog.Find(ref));
  if (path == "/data/coverage") return Content(CoverageJson(*book));
  if (path == "/data/histograms") return Content(HistogramsJson(*book));
  BF_ASSIGN_OR_RETURN(const PlotRequest wanted, PlotRequestOf(query));
  BF_ASSIGN_OR_RETURN(const StreamLimit::Permit permit, plots_.Take());
  BF_ASSIGN_OR_RETURN(std::string plot, AnswerWithPlot(coordinator, *book, wanted, check));
  return Content(std::move(plot));
}

}  // namespace binfleet
