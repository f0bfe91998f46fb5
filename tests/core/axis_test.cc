#include "core/axis.h"

#include <cmath>
#include <limits>
#include <utility>

#include "core/limits.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Axis With(Axis axis, bool Axis::*option, bool value = true) {
  axis.*option = value;
  return axis;
}

Axis Log(int64_t bins, double start, double stop) {
  Axis axis = Axis::Regular("x", bins, start, stop);
  axis.transform = Transform::kLog;
  return axis;
}

Axis Settled(Axis axis) {
  EXPECT_OK(axis.Normalize());
  return axis;
}

TEST(AxisTest, RefusesBadRanges) {
  EXPECT_THAT(Axis::Regular("x", 0, 0, 1).Normalize(), IsInvalid("at least one bin"));
  EXPECT_THAT(Axis::Regular("x", INT64_MAX, 0, 1).Normalize(), IsInvalid("limit"));
  for (const double stop : {-1e308, kInf, kNan, 1e308}) {
    EXPECT_THAT(Axis::Regular("x", 2, -1e308, stop).Normalize(), IsInvalid("finite and differ"));
  }
  EXPECT_THAT(Log(3, 0, 10).Normalize(), IsInvalid("after the transform"));
  EXPECT_THAT(Log(kMaxListedBins + 1, 1, 10).Normalize(), IsInvalid("limit"));
  EXPECT_THAT(Axis::Integer("x", 3, 3).Normalize(), IsInvalid("above start"));
  EXPECT_THAT(Axis::Integer("x", INT64_MIN, INT64_MAX).Normalize(), IsInvalid("limit"));
}

TEST(AxisTest, RefusesBadEdges) {
  EXPECT_THAT(Axis::Variable("x", {}).Normalize(), IsInvalid("at least one bin"));
  EXPECT_THAT(Axis::Variable("x", {1}).Normalize(), IsInvalid("at least one bin"));
  EXPECT_THAT(Axis::Variable("x", {0, 2, 2}).Normalize(), IsInvalid("ascending"));
  EXPECT_THAT(Axis::Variable("x", {0, kNan}).Normalize(), IsInvalid("ascending"));
  EXPECT_OK(Axis::Variable("x", {-kInf, 0, kInf}).Normalize());
  EXPECT_THAT(With(Axis::Variable("x", {0, kInf}), &Axis::circular).Normalize(),
              IsInvalid("finite"));
}

TEST(AxisTest, RefusesOptionsThatItsKindLacks) {
  EXPECT_THAT(With(Axis::Variable("x", {0, 1}), &Axis::growth).Normalize(), IsInvalid("axes grow"));
  EXPECT_THAT(With(Log(2, 1, 2), &Axis::growth).Normalize(), IsInvalid("nor transformed"));
  EXPECT_THAT(With(Axis::Regular("x", 1, 0, 1e308), &Axis::growth).Normalize(),
              IsInvalid("cannot grow"));
  EXPECT_THAT(With(Axis::Integer("x", 0, 1), &Axis::nanflow).Normalize(), IsInvalid("nanflow"));
  EXPECT_THAT(With(Axis::Boolean("x"), &Axis::circular).Normalize(), IsInvalid("circular"));
  EXPECT_THAT(With(Log(2, 1, 2), &Axis::overflow, false).Normalize(), IsInvalid("both flow bins"));
}

TEST(AxisTest, RefusesBadLabelsAndNames) {
  EXPECT_THAT(Axis::Boolean("\xff").Normalize(), IsInvalid("UTF-8"));
  EXPECT_THAT(Axis::StrCategory("x", {"\xc3"}).Normalize(), IsInvalid("UTF-8"));
  EXPECT_THAT(Axis::StrCategory("x", {std::string(kMaxNameBytes + 1, 'a')}).Normalize(),
              IsInvalid("limit"));
  EXPECT_THAT(With(Axis::IntCategory("x", {}), &Axis::overflow, false).Normalize(),
              IsInvalid("at least one bin"));
  Axis mixed = Axis::IntCategory("x", {1});
  mixed.labels.emplace_back("a");
  EXPECT_THAT(mixed.Normalize(), IsInvalid("wrong type"));
}

TEST(AxisTest, HasTheFlowBinsThatItsKindDictates) {
  const Axis regular = Axis::Regular("x", 4, 0, 1);
  EXPECT_EQ(Settled(regular).extent(), 6);
  EXPECT_EQ(Settled(With(regular, &Axis::nanflow)).extent(), 7);
  EXPECT_EQ(Settled(With(With(regular, &Axis::overflow, false), &Axis::circular)).extent(), 5);
  EXPECT_EQ(Settled(With(Axis::Integer("x", 0, 4), &Axis::circular)).extent(), 4);
  EXPECT_EQ(Settled(With(Axis::Boolean("x"), &Axis::overflow)).extent(), 2);
  EXPECT_EQ(Settled(Axis::IntCategory("x", {7, 8})).extent(), 3);
  EXPECT_EQ(Settled(Axis::IntCategory("x", {7, 8}, /*growth=*/true)).extent(), 2);
}

TEST(AxisTest, ReportsTheEdgesThatBoostHistogramDoes) {
  EXPECT_EQ(Axis::Regular("x", 10, -1, 0.1).Edge(10), 0.10000000000000009);
  EXPECT_DOUBLE_EQ(Log(3, 1, 1000).Edge(3), 999.9999999999998);
  EXPECT_EQ(Axis::Integer("x", -2, 2).Edge(1), -1);
}

TEST(AxisTest, KeepsTheThresholdsThatItWasGiven) {
  Axis axis = Settled(Log(3, 1, 1000));
  axis.thresholds[3].from += 1;  // As another maths library might have it.
  EXPECT_TRUE(Settled(axis) == axis);
  axis.thresholds[3].index = 4;
  EXPECT_THAT(axis.Normalize(), IsInvalid("names no bin"));
}

TEST(AxisTest, RefusesMetadataThatASnapshotWouldTakeForItsNameOrLabel) {
  for (const char* key : {"name", "label"}) {
    Axis axis = Axis::Regular("", 2, 0, 1);
    axis.metadata[key] = std::string("GeV");
    EXPECT_THAT(axis.Normalize(), IsInvalid("own fields"));
  }
}

TEST(AxisTest, RefusesThresholdsOutOfOrder) {
  Axis axis = Settled(Log(3, 1, 1000));
  std::swap(axis.thresholds[2], axis.thresholds[3]);
  EXPECT_THAT(axis.Normalize(), IsInvalid("must ascend"));
}

}  // namespace
}  // namespace binfleet
