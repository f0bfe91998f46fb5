#include "tests/kernels/random_input.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace binfleet {

Column RandomInput::Uniform(ColumnType type, size_t count, double low, double high, double step) {
  char* data = arrays_.emplace_back(count * SizeOf(type)).data();
  VisitType(type, [&](auto value) {
    for (size_t i = 0; i < count; ++i) {
      const double x = low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
      value = static_cast<decltype(value)>(step == 0 ? x : std::floor(x / step) * step);
      memcpy(data + i * sizeof(value), &value, sizeof(value));
    }
  });
  return {type, data, count};
}

Column RandomInput::Weights(Storage storage, size_t count, ColumnType type) {
  return Uniform(type, count, -2, 6, storage == Storage::kInt64 ? 1 : 0.25);
}

Column RandomInput::Samples(Storage storage, size_t count) {
  return IsMean(storage) ? Uniform(ColumnType::kFloat64, count, -8, 24, 0.5) : Column();
}

Column RandomInput::Coordinates(const Axis& axis, size_t rows) {
  const double low = axis.Edge(0);
  const double high = axis.Edge(axis.size());
  if (!axis.is_continuous()) return Uniform(ColumnType::kInt64, rows, low - 1, high + 1, 1);
  const double margin = (high - low) / 50;
  const Column column = Uniform(ColumnType::kFloat64, rows, low - margin, high + margin);
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  for (size_t i = 0; i < rows / 100; ++i) {
    memcpy(&arrays_.back()[Below(rows) * sizeof(kNan)], &kNan, sizeof(kNan));
  }
  return column;
}

Events RandomInput::MakeEvents(const Layout& layout, size_t rows) {
  static constexpr std::array<uint64_t, 1> kFirstBlock = {0};
  Events events = {.rows = rows,
                   .bases = kFirstBlock,
                   .weight = Weights(layout.storage(), rows),
                   .sample = Samples(layout.storage(), rows)};
  for (const size_t axis : layout.fixed_axes()) {
    events.coordinates.push_back(Coordinates(layout.axes()[axis], rows));
  }
  return events;
}

std::vector<Word> RandomInput::Cells(Storage storage, size_t count) {
  std::vector<Word> words(count * CellWords(storage));
  for (size_t i = 0; i < words.size(); ++i) {
    if (i / CellWords(storage) % 7 == 3) continue;
    const auto whole = static_cast<int64_t>(Below(20)) + 1;
    words[i] = storage == Storage::kInt64 ? static_cast<Word>(whole - 5)
                                          : AsWord(static_cast<double>(whole) / 4);
  }
  return words;
}

}  // namespace binfleet
