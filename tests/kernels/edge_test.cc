// Random values never tell a wrong formula from the right one. Those beside an edge do.
#include <cmath>
#include <limits>
#include <vector>

#include "tests/kernels/backend_test.h"

namespace binfleet {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

Axis Transformed(Transform transform, int64_t bins, double start, double stop, double power = 0) {
  Axis axis = Axis::Regular("x", bins, start, stop);
  axis.transform = transform;
  axis.power = power;
  return axis;
}

// The axis with every choice of options that it allows.
std::vector<Axis> WithOptions(const Axis& axis) {
  std::vector<Axis> axes;
  for (int options = 0; options < 16; ++options) {
    Axis variant = axis;
    variant.underflow = (options & 1) != 0;
    variant.overflow = (options & 2) != 0;
    variant.nanflow = (options & 4) != 0;
    variant.circular = (options & 8) != 0;
    if (variant.Normalize().ok() && std::ranges::count(axes, variant) == 0) axes.push_back(variant);
  }
  EXPECT_FALSE(axes.empty());
  return axes;
}

template <typename Real>
std::vector<Real> ValuesBesideEdges(const Axis& axis) {
  using Limits = std::numeric_limits<Real>;
  std::vector<Real> centres = {
      0, -0.0, Limits::max(), Limits::lowest(), Limits::quiet_NaN(), -Limits::quiet_NaN()};
  const double period = axis.Edge(axis.size()) - axis.Edge(0);
  for (int64_t i = 0; i <= axis.size(); i += 1 + axis.size() / 1001) {
    const double edge = axis.Edge(i);
    for (const double x : {edge, -edge, edge - period, edge + 3 * period}) {
      centres.push_back(static_cast<Real>(x));
    }
  }
  // A transformed axis may change its index some ulps away from the edge that it reports.
  for (const Step& step : axis.thresholds) {
    centres.push_back(static_cast<Real>(FromOrderedKey(step.from)));
  }
  std::vector<Real> values;
  for (const Real x : centres) {
    values.insert(values.end(), {x, std::nextafter(x, -Limits::infinity()),
                                 std::nextafter(x, Limits::infinity())});
  }
  return values;
}

// Checks Bin, and a fill too where the histogram is small.
void CheckValues(Backend& backend, const Axis& axis, const Column& values) {
  SCOPED_TRACE(testing::Message() << axis.size() << " bins from " << axis.Edge(0) << ", underflow "
                                  << axis.underflow << ", overflow " << axis.overflow
                                  << ", circular " << axis.circular << ", nanflow " << axis.nanflow
                                  << ", type " << static_cast<int>(values.type));
  CheckedStore cells(backend, {axis}, Storage::kInt64);
  const std::vector<uint64_t> bases = {0};
  const Events events = {.rows = values.size, .coordinates = {values}, .bases = bases};
  std::vector<uint64_t> offsets(events.rows);
  ASSERT_OK(backend.Bin(cells.layout(), events, offsets));
  for (size_t row = 0; row < events.rows; ++row) {
    ASSERT_EQ(offsets[row], ExpectedOffset(cells.layout(), events, row))
        << "row " << row << ": " << std::hexfloat << values.At<double>(row);
  }
  if (axis.size() > 10'000) return;
  ASSERT_OK(cells.ReserveBlocks());
  ASSERT_OK(cells.Fill(events));
  EXPECT_OK(cells.CheckTiles());
}

void CheckEdges(Backend& backend, const Axis& plain) {
  for (const Axis& axis : WithOptions(plain)) {
    CheckValues(backend, axis, ValuesBesideEdges<double>(axis));
    CheckValues(backend, axis, ValuesBesideEdges<float>(axis));
  }
}

TEST_P(BackendTest, EdgesOfRegularAxes) {
  CheckEdges(*backend_, Axis::Regular("x", 100, -3, 3));
  CheckEdges(*backend_, Axis::Regular("x", 100, 0, 100));
  CheckEdges(*backend_, Axis::Regular("x", 10, -1, 0.1));
  CheckEdges(*backend_, Axis::Regular("x", 1, 0, 1));
  CheckEdges(*backend_, Axis::Regular("x", 37, 5, -2));
  CheckEdges(*backend_, Axis::Regular("x", 7, 1e15, 1e15 + 3));
  CheckEdges(*backend_, Axis::Regular("x", 9, -1e-310, 1e-310));
  CheckEdges(*backend_, Axis::Regular("x", 1'000'000'000'003, -0.7, 11));
}

// A backend may guess until a value comes close to an edge, so each value gets a fill of its own.
TEST_P(BackendTest, LoneValuesAtAndNearEdgesOfRegularAxes) {
  const std::vector<uint64_t> bases = {0};
  for (const Axis& axis :
       {Axis::Regular("x", 100, -3, 3), Axis::Regular("x", 37, 5, -2),
        Axis::Regular("x", 10, 1.6e6, 1.6e6 + 1), Axis::Regular("x", 7, 1e15, 1e15 + 3),
        Axis::Regular("x", 9, -1e-310, 1e-310), Axis::Regular("x", 3, 0, 1.7e308)}) {
    SCOPED_TRACE(axis.Edge(0));
    const double width = axis.Edge(1) - axis.Edge(0);
    std::vector<double> values = ValuesBesideEdges<double>(axis);
    for (const int64_t edge : {int64_t{0}, axis.size() / 3, axis.size()}) {
      for (int power = -28; power <= -18; ++power) {
        const double distance = std::ldexp(width, power);
        values.insert(values.end(), {axis.Edge(edge) - distance, axis.Edge(edge) + distance});
      }
    }
    CheckedStore cells(*backend_, {axis}, Storage::kInt64);
    ASSERT_OK(cells.ReserveBlocks());
    for (size_t i = 0; i < values.size(); ++i) {
      std::vector<double> column(32, axis.Edge(0) + width / 2);
      column[i % column.size()] = values[i];
      // Its own weight, so that two mistakes cannot cancel.
      ASSERT_OK(cells.Fill(
          {.rows = column.size(), .coordinates = {column}, .bases = bases, .weight = i + 1}));
    }
    EXPECT_OK(cells.CheckTiles());
  }
}

TEST_P(BackendTest, EdgesOfTransformedAxes) {
  CheckEdges(*backend_, Transformed(Transform::kLog, 3, 1, 1000));
  CheckEdges(*backend_, Transformed(Transform::kLog, 200, 1e-5, 7e3));
  CheckEdges(*backend_, Transformed(Transform::kLog, 20, 50, 0.5));
  CheckEdges(*backend_, Transformed(Transform::kSqrt, 50, 0, 17));
  for (const double power : {2.0, 3.0, 0.5, 1.7, -1.0, -2.0, -0.5}) {
    SCOPED_TRACE(power);
    CheckEdges(*backend_, Transformed(Transform::kPow, 30, 0.25, 9, power));
  }
  CheckEdges(*backend_, Transformed(Transform::kPow, 8, 0, 4, 2));
  CheckEdges(*backend_, Transformed(Transform::kPow, 8, -2, 2, 3));
}

TEST_P(BackendTest, EdgesOfVariableAxes) {
  CheckEdges(*backend_, Axis::Variable("x", {0, 1}));
  CheckEdges(*backend_, Axis::Variable("x", {0, 1, 3}));
  CheckEdges(*backend_, Axis::Variable("x", {-1, 0, 0.1, 0.3, 1}));
  CheckEdges(*backend_, Axis::Variable("x", {-kInf, -1, 2, kInf}));
  std::vector<double> edges = {-5};
  while (edges.size() < 300) edges.push_back(edges.back() + 0.01 * std::sqrt(edges.size()));
  CheckEdges(*backend_, Axis::Variable("x", edges));
}

// The CPU finds the edges of a long column through a table of equal slots.
TEST_P(BackendTest, EdgesOfVariableAxesInLongColumns) {
  constexpr double kMax = std::numeric_limits<double>::max();
  const std::vector<std::vector<double>> lists = {{0, 1},
                                                  {-1, 0, 0.1, 0.3, 1},
                                                  {0, 1e-9, 2e-9, 3e-9, 0.5, 1 - 1e-9, 1},
                                                  {1e15, 1e15 + 0.125, 1e15 + 3},
                                                  {-kInf, -1, 0.25, 2, kInf},
                                                  {-kInf, 0, kInf},
                                                  {-kInf, kInf},
                                                  {-kMax, 0, kMax},
                                                  {-kMax, -1, 0},
                                                  {0, 5e-324, 1e-310}};
  for (const std::vector<double>& edges : lists) {
    for (const Axis& axis : WithOptions(Axis::Variable("x", edges))) {
      const std::vector<double> some = ValuesBesideEdges<double>(axis);
      std::vector<double> values;
      while (values.size() < 500) values.insert(values.end(), some.begin(), some.end());
      CheckValues(*backend_, axis, values);
    }
  }
}

TEST_P(BackendTest, EdgesOfIntegerAndCategoryAxes) {
  std::vector<uint64_t> bits;  // Read as signed and as unsigned.
  for (const uint64_t centre :
       {uint64_t{0}, uint64_t{1} << 31, uint64_t{1} << 32, uint64_t{1} << 53, uint64_t{1} << 63}) {
    for (uint64_t x = centre - 12; x != centre + 12; ++x) bits.push_back(x);
  }
  for (const Axis& plain :
       {Axis::Integer("x", -3, 4), Axis::Integer("x", 5, 6), Axis::Integer("x", -2, 1LL << 32),
        Axis::Integer("x", INT64_MIN, INT64_MIN + 5), Axis::Integer("x", INT64_MAX - 7, INT64_MAX),
        Axis::Boolean("x"), Axis::IntCategory("x", {}), Axis::IntCategory("x", {3, -11, 4, 3, 0}),
        Axis::IntCategory("x", {INT64_MAX, (1LL << 53) + 1, INT64_MIN, -1})}) {
    for (const Axis& axis : WithOptions(plain)) {
      CheckValues(*backend_, axis, {ColumnType::kInt64, bits.data(), bits.size()});
      CheckValues(*backend_, axis, bits);
    }
  }
}

}  // namespace
}  // namespace binfleet
