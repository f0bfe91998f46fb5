#include "core/likelihood.h"

namespace binfleet {

Compensated SumNll(Storage observed_storage, std::span<const Word> observed,
                   Storage expected_storage, std::span<const Word> expected,
                   std::span<const CountedBins> axes, uint64_t first) {
  const size_t observed_words = CellFormat::Reduced(observed_storage).words();
  const size_t expected_words = CellFormat::Reduced(expected_storage).words();
  Compensated total;
  for (size_t i = 0; i < observed.size() / observed_words; ++i) {
    total.Add(CellNll(observed_storage, &observed[i * observed_words], expected_storage,
                      &expected[i * expected_words], axes.data(), axes.size(), first + i));
  }
  return total;
}

}  // namespace binfleet
