#include "server/coordinator/admin/rejoin_check.h"

#include <algorithm>

#include "core/status.h"

namespace binfleet {
namespace {

std::string NameOf(BookNumber number, const BookCatalog& catalog) {
  const BookPtr book = catalog.Find(number);
  return book == nullptr ? "" : book->ref().name;
}

}  // namespace

absl::Status CheckHistory(const worker_pb::RegisterRequest& request,
                          const std::vector<FleetRecord::Start>& starts) {
  if (request.shares().empty()) return absl::OkStatus();
  if (request.served().fleet() != starts.front().incarnation) {
    return absl::FailedPreconditionError(
        "the worker's data directory holds cells of another fleet; give the coordinator that "
        "fleet's directory, or the worker an empty one");
  }
  const auto served =
      std::ranges::find(starts, request.served().coordinator(), &FleetRecord::Start::incarnation);
  bool known = served != starts.end();
  if (known && served + 1 != starts.end()) {
    for (const auto& [book, share] : request.shares()) {
      known = known && share.applied().position() < (served + 1)->position;
    }
  }
  if (known) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the worker has come further than the coordinator, whose data directory must be an old copy");
}

absl::StatusOr<RejoinPlan> PlanRejoin(WorkerId worker, const worker_pb::RegisterRequest& request,
                                      const std::vector<Progress>& all,
                                      const BookCatalog& catalog) {
  RejoinPlan plan;
  for (const Progress& progress : all) {
    if (progress.worker != worker) continue;
    const auto found = request.shares().find(progress.book);
    const worker_pb::RegisterRequest::Share& share =
        found == request.shares().end() ? worker_pb::RegisterRequest::Share::default_instance()
                                        : found->second;
    const LogPosition applied = LogPosition::Of(share.applied());
    if (applied < progress.saved && !share.damage().empty()) {
      plan.damage[progress.book] = absl::StrCat("on worker ", worker, ", ", share.damage());
      continue;
    }
    if (applied < progress.saved) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the data directory of worker ", worker, " lacks its last checkpoint of book '",
          NameOf(progress.book, catalog),
          "', so it must be an old copy; use the right one, or reset or delete the book"));
    }
    plan.books.push_back(progress.book);
    if (applied >= progress.last) continue;
    plan.gaps[progress.book] = {.after = applied,
                                .before = {UINT64_MAX},
                                .since = std::max(progress.since, applied.position),
                                .until = progress.last.position};
  }
  return plan;
}

}  // namespace binfleet
