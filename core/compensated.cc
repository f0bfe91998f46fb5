#include "core/compensated.h"

namespace binfleet {

void AddCells(CellFormat format, std::span<Word> into, std::span<const Word> from) {
  if (!format.compensated) return AddCells(format.storage, into, from);
  for (size_t i = 0; i < from.size() / 2; ++i) {
    Compensated total = NumberOf(format.storage, into.data(), i);
    total.Add(NumberOf(format.storage, from.data(), i));
    SetNumber(into.data(), i, total);
  }
}

std::span<Word> RoundCells(CellFormat format, std::span<Word> words) {
  if (!format.compensated) return words;
  for (size_t i = 0; i < words.size() / 2; ++i) {
    words[i] = AsWord(NumberOf(format.storage, words.data(), i).Rounded());
  }
  return words.first(words.size() / 2);
}

}  // namespace binfleet
