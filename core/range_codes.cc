#include "core/range_codes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "core/growing_bins.h"
#include "core/key_codes.h"
#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

// A value's key is its position in this list, or else its bin's position among those that the axis
// can grow to, counted on from the list's end.
constexpr std::array kFlowLabels = {kUnderflowLabel, kOverflowLabel, kNanLabel};
constexpr uint32_t kFirstInnerKey = kFlowLabels.size();
constexpr uint32_t kTooFar = UINT32_MAX;

// boost-histogram's index, operation for operation, for the first value on the axis as booked.
class RegularKeys {
 public:
  explicit RegularKeys(const Axis& axis)
      : booked_(BookedBinsOf(axis)),
        lowest_(static_cast<double>(FirstLabel(axis) - kMaxGrownBins)),
        end_(static_cast<double>(FirstLabel(axis) + axis.bins + kMaxGrownBins)),
        shift_(kFirstInnerKey + kMaxGrownBins - FirstLabel(axis)),
        nanflow_(axis.nanflow) {}

  uint32_t operator()(double x) const {
    const double position = booked_.Position(x);
    if (position >= lowest_ && position < end_) {
      const auto whole = static_cast<int64_t>(position);  // std::floor is a call before SSE4.
      return whole - (position < static_cast<double>(whole) ? 1 : 0) + shift_;
    }
    if (std::isfinite(x)) return kTooFar;
    if (position < 0) return 0;
    return nanflow_ && std::isnan(x) ? 2 : 1;
  }

 private:
  BookedBins booked_;
  double lowest_;
  double end_;
  int64_t shift_;
  bool nanflow_;
};

class IntegerKeys {
 public:
  explicit IntegerKeys(const Axis& axis)
      : lowest_(std::max(axis.integer_start, INT64_MIN + kMaxGrownBins) - kMaxGrownBins),
        end_(std::min(axis.integer_stop, INT64_MAX - kMaxGrownBins) + kMaxGrownBins),
        start_(axis.integer_start) {}

  template <typename T>
  uint32_t operator()(T value) const {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 values are numbers.
    const auto x = static_cast<int64_t>(value);
    if (x < lowest_ || x >= end_ || (std::is_unsigned_v<T> && x < 0)) return kTooFar;
    return x - start_ + kMaxGrownBins + kFirstInnerKey;
  }

 private:
  int64_t lowest_;
  int64_t end_;
  int64_t start_;
};

template <typename T, typename Keys>
absl::StatusOr<CodedLabels> CodeValues(const Axis& axis, std::span<const T> values,
                                       const Keys key_of) {
  CodedLabels coded;
  coded.codes.resize(values.size());
  const std::span keys(coded.codes);
  uint32_t least = kTooFar;  // Of the inner keys, less kFirstInnerKey. Flow wraps round to above.
  uint32_t most = 0;
  for (size_t row = 0; row < values.size(); ++row) {
    const uint32_t key = keys[row] = key_of(values[row]);
    least = std::min(least, key - kFirstInnerKey);
    most = std::max(most, key);
  }
  if (most == kTooFar) {
    return TooFarToGrow(axis, absl::StrCat(+values[std::ranges::find(keys, most) - keys.begin()]));
  }
  if (most < kFirstInnerKey) least = 0;
  const int64_t first_key = kFirstInnerKey + kMaxGrownBins - int64_t{least};
  const auto compact = [keys, least](size_t row) {
    return keys[row] < kFirstInnerKey ? keys[row] : keys[row] - least;
  };
  const auto add_label = [&](uint64_t key) {
    const int64_t index = static_cast<int64_t>(key) - first_key;
    coded.labels.emplace_back(key < kFirstInnerKey ? kFlowLabels[key] : FirstLabel(axis) + index);
    return absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(CodeKeys(most - least + 1, compact, add_label, keys));
  return coded;
}

}  // namespace

BookedBins BookedBinsOf(const Axis& axis) {
  const Axis booked = axis.AsBooked();
  return {booked.start, booked.stop - booked.start, static_cast<double>(booked.bins)};
}

absl::StatusOr<CodedLabels> CodeRange(const Axis& axis, const Column& values) {
  return VisitType(values.type, [&](auto zero) -> absl::StatusOr<CodedLabels> {
    using T = decltype(zero);
    const T scalar = values.scalar ? values.At<T>(0) : zero;
    const std::span<const T> typed(values.scalar ? &scalar : static_cast<const T*>(values.data),
                                   values.scalar ? 1 : values.size);
    if constexpr (std::is_integral_v<T>) {
      if (axis.kind == AxisKind::kInteger) return CodeValues(axis, typed, IntegerKeys(axis));
    }
    return CodeValues(axis, typed, RegularKeys(axis));
  });
}

int64_t IndexInRange(const Axis& axis, double x) {
  const double index =
      std::floor(BookedBinsOf(axis).Position(x)) - static_cast<double>(FirstLabel(axis));
  if (index < 0) return -1;
  return index < static_cast<double>(axis.bins) ? static_cast<int64_t>(index) : axis.bins;
}

}  // namespace binfleet
