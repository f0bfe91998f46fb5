#ifndef BINFLEET_CORE_AXIS_H_
#define BINFLEET_CORE_AXIS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "core/binner.h"
#include "core/label.h"

namespace binfleet {

// Flat, as in UHI. binfleet stores it and does not interpret it.
using Metadata = std::map<std::string, std::variant<bool, int64_t, double, std::string>>;

enum class AxisKind : uint8_t {
  kRegular,
  kVariable,
  kInteger,
  kBoolean,
  kIntCategory,
  kStrCategory
};

// The numbers are those of binfleet.v1.RegularAxis.Transform.
enum class Transform : uint8_t { kNone = 0, kLog = 1, kSqrt = 2, kPow = 3 };

// The description of an axis. Make one with a factory, then set the options that differ.
struct Axis {
  // What a growing regular or integer axis has gained since it was booked. Values are binned on the
  // axis as booked, since ends that are computed anew would drift with the order of the fills.
  struct Grown {
    int64_t below = 0;  // Bins.
    int64_t above = 0;
    double booked_start = 0;  // Of a regular axis that has gained any.
    double booked_stop = 0;

    bool operator==(const Grown&) const = default;
  };

  static Axis Regular(std::string name, int64_t bins, double start, double stop);
  static Axis Variable(std::string name, std::vector<double> edges);
  static Axis Integer(std::string name, int64_t start, int64_t stop);
  static Axis Boolean(std::string name);
  static Axis IntCategory(std::string name, const std::vector<int64_t>& labels,
                          bool growth = false);
  static Axis StrCategory(std::string name, const std::vector<std::string>& labels,
                          bool growth = false);

  // Checks the axis, sets the flow bins that its kind dictates (a circular axis has overflow
  // alone, and so on) and finds the thresholds that it lacks. Layout::Create calls this.
  absl::Status Normalize();

  bool is_category() const { return kind >= AxisKind::kIntCategory; }
  bool is_continuous() const { return kind <= AxisKind::kVariable; }
  bool grows_range() const { return growth && !is_category(); }
  bool has_grown() const { return grown.below != 0 || grown.above != 0; }
  int64_t size() const;     // Inner bins.
  uint64_t extent() const;  // All bins: underflow, the inner ones, overflow, NaN.

  // With `nanflow`: the bin that takes the NaN bin's contents where there can be no such bin.
  uint64_t FoldedNanBin() const { return overflow ? extent() - 2 : kDropped; }

  // The lower edge of inner bin i, for i up to size(), as boost-histogram reports it. Growth
  // moves no edge.
  double Edge(int64_t i) const;

  // These three are for a growing range. GrowTo gives it `count` inner bins from index `first`.
  void GrowTo(int64_t first, int64_t count);
  Axis AsBooked() const;
  double BookedWidth() const;  // Of a bin of a regular axis.

  // Whether cells on the two axes can be added: names and bins agree, apart from the labels or
  // the ranges of growing axes.
  bool BinsLike(const Axis& other) const;

  // BinsLike, with the same labels and ranges too.
  bool HasBinsOf(const Axis& other) const;

  bool operator==(const Axis&) const = default;

  AxisKind kind = AxisKind::kRegular;
  std::string name;  // Unique within a histogram, or empty.
  std::string label;
  Metadata metadata;

  bool underflow = true;
  bool overflow = true;
  bool circular = false;
  bool growth = false;   // Category, regular and integer axes alone.
  bool nanflow = false;  // NaN gets a bin of its own. Regular and variable axes alone.

  // kRegular
  int64_t bins = 0;
  double start = 0;
  double stop = 0;
  Transform transform = Transform::kNone;
  double power = 0;
  // Where the index of a transformed axis changes. Maths libraries differ in the last bit, so
  // these are found once, at booking, and every client and device bins by them.
  std::vector<Step> thresholds;

  // kVariable
  std::vector<double> edges;

  // kInteger
  int64_t integer_start = 0;
  int64_t integer_stop = 0;

  // kRegular, kInteger. The fields above include these bins.
  Grown grown;

  // kIntCategory, kStrCategory
  std::vector<Label> labels;
};

// Whether two regular axes have the same start and stop. Slices, and the files that hist writes,
// have computed ends, which may differ in the last bit from those that were booked.
bool SameEnds(const Axis& a, const Axis& b);

// For two regular or two integer axes: the index on `a`, however far outside it, of the first bin
// of `b`. Nullopt unless their bins line up, to within the rounding by which hist's edges drift.
std::optional<int64_t> FindOffset(const Axis& a, const Axis& b);

// For messages: "axis 'pt'", or "axis 2" where it has no name that can be quoted.
std::string AxisName(const std::string& name, size_t position);

}  // namespace binfleet

#endif  // BINFLEET_CORE_AXIS_H_
