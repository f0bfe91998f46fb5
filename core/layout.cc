#include "core/layout.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/axis.h"
#include "core/growing_bins.h"
#include "core/limits.h"
#include "core/reproducible.h"
#include "core/status.h"

namespace binfleet {
namespace {

// A tile is about a block, so that a small histogram stays small, but at most 4,096 cells. Small
// blocks of a growing histogram share tiles. Stored checkpoints and logs depend on these.
constexpr int kMaxTileShift = 12;
constexpr int kMinTileShift = 5;
constexpr int kMinGrowingTileShift = 9;

std::vector<Step> CategorySteps(const Axis& axis) {
  std::map<int64_t, int64_t> indices = {{INT64_MIN, axis.size()}};
  // Backwards, so that the first of two equal labels wins.
  for (int64_t i = axis.size() - 1; i >= 0; --i) {
    const int64_t label = std::get<int64_t>(axis.labels[i]);
    indices[label] = i;
    if (label != INT64_MAX) indices.emplace(label + 1, axis.size());
  }
  std::vector<Step> steps;
  steps.reserve(indices.size());
  for (const auto& [from, index] : indices) steps.push_back({from, index});
  return steps;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Layout>> Layout::Create(Spec spec) {
  if (spec.axes.size() > kMaxAxes) {
    return Invalid("a histogram has at most ", kMaxAxes, " axes, not ", spec.axes.size());
  }
  BF_RETURN_IF_ERROR(NormalizeStorage(spec));
  std::shared_ptr<Layout> layout(new Layout(std::move(spec)));
  BF_RETURN_IF_ERROR(layout->NormalizeAxes());
  BF_RETURN_IF_ERROR(layout->NumberCells());
  return layout;
}

absl::Status Layout::NormalizeAxes() {
  for (size_t i = 0; i < spec_.axes.size(); ++i) {
    Axis& axis = spec_.axes[i];
    BF_RETURN_IF_ERROR(Annotate(axis.Normalize(), DescribeAxis(i)));
    if (!axis.name.empty() && *FindAxis(axis.name) != i) {
      return Invalid("two axes are named '", axis.name, "'");
    }
    (axis.growth ? growing_axes_ : fixed_axes_).push_back(i);
    if (!axis.growth) binners_.push_back(MakeBinner(i));
  }
  return absl::OkStatus();
}

absl::Status Layout::NumberCells() {
  for (auto binner = binners_.rbegin(); binner != binners_.rend(); ++binner) {
    binner->stride = cells_per_block_;
    if (binner->extent() > kMaxCells / cells_per_block_) {
      return Invalid("the fixed axes span more cells, flow bins included, than a 64-bit index ",
                     "holds; the limit is ", kMaxCells);
    }
    cells_per_block_ *= binner->extent();
  }
  tile_shift_ = std::clamp(static_cast<int>(std::bit_width(cells_per_block_ - 1)),
                           grows() ? kMinGrowingTileShift : kMinTileShift, kMaxTileShift);
  return absl::OkStatus();
}

Binner Layout::MakeBinner(size_t position) {
  using Rule = Binner::Rule;
  const Axis& axis = spec_.axes[position];
  Tables& tables = tables_[position];
  Binner binner = {.underflow = axis.underflow,
                   .overflow = axis.overflow,
                   .nanflow = axis.nanflow,
                   .bins = axis.size()};
  std::span<const Step> steps = axis.thresholds;
  switch (axis.kind) {
    case AxisKind::kRegular:
      binner.rule = axis.circular ? Rule::kCircular : Rule::kRegular;
      if (axis.transform != Transform::kNone) binner.rule = Rule::kThresholds;
      binner.min = axis.start;
      binner.delta = axis.stop - axis.start;
      break;
    case AxisKind::kVariable:
      binner.rule = axis.circular ? Rule::kCircularEdges : Rule::kEdges;
      binner.edges = axis.edges.data();
      break;
    case AxisKind::kInteger:
      binner.rule = axis.circular ? Rule::kCircularInteger : Rule::kInteger;
      binner.start = axis.integer_start;
      break;
    case AxisKind::kBoolean:
      binner.rule = Rule::kBoolean;
      break;
    case AxisKind::kIntCategory:
      binner.rule = Rule::kCategory;
      steps = tables.steps = CategorySteps(axis);
      break;
    case AxisKind::kStrCategory:
      binner.rule = Rule::kInteger;
      for (int64_t i = 0; i < axis.size(); ++i) {
        tables.indices.emplace(std::get<std::string>(axis.labels[i]), i);
      }
      break;
  }
  binner.steps = steps.data();
  binner.step_count = std::ssize(steps);
  return binner;
}

uint64_t Layout::max_blocks() const {
  return grows() ? std::min(kMaxBlocks, kMaxCells / cells_per_block_) : 1;
}

absl::StatusOr<size_t> Layout::FindAxis(const std::string& name) const {
  const auto found = std::ranges::find(axes(), name, &Axis::name);
  if (found != axes().end() && !name.empty()) return found - axes().begin();
  const auto quote = [](std::string* out, const Axis& axis) {
    absl::StrAppend(out, "'", axis.name, "'");
  };
  return Invalid("unknown axis '", name, "'; the axes are ", absl::StrJoin(axes(), ", ", quote));
}

absl::Status Layout::CheckAxes(std::span<const size_t> positions) const {
  std::vector<bool> seen(axes().size());
  for (const size_t axis : positions) {
    if (axis >= seen.size()) return Invalid("no axis ", axis, " among ", seen.size());
    if (seen[axis]) return Invalid(DescribeAxis(axis), " is given twice");
    seen[axis] = true;
  }
  return absl::OkStatus();
}

std::string Layout::DescribeAxis(size_t axis) const { return AxisName(axes()[axis].name, axis); }

int64_t Layout::LabelIndex(size_t axis, const std::string& label) const {
  const auto found = tables_[axis].indices.find(label);
  return found == tables_[axis].indices.end() ? axes()[axis].size() : found->second;
}

absl::Status Layout::CheckBlock(const BlockLabels& labels) const {
  if (labels.size() != growing_axes_.size()) {
    return Invalid("a block needs a label for each of the ", growing_axes_.size(),
                   " growing axes, but has ", labels.size());
  }
  for (size_t i = 0; i < labels.size(); ++i) {
    const auto* text = std::get_if<std::string>(&labels[i]);
    if ((text != nullptr) != (axes()[growing_axes_[i]].kind == AxisKind::kStrCategory)) {
      return Invalid(DescribeAxis(growing_axes_[i]), " takes ",
                     text != nullptr ? "integer" : "string", " labels");
    }
    if (text != nullptr) BF_RETURN_IF_ERROR(CheckText("a label", *text));
  }
  return CheckReach(spec_, labels);
}

}  // namespace binfleet
