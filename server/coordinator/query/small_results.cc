#include "server/coordinator/query/small_results.h"

#include <algorithm>
#include <array>
#include <list>
#include <set>
#include <utility>

#include "core/status.h"
#include "server/coordinator/query/window_query.h"

namespace binfleet {
namespace {

constexpr uint64_t kMaxSmallCells = uint64_t{1} << 14;
constexpr uint64_t kFetchedCells = uint64_t{1} << 18;
constexpr size_t kMaxFetchedSums = 1024;
// Fewer go one by one, which lets GPU workers all-reduce them.
constexpr int64_t kMinSmallResults = 4;

// Its request must be small too, so its source has few blocks.
bool IsSmall(const Plan& plan) {
  const PlannedTerm& term = plan.terms[0];
  return plan.terms.size() == 1 && term.computed == nullptr && term.factors.variance > 0 &&
         term.projection.bases.size() <= plan.result.cells() && plan.result.cells() > 0 &&
         plan.result.cells() <= kMaxSmallCells;
}

bool AreManySmall(std::span<const Plan> plans) {
  return std::ranges::count_if(plans, IsSmall) >= kMinSmallResults;
}

}  // namespace

uint64_t SmallResults::Bytes(std::span<const Plan> plans) {
  if (!AreManySmall(plans)) return 0;
  uint64_t cells = 0;
  for (const Plan& plan : plans) cells += IsSmall(plan) ? plan.result.cells() : 0;
  return 3 * std::min(cells, kFetchedCells + kMaxSmallCells) * kMaxCellWords * sizeof(Word);
}

SmallResults::SmallResults(const PinnedRead& read, std::span<const Terms> sums,
                           std::span<Plan> plans)
    : read_(read), sums_(sums), plans_(plans), worthwhile_(AreManySmall(plans)) {}

bool SmallResults::Has(size_t sum) const { return worthwhile_ && IsSmall(plans_[sum]); }

absl::StatusOr<std::vector<Word>> SmallResults::Take(size_t sum) {
  if (!fetched_.contains(sum)) BF_RETURN_IF_ERROR(FetchFrom(sum));
  return std::move(fetched_.extract(sum).mapped());
}

absl::Status SmallResults::FetchFrom(size_t first) {
  struct Part {
    size_t sum;
    WindowQuery query;
    Window window;
  };
  const CellFormat format = CellFormat::Reduced(plans_[first].storage);
  std::list<Part> parts;
  uint64_t cells_ahead = 0;
  size_t word_count = 0;
  const size_t end = std::min(plans_.size(), first + kMaxFetchedSums);
  for (size_t sum = first; sum < end && cells_ahead < kFetchedCells; ++sum) {
    if (!Has(sum)) continue;
    const uint64_t cells = plans_[sum].result.cells();
    cells_ahead += cells;
    if (plans_[sum].storage != format.storage || fetched_.contains(sum)) continue;
    Part& part = parts.emplace_back(Part{
        sum, WindowQuery(read_, sums_.subspan(sum, 1), std::array{&plans_[sum]}), {{0, cells}}});
    BF_ASSIGN_OR_RETURN(std::vector<Window> windows, part.query.Windows(kWindowCells));
    if (!windows.empty()) part.window = std::move(windows[0]);
    word_count += cells * format.words();
  }
  const auto request = [&parts](WorkerId worker) {
    worker_pb::CollectRequest message;
    for (const Part& part : parts)
      *message.mutable_windows()->add_windows() = part.query.Describe(0, part.window, worker);
    return message;
  };
  std::vector<Word> words(word_count);
  BF_RETURN_IF_ERROR(read_.Retry([&] {
    std::set<WorkerId> holders;
    for (const Part& part : parts) {
      for (const WorkerId worker : part.query.NewJob(part.window).holders) holders.insert(worker);
    }
    return read_.Sum({request, format, {holders.begin(), holders.end()}}, words);
  }));
  std::span<const Word> rest = words;
  for (const Part& part : parts) {
    const std::span<const Word> own = rest.first(part.window.cells.count * format.words());
    fetched_[part.sum].assign(own.begin(), own.end());
    rest = rest.subspan(own.size());
  }
  return absl::OkStatus();
}

}  // namespace binfleet
