#ifndef BINFLEET_TESTS_FUZZ_SPECS_H_
#define BINFLEET_TESTS_FUZZ_SPECS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "binfleet/v1/histogram.pb.h"
#include "core/spec.h"

namespace binfleet {

// Thresholds take time for each bin, and more bins reach no other code.
inline constexpr int kMostTransformedBins = 16;

inline bool IsSlow(const v1::Spec& spec) {
  return std::ranges::any_of(spec.axes(), [](const v1::Axis& axis) {
    return axis.regular().transform() != v1::RegularAxis::TRANSFORM_NONE &&
           axis.regular().bins() > kMostTransformedBins;
  });
}

// Between them, these have every storage and every rule of binning.
inline std::vector<Spec> VariedSpecs() {
  const auto circular = [](Axis axis) {
    axis.circular = true;
    return axis;
  };
  const auto transformed = [](Transform transform) {
    Axis axis = Axis::Regular("t", 3, 1, 9);
    axis.transform = transform;
    axis.power = 2;
    return axis;
  };
  Axis described = Axis::Regular("x", 5, 0, 4);
  described.nanflow = true;
  described.label = "mass";
  described.metadata = {{"unit", std::string("GeV")}, {"scale", 0.5}};
  Axis flowless = Axis::Variable("v", {0, 1, 2.5, 4});
  flowless.underflow = flowless.overflow = false;
  const Axis process = Axis::StrCategory("process", {"a"}, /*growth=*/true);
  const Axis run = Axis::IntCategory("run", {}, /*growth=*/true);
  return {
      {{described}, Storage::kDouble, {{"blind", true}, {"year", int64_t{2018}}}},
      {{Axis::Integer("n", -2, 6), Axis::Boolean("b")}, Storage::kInt64},
      {{process, flowless, run}, Storage::kWeight},
      {{run, Axis::Regular("x", 700, 4, 0)}, Storage::kInt64},
      {{transformed(Transform::kLog), Axis::IntCategory("c", {3, 1, -7})}, Storage::kMean},
      {{circular(Axis::Regular("phi", 4, 0, 6)), Axis::StrCategory("s", {"a", "b"})},
       Storage::kWeightedMean},
      {{circular(flowless), circular(Axis::Integer("n", 0, 3)), transformed(Transform::kPow)}},
      {{Axis::Regular("x", 1'000'000, 0, 4), Axis::Integer("n", 0, 1'000'000)}, Storage::kInt64},
      {.axes = {process, flowless},
       .storage = Storage::kWeight,
       .reproducible = true,
       .max_weight = 100},
  };
}

}  // namespace binfleet

#endif  // BINFLEET_TESTS_FUZZ_SPECS_H_
