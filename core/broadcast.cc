#include "core/broadcast.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "core/growing_bins.h"
#include "core/limits.h"
#include "core/numbering.h"
#include "core/status.h"

namespace binfleet {
namespace {

// For each axis of an operand, its position in the result.
using AxisPositions = std::vector<size_t>;

// The positions of an operand's axes, in the order in which its reader sees them.
std::vector<size_t> PresentedAxes(const Terms& terms, size_t count) {
  std::vector<size_t> order = ResultOrder(terms);
  if (!order.empty()) return order;
  order.resize(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

size_t RankIn(const std::vector<size_t>& axes, size_t axis) {
  return std::ranges::find(axes, axis) - axes.begin();
}

class Broadcaster {
 public:
  Broadcaster(const Operation& operation, std::span<const Plan> plans)
      : operation_(operation), plans_(plans), positions_(plans.size()) {}

  absl::StatusOr<Broadcast> Match() {
    BF_ASSIGN_OR_RETURN(Spec spec, MatchAxes());
    BF_ASSIGN_OR_RETURN(result_, Layout::Create(spec));
    for (const size_t axis : result_->growing_axes()) bins_.emplace_back(spec.axes[axis]);
    Broadcast broadcast = {std::move(spec)};
    BF_ASSIGN_OR_RETURN(broadcast.blocks, ListBlocks());
    if (is(Operation::Kind::kScale)) BF_RETURN_IF_ERROR(CheckFactorsCover(broadcast.blocks));
    for (size_t i = 0; i < plans_.size(); ++i)
      broadcast.operands.push_back(Place(i, broadcast.blocks));
    return broadcast;
  }

 private:
  // A block, as its bin on each growing axis.
  using BlockBins = std::vector<uint64_t>;

  bool is(Operation::Kind kind) const { return operation_.kind == kind; }
  const Layout& layout(size_t operand) const { return *plans_[operand].result.layout; }

  const Axis& growing_axis(size_t place) const {
    return result_->axes()[result_->growing_axes()[place]];
  }

  absl::StatusOr<Spec> MatchAxes() {
    const bool binary = plans_.size() == 2;
    const size_t leader =
        binary && !is(Operation::Kind::kScale) && layout(1).axes().size() > layout(0).axes().size()
            ? 1
            : 0;
    Spec spec = layout(leader).spec();
    positions_[leader].resize(spec.axes.size());
    std::iota(positions_[leader].begin(), positions_[leader].end(), 0);
    if (!binary) return spec;

    const size_t follower = 1 - leader;
    BF_RETURN_IF_ERROR(PositionFollower(leader, follower));
    for (size_t axis = 0; axis < layout(follower).axes().size(); ++axis) {
      const Axis& own = layout(follower).axes()[axis];
      size_t& position = positions_[follower][axis];
      if (position == SIZE_MAX) {
        if (is(Operation::Kind::kScale))
          return Invalid("the histogram lacks the factors' ", layout(follower).DescribeAxis(axis));
        position = spec.axes.size();
        spec.axes.push_back(own);
      } else if (!spec.axes[position].BinsLike(own)) {
        return Invalid("the operands differ in ", layout(leader).DescribeAxis(position));
      } else if (own.growth && !is(Operation::Kind::kScale)) {
        UniteBins(spec.axes[position], own);
      }
    }
    if (is(Operation::Kind::kMismatch) && positions_[follower].size() != spec.axes.size()) {
      return Invalid("the operands have different axes");
    }
    return spec;
  }

  // An axis that the leader lacks gets SIZE_MAX.
  absl::Status PositionFollower(size_t leader, size_t follower) {
    const std::vector<Axis>& axes = layout(follower).axes();
    AxisPositions& positions = positions_[follower];
    const auto are_named = [this](size_t operand) {
      return std::ranges::count(layout(operand).axes(), "", &Axis::name) == 0;
    };
    if (are_named(follower) && (are_named(leader) || axes.size() < layout(leader).axes().size())) {
      for (const Axis& axis : axes)
        positions.push_back(layout(leader).FindAxis(axis.name).value_or(SIZE_MAX));
      return absl::OkStatus();
    }
    if (axes.size() != layout(leader).axes().size()) {
      return Invalid("the operands have ", layout(0).axes().size(), " and ",
                     layout(1).axes().size(),
                     " axes; to be broadcast, an operand needs a name for each");
    }
    const auto own = PresentedAxes(operation_.operands[follower], axes.size());
    const auto leaders = PresentedAxes(operation_.operands[leader], axes.size());
    positions.resize(axes.size());
    for (size_t i = 0; i < axes.size(); ++i) positions[own[i]] = leaders[i];
    return absl::OkStatus();
  }

  // For each growing axis of an operand, its place among those of the result.
  std::vector<size_t> GrowingPlaces(size_t operand) const {
    std::vector<size_t> places;
    for (const size_t axis : layout(operand).growing_axes()) {
      places.push_back(RankIn(result_->growing_axes(), positions_[operand][axis]));
    }
    return places;
  }

  // For each growing axis of an operand: from its labels to the result's, or back.
  std::vector<Relabeler> Relabelers(size_t operand, bool to_result) const {
    std::vector<Relabeler> relabelers;
    for (const size_t axis : layout(operand).growing_axes()) {
      const Relabeler forward(result_->axes()[positions_[operand][axis]],
                              layout(operand).axes()[axis]);
      relabelers.push_back(to_result ? forward : forward.Inverse());
    }
    return relabelers;
  }

  // Adds each of `seeds`, which has labels for the axes at `places`, with all labels of the others.
  absl::Status AddBlocks(std::span<const BlockLabels> seeds, const std::vector<size_t>& places,
                         std::span<const Relabeler> relabelers,
                         std::vector<BlockBins>& blocks) const {
    std::vector<size_t> others;
    double each = 1;
    for (size_t place = 0; place < bins_.size(); ++place) {
      if (RankIn(places, place) < places.size()) continue;
      others.push_back(place);
      each *= static_cast<double>(growing_axis(place).extent());
    }
    if (each * static_cast<double>(seeds.size()) >
        static_cast<double>(std::min(kMaxComputedBlocks, result_->max_blocks()))) {
      return Invalid("the result has more than ",
                     std::min(kMaxComputedBlocks, result_->max_blocks()),
                     " label combinations; select less");
    }
    for (const BlockLabels& seed : seeds) {
      BlockBins bins(bins_.size());
      for (size_t i = 0; i < places.size(); ++i)
        bins[places[i]] = bins_[places[i]].Find(relabelers[i](seed[i])).value_or(0);
      for (uint64_t combination = 0; combination < static_cast<uint64_t>(each); ++combination) {
        uint64_t rest = combination;
        for (const size_t place : others) {
          bins[place] = rest % growing_axis(place).extent();
          rest /= growing_axis(place).extent();
        }
        blocks.push_back(bins);
      }
    }
    return absl::OkStatus();
  }

  // The blocks that can be other than empty, in C order. 0 / 0 is NaN, so a quotient has them all.
  absl::StatusOr<std::vector<BlockLabels>> ListBlocks() const {
    std::vector<BlockBins> numbered;
    if (is(Operation::Kind::kQuotient) || is(Operation::Kind::kReciprocal)) {
      BF_RETURN_IF_ERROR(AddBlocks(std::vector<BlockLabels>(1), {}, {}, numbered));
    } else {
      for (size_t i = 0; i < (is(Operation::Kind::kScale) ? 1 : 2); ++i) {
        BF_RETURN_IF_ERROR(AddBlocks(plans_[i].result.blocks, GrowingPlaces(i),
                                     Relabelers(i, /*to_result=*/true), numbered));
      }
    }
    std::ranges::sort(numbered);
    numbered.erase(std::unique(numbered.begin(), numbered.end()), numbered.end());
    if (numbered.size() > result_->max_blocks()) {
      return Invalid("the result has more label combinations than ", result_->max_blocks());
    }
    std::vector<BlockLabels> blocks(numbered.size());
    for (size_t i = 0; i < blocks.size(); ++i) {
      for (size_t place = 0; place < bins_.size(); ++place)
        blocks[i].push_back(BinLabel(growing_axis(place), numbered[i][place]));
    }
    return blocks;
  }

  // A missing factor would empty its label in silence.
  absl::Status CheckFactorsCover(std::span<const BlockLabels> blocks) const {
    const std::vector<size_t> places = GrowingPlaces(1);
    const std::vector<Relabeler> relabelers = Relabelers(1, /*to_result=*/false);
    for (size_t i = 0; i < places.size(); ++i) {
      const BinFinder present(layout(1).axes()[layout(1).growing_axes()[i]]);
      for (const BlockLabels& block : blocks) {
        if (present.Find(relabelers[i](block[places[i]]))) continue;
        if (growing_axis(places[i]).grows_range()) {
          return absl::NotFoundError("the factors do not cover the range of the histogram");
        }
        return absl::NotFoundError(
            absl::StrCat("the factors have no label '", LabelText(block[places[i]]), "'"));
      }
    }
    return absl::OkStatus();
  }

  Broadcast::Operand Place(size_t operand, std::span<const BlockLabels> blocks) const {
    const Layout& own = layout(operand);
    Broadcast::Operand placed;
    for (const Binner& axis : own.binners()) placed.renumbering.axes.push_back({axis.extent(), 1});
    placed.lookup.axes.resize(result_->fixed_axes().size());
    uint64_t stride = 1;
    for (size_t i = placed.lookup.axes.size(); i-- > 0;) {
      const uint64_t extent = result_->binners()[i].extent();
      const size_t axis = RankIn(positions_[operand], result_->fixed_axes()[i]);
      const bool has_axis = axis < own.axes().size();
      placed.lookup.axes[i] = {extent, has_axis ? stride : 0};
      if (!has_axis) continue;
      placed.renumbering.axes[RankIn(own.fixed_axes(), axis)].stride = stride;
      stride *= extent;
    }

    const Numbering<BlockLabels> present(plans_[operand].result.blocks);
    const std::vector<size_t> places = GrowingPlaces(operand);
    const std::vector<Relabeler> relabelers = Relabelers(operand, /*to_result=*/false);
    placed.renumbering.bases.assign(present.size(), kDropped);
    BlockLabels labels(places.size());
    for (const BlockLabels& block : blocks) {
      for (size_t i = 0; i < places.size(); ++i) labels[i] = relabelers[i](block[places[i]]);
      const std::optional<uint64_t> number = present.Find(labels);
      if (number && placed.renumbering.bases[*number] == kDropped) {
        placed.renumbering.bases[*number] = std::exchange(placed.count, placed.count + stride);
      }
      placed.lookup.bases.push_back(number ? placed.renumbering.bases[*number] : kDropped);
    }
    return placed;
  }

  const Operation& operation_;
  const std::span<const Plan> plans_;
  std::vector<AxisPositions> positions_;
  std::shared_ptr<const Layout> result_;
  std::vector<BinFinder> bins_;  // Of the result's growing axes.
};

}  // namespace

absl::StatusOr<Broadcast> PlanBroadcast(const Operation& operation, std::span<const Plan> plans) {
  return Broadcaster(operation, plans).Match();
}

}  // namespace binfleet
