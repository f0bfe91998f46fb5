// Bins values on variable, transformed and category axes with three loads, and no branch.
#ifndef BINFLEET_KERNELS_CUDA_STEP_GUIDE_H_
#define BINFLEET_KERNELS_CUDA_STEP_GUIDE_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "core/binner.h"
#include "core/storage.h"

namespace binfleet::cuda {

// An axis as steps over 64-bit keys, and a table of slots that leads to a key's step. A value is
// compared only with the steps that start in its own slot. That is exact however the slot's number
// rounds, since steps get theirs by the same formula, which never falls as the key rises.
//
// The slot is the leading bits of the double x + bias. So a large bias gives equal slots, and a
// small one logarithmic slots. The tables follow this header in memory.
struct StepGuide {
  static constexpr uint32_t kNoBin = UINT32_MAX;

  // The header and its tables. Empty for the kinds of axis that are not made of steps.
  static std::vector<Word> Create(const Binner& binner);

  BF_HOST_DEVICE uint32_t SlotOf(double x) const {
    const auto leading = static_cast<int32_t>(BitCast<int64_t>(x + bias) >> 32);
    const uint32_t slot = static_cast<uint32_t>((leading < low ? low : leading) - low) >> shift;
    return slot < last_slot ? slot : last_slot;
  }

  // As Binner::BinReal and Binner::BinInteger for signed values, but with kNoBin for kDropped.
  template <typename T, int N>
  BF_HOST_DEVICE static void Bin(const Word* guide, const T* x, uint32_t (&bins)[N]) {
    constexpr size_t kHeadWords = sizeof(StepGuide) / sizeof(Word);
    Word words[kHeadWords];
    for (size_t i = 0; i < kHeadWords; ++i) words[i] = Read(guide + i);
    StepGuide head;
    memcpy(static_cast<void*>(&head), words, sizeof(head));
    const Word* starts = guide + kHeadWords;
    const auto* step_bins = reinterpret_cast<const uint32_t*>(starts + head.steps);
    const uint32_t* before = step_bins + head.steps;

    int64_t keys[N];
    uint32_t found[N];
    for (int i = 0; i < N; ++i) {
      keys[i] = KeyOf(x[i]);
      found[i] = Read(before + head.SlotOf(PositionOf(x[i])));
    }
    for (uint32_t stride = head.first_stride; stride != 0; stride /= 2) {
      for (int i = 0; i < N; ++i) {
        if (keys[i] >= static_cast<int64_t>(Read(starts + (found[i] + stride)))) found[i] += stride;
      }
    }
    for (int i = 0; i < N; ++i) bins[i] = Read(step_bins + found[i]);
  }

  // Every NaN comes after infinity.
  BF_HOST_DEVICE static int64_t KeyOf(double x) { return x != x ? INT64_MAX : OrderedKey(x); }
  BF_HOST_DEVICE static int64_t KeyOf(int64_t x) { return x; }
  BF_HOST_DEVICE static double PositionOf(double x) { return x != x ? INFINITY : x; }
  BF_HOST_DEVICE static double PositionOf(int64_t x) { return static_cast<double>(x); }

  template <typename T>
  BF_HOST_DEVICE static T Read(const T* place) {
#ifdef __CUDA_ARCH__
    return __ldg(place);
#else
    T value;
    memcpy(&value, place, sizeof(value));
    return value;
#endif
  }

  double bias = 0;
  int32_t low = 0;  // Not negative.
  uint32_t shift = 0;
  uint32_t last_slot = 0;
  uint32_t first_stride = 0;  // Of the search within a slot.
  uint32_t steps = 0;         // With copies of the last, so that no search passes the end.
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_STEP_GUIDE_H_
