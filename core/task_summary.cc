// A summary is a SummaryHeader, and then a Units for each histogram, or two for a mean.
//
// Each histogram's sums are divided by its units before they are added, so one with large weights
// cannot hide a change to one with small weights. A repeat is measured in the first task's units.
#include "core/task_summary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>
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

std::vector<Units> UnitsOf(const std::string& summary) {
  std::vector<Units> units((summary.size() - sizeof(SummaryHeader)) / sizeof(Units));
  std::copy_n(summary.data() + sizeof(SummaryHeader), units.size() * sizeof(Units),
              reinterpret_cast<char*>(units.data()));
  return units;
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
      SummaryHeader header = {};
      std::memcpy(&header, contents.summary.data(), sizeof(header));
      const std::vector<Units> units = UnitsOf(contents.summary);
      sums.AddSummary(header, units);
      auto next = units.begin();
      for (const auto& filled : contents.histograms) {
        const auto end = next + (next->has_next() ? 2 : 1);
        histograms[filled->name] = {filled.get(), {next, end}};
        next = end;
      }
    }
  }

  struct Part {
    const FilledHistogram* filled;
    std::vector<Units> units;
  };

  ScaledSums sums;
  std::map<std::string, Part> histograms;
};

}  // namespace

TaskContents SummarizeTask(std::span<const HistogramDigest> digests) {
  TaskContents contents;
  ScaledSums sums;
  std::vector<Units> units;
  for (const HistogramDigest& digest : digests) {
    contents.histograms.push_back(digest.filled);
    sums.Add(digest, false, units.emplace_back(digest.weights, digest.samples.has_value()));
    if (digest.samples) sums.Add(digest, true, units.emplace_back(*digest.samples, false));
  }
  const SummaryHeader header = sums.header();
  contents.summary.append(reinterpret_cast<const char*>(&header), sizeof(header));
  contents.summary.append(reinterpret_cast<const char*>(units.data()),
                          units.size() * sizeof(Units));
  return contents;
}

absl::Status CheckContents(const TaskContents& contents) {
  const auto& histograms = contents.histograms;
  const auto out_of_order = [](const auto& a, const auto& b) { return a->name >= b->name; };
  if (std::ranges::adjacent_find(histograms, out_of_order) != histograms.end()) {
    return Invalid("its histograms are not sorted by name");
  }
  BF_RETURN_IF_ERROR(CheckNumbers(contents.numbers));
  const std::string& summary = contents.summary;
  if (summary.size() >= sizeof(SummaryHeader) && summary.size() % sizeof(Units) == 0) {
    const std::vector<Units> units = UnitsOf(summary);
    size_t next = 0;
    size_t count = 0;
    for (; next < units.size(); ++count) next += units[next].has_next() ? 2 : 1;
    if (next == units.size() && count == histograms.size()) return absl::OkStatus();
  }
  return Invalid("its summary is malformed");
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
  const std::vector<Units> units = UnitsOf(counted.summary);
  ScaledSums sums;
  Comparison if_equal = {Result::kSame};
  std::optional<std::string> absent;
  auto next = units.begin();
  for (const auto& filled : counted.histograms) {
    const std::span<const Units> own(next, next->has_next() ? 2 : 1);
    next += std::ssize(own);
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
  SummaryHeader header = {};
  std::memcpy(&header, counted.summary.data(), sizeof(header));
  if (!sums.HasTotalOf(header)) {
    return {Result::kDifferent, absent.value_or("the rows or their weights differ")};
  }
  if (!sums.HasSignedSumsOf(header)) {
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
  if (!now.sums.HasTotalOf(before.sums.header())) {
    return {Result::kDifferent, "the rows or their weights differ"};
  }
  if (!now.sums.HasSignedSumsOf(before.sums.header())) {
    return {Result::kDifferent, "the rows fall in other bins"};
  }
  return if_equal;
}

}  // namespace binfleet
