#include "kernels/cuda/step_guide.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

struct Steps {
  std::vector<int64_t> starts;  // The first is below every key.
  std::vector<uint32_t> bins;
  std::vector<double> positions;  // Of the starts but the first.
};

// Ascending, and among them every key at which the bin changes.
std::vector<int64_t> CandidateKeys(const Binner& binner) {
  std::vector<int64_t> keys;
  if (binner.rule == Binner::Rule::kEdges) {
    // Both zeros are at an edge of either sign, and the last edge may belong to the bin below it.
    keys = {OrderedKey(-0.0), OrderedKey(0.0) + 1, OrderedKey(binner.edges[binner.bins]) + 1};
    for (const double edge : std::span(binner.edges, binner.bins + 1)) {
      keys.push_back(OrderedKey(edge));
    }
  }
  for (const Step& step : std::span(binner.steps, binner.step_count)) keys.push_back(step.from);
  if (binner.takes_floats()) {
    std::erase_if(keys, [](int64_t key) { return std::isnan(FromOrderedKey(key)); });
    keys.insert(keys.end(), {OrderedKey(-HUGE_VAL), INT64_MAX});
  }
  std::ranges::stable_sort(keys);
  return keys;
}

Steps StepsOf(const Binner& binner) {
  Steps steps;
  for (const int64_t key : CandidateKeys(binner)) {
    const double x = binner.takes_floats() ? FromOrderedKey(key) : static_cast<double>(key);
    const auto bin = static_cast<uint32_t>(
        binner.takes_floats() ? binner.BinReal(x) : binner.BinInteger(key, /*is_unsigned=*/false));
    if (!steps.bins.empty() && steps.bins.back() == bin) continue;
    if (!steps.bins.empty()) steps.positions.push_back(StepGuide::PositionOf(x));
    steps.starts.push_back(steps.bins.empty() ? INT64_MIN : key);
    steps.bins.push_back(bin);
  }
  return steps;
}

// The most that start in one slot.
uint32_t MostSteps(const StepGuide& guide, std::span<const double> positions) {
  uint32_t most = 0;
  uint32_t count = 0;
  uint32_t latest = 0;
  for (const double position : positions) {
    const uint32_t slot = guide.SlotOf(position);
    count = slot == latest ? count + 1 : 1;
    latest = slot;
    most = std::max(most, count);
  }
  return most;
}

// Slots that cover `low` to `high`, with one more on either side.
StepGuide SlotsOver(double low, double high, double bias, uint32_t slots) {
  const auto leading = [bias](double x) { return BitCast<int64_t>(x + bias) >> 32; };
  const int64_t width = leading(high) - leading(low);
  if (!std::isfinite(high + bias) || leading(low) <= 0 || width < 0) return {};
  const auto shift = static_cast<uint32_t>(std::bit_width(static_cast<uint64_t>(width) / slots));
  return {.bias = bias,
          .low = static_cast<int32_t>(std::max<int64_t>(leading(low) - (int64_t{1} << shift), 0)),
          .shift = shift,
          .last_slot = static_cast<uint32_t>(width >> shift) + 2};
}

// Of the slots that need the fewest comparisons, the fewest.
StepGuide ChooseSlots(std::span<const double> positions) {
  StepGuide best = {.first_stride = std::bit_floor(static_cast<uint32_t>(positions.size()))};
  const auto is_finite = [](double x) { return std::isfinite(x); };
  const auto low = std::ranges::find_if(positions, is_finite);
  if (low == positions.end()) return best;
  const double high = *std::find_if(positions.rbegin(), positions.rend(), is_finite);
  for (const uint32_t per_step : tuning::kGuideSlotsPerStep) {
    const uint32_t slots = std::min<uint64_t>(positions.size() * per_step, tuning::kMaxGuideSlots);
    for (int octaves = 0; octaves <= tuning::kMaxGuideOctaves; octaves += 1 + octaves / 2) {
      if (best.first_stride <= 1) return best;
      StepGuide guide = SlotsOver(*low, high, std::ldexp(high - *low, -octaves) - *low, slots);
      guide.first_stride = std::bit_floor(MostSteps(guide, positions));
      if (guide.first_stride < best.first_stride) best = guide;
    }
  }
  return best;
}

template <typename T>
void Append(std::span<const T> values, std::vector<Word>& words) {
  const size_t end = words.size();
  words.resize(end + (values.size_bytes() + sizeof(Word) - 1) / sizeof(Word));
  std::memcpy(&words[end], values.data(), values.size_bytes());
}

}  // namespace

std::vector<Word> StepGuide::Create(const Binner& binner) {
  using Rule = Binner::Rule;
  if (binner.rule != Rule::kEdges && binner.rule != Rule::kThresholds &&
      binner.rule != Rule::kCategory) {
    return {};
  }
  Steps steps = StepsOf(binner);
  StepGuide guide = ChooseSlots(steps.positions);
  guide.steps = steps.starts.size() + 2 * size_t{guide.first_stride};
  steps.starts.resize(guide.steps, INT64_MAX);
  std::vector<uint32_t> numbers = std::move(steps.bins);
  numbers.resize(guide.steps, numbers.back());
  // For each slot, the last step that starts before it.
  for (uint32_t slot = 0, step = 0; slot <= guide.last_slot; ++slot) {
    while (step < steps.positions.size() && guide.SlotOf(steps.positions[step]) < slot) ++step;
    numbers.push_back(step);
  }
  std::vector<Word> words;
  Append<StepGuide>({&guide, 1}, words);
  Append<int64_t>(steps.starts, words);
  Append<uint32_t>(numbers, words);
  return words;
}

}  // namespace binfleet::cuda
