#include "server/monitor/plot.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/growing_bins.h"
#include "core/reproducible.h"
#include "core/status.h"
#include "core/variance.h"
#include "server/coordinator/query/window_query.h"

namespace binfleet {
namespace {

std::optional<size_t> DefaultAxis(const std::vector<Axis>& axes) {
  if (axes.empty()) return std::nullopt;
  const auto found = std::ranges::find_if_not(axes, HasLabels);
  return found == axes.end() ? 0 : found - axes.begin();
}

absl::StatusOr<Pick> PickOf(const Layout& layout, size_t position, const std::string& label) {
  BF_RETURN_IF_ERROR(layout.CheckAxes({&position, 1}));
  const Axis& axis = layout.axes()[position];
  if (axis.kind == AxisKind::kStrCategory) return Pick{Locator::At(label)};
  if (axis.kind == AxisKind::kBoolean && (label == "false" || label == "true")) {
    return Pick{Locator::Index(label == "true" ? 1 : 0)};
  }
  if (int64_t number = 0; axis.is_category() && absl::SimpleAtoi(label, &number)) {
    return Pick{Locator::At(number)};
  }
  return Invalid(layout.DescribeAxis(position), " has no label '", label, "'");
}

// A factor that leaves no narrow bin at the end, if there is one near the least that will do.
int64_t MergeFactor(int64_t size) {
  if (size <= kMaxPlotBins) return 1;
  for (int64_t bins = kMaxPlotBins; bins >= kMaxPlotBins / 4; --bins) {
    if (size % bins == 0) return size / bins;
  }
  return (size + kMaxPlotBins - 1) / kMaxPlotBins;
}

// Has the workers merge the plan's one axis down to the plot's bins. A Slice would not do: it
// refuses integer and category axes, and moves the bins that are left over to overflow.
absl::Status Narrow(Plan& plan, Plot& plot) {
  const std::shared_ptr<const Layout> wide = plan.result.layout;
  const Axis& axis = wide->axes()[0];
  plot.merge = HasLabels(axis) ? 1 : MergeFactor(axis.size());
  plot.bins = HasLabels(axis) ? std::min(axis.size(), kMaxPlotLabels)
                              : (axis.size() + plot.merge - 1) / plot.merge;
  const uint64_t first = axis.underflow ? 1 : 0;
  const uint64_t end = first + plot.bins;
  const uint64_t wide_end = first + axis.size();
  BinMap map = {{0, 0, 1}};
  if (plot.bins < axis.size()) {
    map = {{first, first, static_cast<uint64_t>(plot.merge)},
           {first + (plot.bins - 1) * plot.merge, end - 1, kAllBins}};
    if (axis.underflow) map.insert(map.begin(), {0, 0, kAllBins});
    if (wide_end < axis.extent()) map.push_back({wide_end, end, 1});
  }

  Projection& projection = plan.terms[0].projection;
  if (axis.growth) {
    // The result had a block of one cell for each label that was filled.
    const BinFinder bins(axis);
    for (uint64_t& base : projection.bases) {
      if (base == kDropped) continue;
      base = MapBin(map.data(), map.size(), bins.Find(plan.result.blocks[base][0]).value_or(0));
    }
  } else {
    const std::vector<size_t>& fixed = plot.source->fixed_axes();
    projection.axes[std::ranges::find(fixed, *plot.axis) - fixed.begin()].bins = std::move(map);
  }

  plot.cells.resize(end + axis.extent() - wide_end);
  Spec spec = wide->spec();
  spec.axes = {Axis::Integer("", 0, std::max<int64_t>(std::ssize(plot.cells), 1))};
  spec.axes[0].underflow = spec.axes[0].overflow = false;
  BF_ASSIGN_OR_RETURN(plan.result.layout, Layout::Create(std::move(spec)));
  plan.result.blocks = {BlockLabels()};
  return absl::OkStatus();
}

absl::Status FetchCells(const PinnedRead& read, const Terms& terms, Plan& plan, Plot& plot) {
  const Layout& layout = *plan.result.layout;
  const WindowQuery query(read, {&terms, 1}, std::array{&plan});
  BF_ASSIGN_OR_RETURN(const std::vector<Window> windows, query.Windows(kWindowCells));
  for (const Window& window : windows) {
    BF_ASSIGN_OR_RETURN(std::vector<Word> words, query.Fetch(0, window));
    const std::span<const Word> cells = RoundCells(CellFormat::Reduced(layout.storage()), words);
    for (size_t i = 0; i < window.cells.count && window.cells.first + i < plot.cells.size(); ++i) {
      plot.cells[window.cells.first + i] =
          Summarize(layout.spec(), &cells[i * layout.cell_words()]);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string LabelOfBin(const Axis& axis, int64_t bin) {
  if (axis.kind == AxisKind::kBoolean) return bin == 0 ? "false" : "true";
  return LabelText(axis.labels[bin]);
}

absl::StatusOr<Plot> ReadPlot(BookState& book, const PlotRequest& request,
                              const ReadContext& context, ReadScheduler::Ticket& ticket) {
  BF_ASSIGN_OR_RETURN(const HistogramPtr histogram, book.schema()->Find(request.histogram));
  Plot plot = {.axis = request.axis ? request.axis : DefaultAxis(histogram->layout->axes())};
  Selection selection = {request.histogram};
  if (plot.axis) selection.project = {*plot.axis};
  for (const auto& [axis, label] : request.picks) {
    BF_ASSIGN_OR_RETURN(Pick pick, PickOf(*histogram->layout, axis, label));
    selection.indices.push_back({axis, std::move(pick)});
  }
  std::vector<Terms> sums = {{{std::move(selection)}}};
  const Terms& terms = sums[0];

  // The page offers every label of the axes that are picked from.
  BF_ASSIGN_OR_RETURN(const auto read, PinnedRead::Open(std::array{BookToRead{&book}}, sums,
                                                        context, ticket, ReadScope::kAllLabels));
  const std::vector<const Shape*> shapes = read->Shapes(terms);
  BF_ASSIGN_OR_RETURN(Plan plan, PlanSum(terms, shapes));
  plot.source = shapes[0]->layout;
  plot.has_variances = !IsNotedWeighted(plan.result.layout->spec());
  plot.cells.resize(1);
  if (plot.axis) BF_RETURN_IF_ERROR(Narrow(plan, plot));
  BF_RETURN_IF_ERROR(FetchCells(*read, terms, plan, plot));
  return plot;
}

}  // namespace binfleet
