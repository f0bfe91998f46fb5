// The guide compiles for the host too, so this needs no GPU.
#include "kernels/cuda/step_guide.h"

#include <cmath>
#include <limits>
#include <random>

#include "tests/kernels/backend_test.h"

namespace binfleet {
namespace {

using cuda::StepGuide;
using Limits = std::numeric_limits<double>;

template <typename T>
uint64_t GuidedBin(const std::vector<Word>& guide, T value) {
  uint32_t bins[1];
  StepGuide::Bin(guide.data(), &value, bins);
  return bins[0] == StepGuide::kNoBin ? kDropped : bins[0];
}

Axis Transformed(Transform transform, int64_t bins, double start, double stop, double power = 1) {
  Axis axis = Axis::Regular("", bins, start, stop);
  axis.transform = transform;
  axis.power = power;
  return axis;
}

std::vector<Axis> RealAxes() {
  std::vector<Axis> axes = {Axis::Variable("", {0, 1}),
                            Axis::Variable("", {-1, 0}),
                            Axis::Variable("", {-1, -0.0, 1e-300, 1e-10, 1, 1e300}),
                            Axis::Variable("", {-Limits::max(), 0, Limits::max()}),
                            Axis::Variable("", {-Limits::infinity(), 3, Limits::infinity()}),
                            Axis::Variable("", {1e16, 1e16 + 2, 1e16 + 4, 1e16 + 6}),
                            Axis::Variable("", {0, Limits::denorm_min(), 2 * Limits::denorm_min()}),
                            Transformed(Transform::kLog, 100, 1, 1000),
                            Transformed(Transform::kLog, 3000, 1e-200, 1e200),
                            Transformed(Transform::kLog, 7, 50, 2),
                            Transformed(Transform::kSqrt, 50, 0, 9),
                            Transformed(Transform::kPow, 20, 1, 9, -1),
                            Transformed(Transform::kPow, 20, 1, 9, 2)};
  std::mt19937_64 engine(1);
  for (const double spread : {0.1, 2.0, 10.0}) {
    std::vector<double> edges = {-5};
    std::lognormal_distribution<double> widths(0, spread);
    while (edges.size() < 300) {
      edges.push_back(std::nextafter(edges.back() + widths(engine), Limits::max()));
    }
    axes.push_back(Axis::Variable("", edges));
  }
  return axes;
}

TEST(StepGuideTest, FindsTheBinsOfTheRuleAroundEveryEdge) {
  std::mt19937_64 engine(2);
  for (Axis axis : RealAxes()) {
    for (int flow = 0; flow < 8; ++flow) {
      axis.underflow = (flow & 1) != 0;
      axis.overflow = (flow & 2) != 0;
      axis.nanflow = (flow & 4) != 0;
      if (axis.transform != Transform::kNone && !(axis.underflow && axis.overflow)) continue;
      const auto layout = MakeLayout({axis}, Storage::kDouble);
      const Binner& binner = layout->binners()[0];
      const std::vector<Word> guide = StepGuide::Create(binner);
      std::vector<uint64_t> keys(1000);
      std::ranges::generate(keys, std::ref(engine));
      for (const double x : {0.0, Limits::infinity(), -Limits::infinity()}) {
        keys.push_back(OrderedKey(x));
      }
      for (int64_t i = 0; i <= axis.size(); ++i) keys.push_back(OrderedKey(axis.Edge(i)));
      for (int64_t i = 0; i < binner.step_count; ++i) keys.push_back(binner.steps[i].from);
      for (const uint64_t key : keys) {
        for (int step = -2; step <= 2; ++step) {
          const double x = FromOrderedKey(static_cast<int64_t>(key + step));
          ASSERT_EQ(GuidedBin(guide, x), binner.BinReal(x)) << x << " on " << axis.size();
        }
      }
    }
  }
}

TEST(StepGuideTest, FindsCategories) {
  for (const std::vector<int64_t>& labels :
       std::vector<std::vector<int64_t>>{{},
                                         {7},
                                         {11, -11, 13, -13, 22, 211, 1'000'020'040},
                                         {INT64_MAX, INT64_MIN, INT64_MAX - 1, INT64_MIN + 1, 0}}) {
    for (const bool overflow : {false, true}) {
      Axis axis = Axis::IntCategory("", labels);
      axis.overflow = overflow;
      if (labels.empty() && !overflow) continue;
      const auto layout = MakeLayout({axis}, Storage::kDouble);
      const std::vector<Word> guide = StepGuide::Create(layout->binners()[0]);
      std::vector<int64_t> near = {0, INT64_MIN};
      near.insert(near.end(), labels.begin(), labels.end());
      for (const uint64_t label : near) {
        for (int step = -2; step <= 2; ++step) {
          const auto x = static_cast<int64_t>(label + step);
          const uint64_t index = std::ranges::find(labels, x) - labels.begin();
          ASSERT_EQ(GuidedBin(guide, x), index < labels.size() || overflow ? index : kDropped);
        }
      }
    }
  }
}

TEST(StepGuideTest, NeedsOneComparisonOnUsualAxes) {
  for (const Axis& axis :
       {Transformed(Transform::kLog, 100, 1, 1000), Transformed(Transform::kLog, 60, 1e-6, 1e6),
        Axis::Variable("", {0, 20, 25, 30, 40, 60, 100, 200, 500, 2000}),
        Axis::Variable("", {-2.5, -1.566, -1.444, -0.8, 0, 0.8, 1.444, 1.566, 2.5})}) {
    const std::vector<Word> words =
        StepGuide::Create(MakeLayout({axis}, Storage::kDouble)->binners()[0]);
    EXPECT_EQ(reinterpret_cast<const StepGuide*>(words.data())->first_stride, 1) << axis.size();
  }
}

}  // namespace
}  // namespace binfleet
