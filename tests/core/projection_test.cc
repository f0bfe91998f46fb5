#include "core/projection.h"

#include <random>
#include <vector>

#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

// Blocks of 4 x 5 x 2 cells.
Shape Source() {
  const Spec spec = {
      .axes = {Axis::Regular("x", 2, 0, 1), Axis::StrCategory("s", {"a", "b"}, /*growth=*/true),
               Axis::Integer("n", 0, 3), Axis::IntCategory("year", {17, 18}, /*growth=*/true),
               Axis::Boolean("flag")}};
  return {Layout::Create(spec).value(), {{"a", 17}, {"b", 18}, {"a", 18}}};
}

absl::StatusOr<ProjectionPlan> Plan(const std::vector<size_t>& keep) {
  return PlanProjection(Source(), keep);
}

TEST(ProjectionTest, KeepsAxesInTheOrderOfTheSource) {
  ASSERT_OK_AND_ASSIGN(const ProjectionPlan plan, Plan({4, 1, 0}));
  EXPECT_EQ(plan.result.layout->FindAxis("flag").value(), 2);
  EXPECT_TRUE(plan.result.blocks == (std::vector<BlockLabels>{{"a"}, {"b"}}));
  EXPECT_THAT(plan.projection.axes, ElementsAre(FieldsAre(4, 2), FieldsAre(5, 0), FieldsAre(2, 1)));
  EXPECT_THAT(plan.projection.bases, ElementsAre(0, 8, 0));
}

TEST(ProjectionTest, SumsEverythingIntoOneCell) {
  ASSERT_OK_AND_ASSIGN(const ProjectionPlan plan, Plan({}));
  EXPECT_EQ(plan.result.blocks.size(), 1);
  EXPECT_THAT(plan.projection.Bounds({0, 120}), FieldsAre(0, 1));
}

TEST(ProjectionTest, RefusesBadChoices) {
  EXPECT_THAT(Plan({5}), IsInvalid("no axis 5"));
  EXPECT_THAT(Plan({2, 2}), IsInvalid("axis 'n' is given twice"));
  const Shape huge = {Layout::Create({.axes = {Axis::Integer("", 0, int64_t{1} << 40)}}).value(),
                      {BlockLabels()}};
  EXPECT_THAT(PlanProjection(huge, std::vector<size_t>{0}), IsInvalid("limit"));
}

TEST(ProjectionTest, BoundsHoldEveryTarget) {
  std::mt19937 engine(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<size_t> keep;
    for (size_t axis = 0; axis < 5; ++axis) {
      if (engine() % 2 == 0) keep.push_back(axis);
    }
    Projection projection = Plan(keep).value().projection;
    if (round % 3 == 0) projection.bases[engine() % 3] = kDropped;
    const binfleet::Run cells = {engine() % 130, 1 + engine() % 60};
    const binfleet::Run bounds = projection.Bounds(cells);
    for (uint64_t cell = cells.first; cell < cells.first + cells.count && cell < 120; ++cell) {
      const uint64_t base = projection.bases[cell / 40];
      if (base == kDropped) continue;
      const uint64_t target = base + ProjectOffset(projection.axes.data(), 3, cell % 40);
      ASSERT_LT(target - bounds.first, bounds.count) << "round " << round << ", cell " << cell;
    }
  }
}

TEST(ProjectionTest, BoundsAreTightAlongTheLeadingAxis) {
  Projection projection = Plan({0, 1}).value().projection;
  EXPECT_THAT(projection.Bounds({50, 20}), FieldsAre(5, 2));
  EXPECT_EQ(projection.Bounds({120, 32}).count, 0);
  projection.bases[1] = kDropped;
  EXPECT_EQ(projection.Bounds({50, 20}).count, 0);
}

}  // namespace
}  // namespace binfleet
