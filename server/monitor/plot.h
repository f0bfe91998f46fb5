// Reads a histogram along one axis, in no more bins than a screen can show.
#ifndef BINFLEET_SERVER_MONITOR_PLOT_H_
#define BINFLEET_SERVER_MONITOR_PLOT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

inline constexpr int64_t kMaxPlotBins = 1000;
inline constexpr int64_t kMaxPlotLabels = 200;

struct PlotRequest {
  std::string histogram;
  std::optional<size_t> axis;  // Its position. Unset is the first with edges, or else the first.
  // For some of the other axes, by position: the label of the bin to keep. The rest are summed.
  std::map<size_t, std::string> picks;
};

struct Plot {
  std::shared_ptr<const Layout> source;  // With the labels that it had at the cut.
  std::optional<size_t> axis;            // Unset for a histogram with no axes, which has one cell.
  // Inner bins. Neighbours are merged `merge` at a time, and the last bin takes all that are left.
  int64_t bins = 1;
  int64_t merge = 1;
  std::vector<CellSummary> cells;  // With the axis's flow bins, in their usual places.
  bool has_variances = false;
};

// Category and boolean axes have labels, and the others have edges.
inline bool HasLabels(const Axis& axis) { return axis.kind >= AxisKind::kBoolean; }
std::string LabelOfBin(const Axis& axis, int64_t bin);

absl::StatusOr<Plot> ReadPlot(BookState& book, const PlotRequest& request,
                              const ReadContext& context, ReadScheduler::Ticket& ticket);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_PLOT_H_
