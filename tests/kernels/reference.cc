#include "tests/kernels/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/projections.h"

namespace binfleet {
namespace {

double Transformed(const Axis& axis, double x) {
  switch (axis.transform) {
    case Transform::kLog:
      return std::log(x);
    case Transform::kSqrt:
      return std::sqrt(x);
    case Transform::kPow:
      return std::pow(x, axis.power);
    default:
      return x;
  }
}

int64_t RegularIndex(const Axis& axis, double x) {
  const double min = Transformed(axis, axis.start);
  double z = (Transformed(axis, x) - min) / (Transformed(axis, axis.stop) - min);
  if (axis.circular) {
    if (!std::isfinite(z)) return axis.bins;
    z -= std::floor(z);
  } else if (z < 0) {
    return -1;
  } else if (!(z < 1)) {
    return z == 1 && !axis.overflow ? axis.bins - 1 : axis.bins;
  }
  return static_cast<int64_t>(z * static_cast<double>(axis.bins));
}

int64_t VariableIndex(const Axis& axis, double x) {
  const double a = axis.edges.front();
  const double b = axis.edges.back();
  if (axis.circular) x -= std::floor((x - a) / (b - a)) * (b - a);
  if (!axis.overflow && x == b) return axis.size() - 1;
  const int64_t index =
      std::upper_bound(axis.edges.begin(), axis.edges.end(), x) - axis.edges.begin() - 1;
  return axis.circular ? std::max<int64_t>(index, 0) : index;
}

int64_t DiscreteIndex(const Axis& axis, __int128 x) {
  const int64_t n = axis.size();
  if (axis.kind == AxisKind::kBoolean) return x != 0 ? 1 : 0;
  if (axis.kind == AxisKind::kIntCategory) {
    const auto matches = [x](const Label& label) { return std::get<int64_t>(label) == x; };
    return std::ranges::find_if(axis.labels, matches) - axis.labels.begin();
  }
  const __int128 z = x - axis.integer_start;  // String labels arrive as their positions.
  return static_cast<int64_t>(axis.circular ? (z % n + n) % n : std::clamp<__int128>(z, -1, n));
}

uint64_t ExpectedBin(const Axis& axis, const Column& column, size_t row) {
  int64_t index = 0;
  if (axis.is_continuous()) {
    const auto x = column.At<double>(row);
    if (axis.nanflow && std::isnan(x)) return axis.extent() - 1;
    index = axis.kind == AxisKind::kRegular ? RegularIndex(axis, x) : VariableIndex(axis, x);
  } else {
    index = DiscreteIndex(axis, column.At<__int128>(row));
  }
  if ((index == -1 && !axis.underflow) || (index == axis.size() && !axis.overflow)) return kDropped;
  return index + (axis.underflow ? 1 : 0);
}

}  // namespace

uint64_t ExpectedOffset(const Layout& layout, const Events& events, size_t row) {
  uint64_t offset = 0;
  for (size_t i = 0; i < events.coordinates.size(); ++i) {
    const Axis& axis = layout.axes()[layout.fixed_axes()[i]];
    const Column& column = events.coordinates[i];
    const uint64_t bin = column.present() ? ExpectedBin(axis, column, row) : 0;
    if (bin == kDropped) return kDropped;
    offset = offset * axis.extent() + bin;
  }
  return offset;
}

Reference::Moments& Reference::Moments::operator+=(const Moments& other) {
  w += other.w;
  ww += other.ww;
  ws += other.ws;
  wss += other.wss;
  return *this;
}

Reference::Moments& Reference::Touch(uint64_t cell) {
  sorted_.clear();
  const auto [entry, added] = cells_.try_emplace(cell);
  if (added) tiles_.insert(cell >> layout_.tile_shift());
  return entry->second;
}

void Reference::AddEntry(uint64_t cell, const Column& weights, size_t entry, const Column& samples,
                         size_t row) {
  const double w = weights.present() ? weights.At<double>(entry) : 1;
  const double s = samples.present() ? samples.At<double>(row) : 0;
  const bool keeps_squares =
      layout_.storage() == Storage::kWeight || layout_.storage() == Storage::kWeightedMean;
  Touch(cell) += {.w = w, .ww = keeps_squares ? w * w : 0, .ws = w * s, .wss = w * s * s};
}

void Reference::Fill(const Events& events) {
  for (size_t row = 0; row < events.rows; ++row) {
    const uint64_t offset = ExpectedOffset(layout_, events, row);
    const size_t group = events.group.present() ? events.group.At<size_t>(row) : 0;
    for (size_t k = 0; k < events.width; ++k) {
      const uint64_t base = events.bases[group * events.width + k];
      if (base == kDropped || offset == kDropped) continue;
      AddEntry(base + offset, events.weight, row * events.width + k, events.sample, row);
    }
  }
}

void Reference::Scatter(const Entries& entries) {
  for (size_t row = 0; row < entries.cells.size; ++row) {
    AddEntry(entries.cells.At<uint64_t>(row), entries.weight, row, entries.sample, row);
  }
}

void Reference::Add(const Sums& sums) {
  const Word* words = sums.words.data();
  for (const Run& run : sums.runs) {
    for (uint64_t i = 0; i < run.count; ++i, words += layout_.cell_words()) {
      Touch(run.first + i) += Decode(words);
    }
  }
}

void Reference::Set(const Sums& sums) {
  for (const Run& run : sums.runs) {
    for (uint64_t i = 0; i < run.count; ++i) Touch(run.first + i) = {};
  }
  Add(sums);
}

Reference Reference::Project(const Projection& projection) const {
  Reference result(layout_);
  for (const auto& [cell, moments] : cells_) {
    const uint64_t target = ExpectedTarget(projection, cell);
    if (target != kDropped) result.Touch(target) += moments;
  }
  return result;
}

std::vector<uint64_t> Reference::Tiles() const {
  std::vector<uint64_t> tiles(tiles_.begin(), tiles_.end());
  std::ranges::sort(tiles);
  return tiles;
}

Reference::Moments Reference::Decode(const Word* cell) const {
  const auto real = [cell](int word) { return std::bit_cast<double>(cell[word]); };
  switch (layout_.storage()) {
    case Storage::kDouble:
      return {.w = real(0)};
    case Storage::kInt64:
      return {.w = static_cast<double>(std::bit_cast<int64_t>(cell[0]))};
    case Storage::kWeight:
      return {.w = real(0), .ww = real(1)};
    default: {
      const double shift = real(kShift);
      return {.w = real(kSumW),
              .ww = layout_.storage() == Storage::kWeightedMean ? real(kSumW2) : 0,
              .ws = real(kSumWD) + shift * real(kSumW),
              .wss = real(kSumWD2) + 2 * shift * real(kSumWD) + shift * shift * real(kSumW)};
    }
  }
}

absl::Status Reference::Compare(uint64_t first, std::span<const Word> words) {
  const auto text = [](const Moments& m) {
    return absl::StrCat("(", m.w, ", ", m.ww, ", ", m.ws, ", ", m.wss, ")");
  };
  const auto number = [](const auto& cell) { return cell.first; };
  if (sorted_.empty()) {
    sorted_.assign(cells_.begin(), cells_.end());
    std::ranges::sort(sorted_, {}, number);
  }
  auto next = std::ranges::lower_bound(sorted_, first, {}, number);
  const size_t cell_words = layout_.cell_words();
  for (uint64_t i = 0; i < words.size() / cell_words; ++i) {
    const bool touched = next != sorted_.end() && next->first == first + i;
    const Moments expected = touched ? (next++)->second : Moments{};
    const Moments actual = Decode(&words[i * cell_words]);
    if (actual == expected) continue;
    return absl::UnknownError(
        absl::StrCat("cell ", first + i, " holds ", text(actual), ", not ", text(expected)));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
