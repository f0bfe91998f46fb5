// A summary is a SummaryHeader, and then a Units for each histogram, or two for a mean. If
// there are several histograms, a Check of each follows, which takes the header's place once an
// edit has erased one of them.
//
// Each histogram's sums are divided by its units before they are added, so one with large weights
// cannot hide a change to one with small weights. A repeat is measured in the first task's units.
#include "core/task_summary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "core/stable_hash.h"
#include "core/status.h"

namespace binfleet {
namespace {

// For the total, relative to a histogram's total weight: about ten float32 roundings.
constexpr double kTotalTolerance = 1e-6;
// For the signed sums, in standard deviations. One row in 20,000 in another bin moves them by 0.01,
// and other rows from the same distribution by 1.4.
constexpr double kRandomTolerance = 0.04;
// If those rows all cross the same edge, they move the sums in proportion to the total instead.
constexpr double kSystematicTolerance = 2.0 / 20'000;
// However many rows and histograms there are, a new draw of one histogram must stand out.
constexpr double kMaxTolerance = 0.25;

struct SummaryHeader {
  double total;
  std::array<float, kSignedSums> signed_sums;
};

double DeviationOf(const ValueSums& sums) {
  if (std::isnormal(sums.squares)) return std::sqrt(std::abs(sums.squares));
  double largest = std::abs(sums.total);  // The squares have overflowed or underflowed.
  for (const double sum : sums.signed_sums) largest = std::max(largest, std::abs(sum));
  return largest;
}

bool IsFinite(const ValueSums& sums) {
  const auto finite = [](double sum) { return std::isfinite(sum); };
  return finite(sums.total) && std::ranges::all_of(sums.signed_sums, finite);
}

// Two powers of two, just above a histogram's standard deviation and its total.
class Units {
 public:
  Units() = default;
  Units(const ValueSums& sums, bool has_next) : bits_(has_next ? kHasNext : 0) {
    if (!IsFinite(sums)) {
      bits_ |= kNotFinite;
      return;
    }
    const double deviation = DeviationOf(sums);
    const int exponent = std::clamp(std::ilogb(deviation), -kBias, kBias - 2) + 1;
    const int total_exponent = std::ilogb(std::max(std::abs(sums.total), deviation));
    const int ratio = std::clamp(total_exponent, exponent - 1, exponent + kMaxRatio - 1) + 1;
    bits_ |= (exponent + kBias) | (ratio - exponent) << kRatioShift;
  }

  bool finite() const { return (bits_ & kNotFinite) != kNotFinite; }
  bool has_next() const { return (bits_ & kHasNext) != 0; }
  double deviation() const { return std::ldexp(1.0, (bits_ & kNotFinite) - kBias); }
  double total() const { return std::ldexp(deviation(), bits_ >> kRatioShift & kMaxRatio); }

 private:
  static constexpr int kBias = 1023;
  static constexpr int kNotFinite = 0x7ff;  // Also the mask of the exponent.
  static constexpr int kRatioShift = 11;
  static constexpr int kMaxRatio = 15;
  static constexpr int kHasNext = 0x8000;  // The units of a mean's samples follow.

  uint16_t bits_ = 0;
};

// The sums over a task's histograms, and how far rounding may have moved them.
class ScaledSums {
 public:
  void Add(const HistogramDigest& digest, bool samples, Units units) {
    if (!units.finite()) return;
    const ValueSums& sums = samples ? *digest.samples : digest.weights;
    const uint64_t hash = StableHash(digest.filled->name, samples ? 2 : 1);
    AddTotal(sums.total / units.total(), hash);
    const double unit = units.deviation();
    if (digest.has_variances && std::isnormal(sums.squares)) {
      AddTotal(sums.squares / unit / unit, hash >> 32);
    }
    // Samples share their cells' g with the weights, and are rotated so that the two cannot cancel.
    for (size_t i = 0; i < kSignedSums; ++i) {
      signed_sums_[(i + (samples ? 1 : 0)) % kSignedSums] += sums.signed_sums[i] / unit;
    }
    const double tolerance = kRandomTolerance * std::clamp(DeviationOf(sums) / unit, 0.5, 1.0) +
                             kSystematicTolerance * std::abs(sums.total) / unit;
    squared_tolerance_ += tolerance * tolerance;
  }

  // Adds a whole summary. Its sums are taken to be as large as their units allow.
  void AddSummary(const SummaryHeader& header, std::span<const Units> units) {
    total_ += header.total;
    for (size_t i = 0; i < kSignedSums; ++i) signed_sums_[i] += header.signed_sums[i];
    for (const Units one : units) {
      if (!one.finite()) continue;
      totals_ += 2;
      squared_tolerance_ +=
          std::pow(kRandomTolerance + kSystematicTolerance * one.total() / one.deviation(), 2);
    }
  }

  // Moves one histogram's share to other units, if it can. Rounding changes the unit of a total
  // only if that is a power of two, as for normalised weights, and then its share is 1 or 1/2.
  bool TakeUnits(const std::string& name, std::span<const Units> from, std::span<const Units> to) {
    if (from.size() != to.size()) return false;
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i].finite() != to[i].finite()) return false;
      if (!from[i].finite()) continue;
      if (from[i].deviation() != to[i].deviation()) return false;
      if (from[i].total() == to[i].total()) continue;
      const double ratio = from[i].total() / to[i].total();
      if (ratio != 2 && ratio != 0.5) return false;
      AddTotal(ratio == 2 ? 0.5 : -0.5, StableHash(name, i + 1));
    }
    return true;
  }

  SummaryHeader header() const {
    SummaryHeader header = {.total = total_};
    std::ranges::transform(signed_sums_, header.signed_sums.begin(),
                           [](double sum) { return static_cast<float>(sum); });
    return header;
  }

  // Both are false for NaN.
  bool HasTotalOf(const SummaryHeader& header) const {
    return std::abs(total_ - header.total) <= kTotalTolerance * std::sqrt(std::max(totals_, 1.0));
  }
  bool HasSignedSumsOf(const SummaryHeader& header) const {
    double squares = 0;
    for (size_t i = 0; i < kSignedSums; ++i) {
      squares += std::pow(signed_sums_[i] - header.signed_sums[i], 2) / kSignedSums;
    }
    constexpr double kLeast = kRandomTolerance * kRandomTolerance / 4;
    return squares <= std::clamp(squared_tolerance_, kLeast, kMaxTolerance * kMaxTolerance);
  }

 private:
  // The pseudo-random factor, of magnitude 0.5 to 1, keeps changes to two totals from cancelling.
  void AddTotal(double total, uint64_t hash) {
    const double factor = 0.5 + static_cast<double>(hash >> 1 & 0xffff) / 0x20000;
    total_ += ((hash & 1) != 0 ? -factor : factor) * total;
    ++totals_;
  }

  double total_ = 0;
  double totals_ = 0;
  std::array<double, kSignedSums> signed_sums_ = {};
  double squared_tolerance_ = 0;
};

// The header of one histogram alone, in steps of its tolerances and modulo a few bits. Other
// contents get the same Check about once in a thousand tasks.
class Check {
 public:
  Check() = default;
  Check(const SummaryHeader& header, std::span<const Units> units) {
    double step = 0;
    for (const Units one : units) {
      if (!one.finite()) continue;
      step += kRandomTolerance + kSystematicTolerance * one.total() / one.deviation();
    }
    step = std::clamp(step, kRandomTolerance, kMaxTolerance);
    bits_ = Wrap(header.total / (2 * kTotalTolerance), kTotalBits);
    for (int i = 0; i < kSums; ++i) {
      bits_ |= Wrap(header.signed_sums[i] / step, kSumBits) << (kTotalBits + i * kSumBits);
    }
  }

  bool IsNear(Check other) const {
    const auto near = [&](int shift, int bits) {
      return (((bits_ >> shift) - (other.bits_ >> shift) + 1) & ((1U << bits) - 1)) <= 2;
    };
    for (int i = 0; i < kSums; ++i) {
      if (!near(kTotalBits + i * kSumBits, kSumBits)) return false;
    }
    return near(0, kTotalBits);
  }

 private:
  static constexpr int kTotalBits = 14;
  static constexpr int kSumBits = 6;
  static constexpr int kSums = 3;

  static uint32_t Wrap(double steps, int bits) {
    if (!std::isfinite(steps)) return 0;
    const auto wrapped = static_cast<int32_t>(std::fmod(std::round(steps), 1 << bits));
    return static_cast<uint32_t>(wrapped) & ((1U << bits) - 1);
  }

  uint32_t bits_ = 0;
};

struct Summary {
  struct Histogram {
    std::vector<Units> units;
    std::optional<Check> check;  // The first summaries of several histograms had none.
  };

  // False once a histogram has been erased, since its share of the header is not known.
  bool has_header() const { return !std::isnan(header.total); }

  SummaryHeader header = {};
  std::vector<Histogram> histograms;
};

std::string FormatSummary(const Summary& summary) {
  std::string bytes;
  const auto append = [&bytes](const auto& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  };
  append(summary.header);
  for (const Summary::Histogram& histogram : summary.histograms) {
    for (const Units units : histogram.units) append(units);
  }
  if (summary.has_header() && summary.histograms.size() == 1) return bytes;
  for (const Summary::Histogram& histogram : summary.histograms) {
    if (histogram.check) append(*histogram.check);
  }
  return bytes;
}

// Returns nullopt if it is malformed.
std::optional<Summary> ParseSummary(const TaskContents& contents) {
  std::string_view rest = contents.summary;
  const auto take = [&rest](auto& value) {
    if (rest.size() < sizeof(value)) return false;
    std::copy_n(rest.data(), sizeof(value), reinterpret_cast<char*>(&value));
    rest.remove_prefix(sizeof(value));
    return true;
  };
  Summary summary = {.histograms = std::vector<Summary::Histogram>(contents.histograms.size())};
  if (!take(summary.header)) return std::nullopt;
  for (Summary::Histogram& histogram : summary.histograms) {
    std::vector<Units>& units = histogram.units;
    if (!take(units.emplace_back())) return std::nullopt;
    if (units[0].has_next() && !take(units.emplace_back())) return std::nullopt;
  }
  if (rest.empty()) {
    if (summary.has_header() && summary.histograms.size() == 1) {
      summary.histograms[0].check = Check(summary.header, summary.histograms[0].units);
    }
    return summary;
  }
  for (Summary::Histogram& histogram : summary.histograms) {
    if (!take(histogram.check.emplace())) return std::nullopt;
  }
  return rest.empty() ? std::optional(std::move(summary)) : std::nullopt;
}

// Of a digest, which may be null, in these units.
Check CheckOf(const HistogramDigest* digest, std::span<const Units> units) {
  ScaledSums sums;
  for (size_t i = 0; digest != nullptr && i < units.size(); ++i) {
    sums.Add(*digest, /*samples=*/i == 1, units[i]);
  }
  return {sums.header(), units};
}

// Updates `result` for one histogram of summaries that have no header.
void CompareChecks(const std::string& name, std::optional<Check> counted,
                   std::optional<Check> repeat, Comparison& result) {
  using Result = Comparison::Result;
  if (result.result == Result::kDifferent) return;
  if (!counted || !repeat) {
    result = {Result::kUnknown,
              absl::StrCat("histogram '", name, "' cannot be compared since another was erased")};
  } else if (!counted->IsNear(*repeat)) {
    result = {Result::kDifferent,
              absl::StrCat("the rows of histogram '", name, "' or their weights differ")};
  }
}

std::string DescribeLabels(const FilledHistogram& counted, const FilledHistogram& repeat) {
  for (size_t axis = 0; axis < std::min(counted.labels.size(), repeat.labels.size()); ++axis) {
    const std::vector<Label>& before = counted.labels[axis];
    const std::vector<Label>& now = repeat.labels[axis];
    const auto [old_label, new_label] = std::ranges::mismatch(before, now);
    if (old_label != before.end() && (new_label == now.end() || *old_label < *new_label)) {
      return absl::StrCat("the label '", LabelText(*old_label), "' of histogram '", counted.name,
                          "' was filled then, and is not now");
    }
    if (new_label != now.end()) {
      return absl::StrCat("the label '", LabelText(*new_label), "' of histogram '", counted.name,
                          "' was not filled then");
    }
  }
  return absl::StrCat("histogram '", counted.name, "' has other labels");
}

// The entries of one key, as if one task had filled all their histograms.
struct JoinedSummaries {
  explicit JoinedSummaries(std::span<const TaskContents> entries) {
    for (const TaskContents& contents : entries) {
      Summary summary = *ParseSummary(contents);
      has_header = has_header && summary.has_header();
      std::vector<Units> units;
      for (size_t i = 0; i < contents.histograms.size(); ++i) {
        Summary::Histogram& own = summary.histograms[i];
        units.insert(units.end(), own.units.begin(), own.units.end());
        const FilledHistogram* filled = contents.histograms[i].get();
        histograms[filled->name] = {std::move(own), filled};
      }
      sums.AddSummary(summary.header, units);
    }
  }

  struct Part : Summary::Histogram {
    const FilledHistogram* filled = nullptr;
  };

  bool has_header = true;
  ScaledSums sums;
  std::map<std::string, Part> histograms;
};

}  // namespace

TaskContents SummarizeTask(std::span<const HistogramDigest> digests) {
  TaskContents contents;
  ScaledSums sums;
  Summary summary;
  for (const HistogramDigest& digest : digests) {
    contents.histograms.push_back(digest.filled);
    Summary::Histogram& histogram = summary.histograms.emplace_back();
    std::vector<Units>& units = histogram.units;
    sums.Add(digest, false, units.emplace_back(digest.weights, digest.samples.has_value()));
    if (digest.samples) sums.Add(digest, true, units.emplace_back(*digest.samples, false));
    histogram.check = CheckOf(&digest, units);
  }
  summary.header = sums.header();
  contents.summary = FormatSummary(summary);
  return contents;
}

absl::Status CheckContents(const TaskContents& contents) {
  const auto out_of_order = [](const auto& a, const auto& b) { return a->name >= b->name; };
  for (const FilledHistograms* histograms : {&contents.histograms, &contents.left_empty}) {
    if (std::ranges::adjacent_find(*histograms, out_of_order) != histograms->end()) {
      return Invalid("its histograms are not sorted by name");
    }
  }
  BF_RETURN_IF_ERROR(CheckNumbers(contents.numbers));
  return ParseSummary(contents) ? absl::OkStatus() : Invalid("its summary is malformed");
}

void EraseFromContents(const std::set<std::string>& histograms, TaskContents& contents) {
  const auto is_erased = [&](const auto& filled) { return histograms.contains(filled->name); };
  std::erase_if(contents.left_empty, is_erased);
  if (std::ranges::none_of(contents.histograms, is_erased)) return;
  Summary before = *ParseSummary(contents);
  Summary after;
  for (size_t i = 0; i < contents.histograms.size(); ++i) {
    if (is_erased(contents.histograms[i])) continue;
    after.histograms.push_back(std::move(before.histograms[i]));
    after.header.total = NAN;
  }
  std::erase_if(contents.histograms, is_erased);
  contents.summary = FormatSummary(after);
}

const HistogramDigest* FindDigest(std::span<const HistogramDigest> digests,
                                  const std::string& name) {
  const auto name_of = [](const HistogramDigest& digest) -> const std::string& {
    return digest.filled->name;
  };
  const auto found = std::ranges::lower_bound(digests, name, {}, name_of);
  return found != digests.end() && name_of(*found) == name ? &*found : nullptr;
}

Comparison Compare(const TaskContents& counted, std::span<const HistogramDigest> repeat) {
  using Result = Comparison::Result;
  const Summary summary = *ParseSummary(counted);
  ScaledSums sums;
  Comparison if_equal = {Result::kSame};
  std::optional<std::string> absent;
  auto next = summary.histograms.begin();
  for (const auto& filled : counted.histograms) {
    const std::span<const Units> own = (next++)->units;
    const auto named = [&](const char* text) {
      return absl::StrCat("histogram '", filled->name, "' ", text);
    };
    const HistogramDigest* digest = FindDigest(repeat, filled->name);
    if (digest == nullptr) {
      // Rows whose weights cancel leave no cells to send, so the sums decide if there are no
      // labels.
      absent = named("was filled then, and is not now");
      if (filled->labels.empty() && own[0].finite()) continue;
      return {Result::kDifferent, *absent};
    }
    if (*digest->filled != *filled) {
      return {Result::kDifferent, DescribeLabels(*filled, *digest->filled)};
    }
    if (digest->samples.has_value() != (own.size() == 2)) {
      return {Result::kDifferent, named("had another storage")};
    }
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i].finite() != IsFinite(i == 0 ? digest->weights : *digest->samples)) {
        return {Result::kDifferent, named("gets NaN or infinity in only one of the two")};
      }
      if (!own[i].finite()) {
        if_equal = {Result::kUnknown, named("gets NaN or infinity, so they cannot be compared")};
      }
      sums.Add(*digest, /*samples=*/i == 1, own[i]);
    }
  }
  if (!summary.has_header()) {
    for (size_t i = 0; i < summary.histograms.size(); ++i) {
      const std::string& name = counted.histograms[i]->name;
      const Summary::Histogram& own = summary.histograms[i];
      CompareChecks(name, own.check, CheckOf(FindDigest(repeat, name), own.units), if_equal);
    }
    return if_equal;
  }
  if (!sums.HasTotalOf(summary.header)) {
    return {Result::kDifferent, absent.value_or("the rows or their weights differ")};
  }
  if (!sums.HasSignedSumsOf(summary.header)) {
    return {Result::kDifferent, absent.value_or("the rows fall in other bins")};
  }
  return if_equal;
}

Comparison CompareSummaries(std::span<const TaskContents> counted,
                            std::span<const TaskContents> repeat) {
  using Result = Comparison::Result;
  const JoinedSummaries before(counted);
  JoinedSummaries now(repeat);
  const auto same_name = [](const auto& a, const auto& b) { return a.first == b.first; };
  if (!std::ranges::equal(before.histograms, now.histograms, same_name)) {
    return {Result::kDifferent, "it filled other histograms then"};
  }
  Comparison if_equal = {Result::kSame};
  for (const auto& [name, part] : before.histograms) {
    const JoinedSummaries::Part& other = now.histograms.at(name);
    if (*part.filled != *other.filled) {
      return {Result::kDifferent, DescribeLabels(*part.filled, *other.filled)};
    }
    if (!now.sums.TakeUnits(name, other.units, part.units)) {
      return {Result::kDifferent, absl::StrCat("the weights of histogram '", name, "' differ")};
    }
    if (!std::ranges::all_of(part.units, &Units::finite)) {
      if_equal = {Result::kUnknown, absl::StrCat("histogram '", name, "' gets NaN or infinity, ",
                                                 "so they cannot be compared")};
    }
  }
  if (!before.has_header || !now.has_header) {
    for (const auto& [name, part] : before.histograms) {
      CompareChecks(name, part.check, now.histograms.at(name).check, if_equal);
    }
    return if_equal;
  }
  if (!now.sums.HasTotalOf(before.sums.header())) {
    return {Result::kDifferent, "the rows or their weights differ"};
  }
  if (!now.sums.HasSignedSumsOf(before.sums.header())) {
    return {Result::kDifferent, "the rows fall in other bins"};
  }
  return if_equal;
}

}  // namespace binfleet
