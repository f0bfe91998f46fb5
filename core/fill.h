// A fill as users write it.
#ifndef BINFLEET_CORE_FILL_H_
#define BINFLEET_CORE_FILL_H_

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/column.h"

namespace binfleet {

// The values for one axis: numbers, or strings, as an array or as a scalar for all rows.
struct Coordinate {
  // NOLINTBEGIN(google-explicit-constructor): a fill reads best as a list of plain values.
  Coordinate() = default;
  template <std::convertible_to<Column> T>
  Coordinate(const T& numbers) : values(numbers) {}
  Coordinate(const char* label) : Coordinate(std::string(label)) {}
  Coordinate(std::string label) : values(0), strings({std::vector{std::move(label)}}) {}
  Coordinate(std::vector<std::string> label_of_each_row) : strings(std::move(label_of_each_row)) {}
  // NOLINTEND(google-explicit-constructor)
  Coordinate(std::vector<std::string> dictionary, Column codes)
      : values(codes), strings(std::move(dictionary)) {}

  // Gives the coordinate to the axis of this name, and not to the axis at its position.
  Coordinate&& For(std::string name) && {
    axis = std::move(name);
    return std::move(*this);
  }

  std::string axis;
  // Numbers; or, beside `strings`, positions in it. Without positions each row has its own string.
  Column values;
  std::optional<std::vector<std::string>> strings;
  // The values belong to the columns of a weight matrix, and not to rows. See Each().
  bool each = false;
};

// Spreads a weight matrix of shape (rows, labels) along one axis: weight k of a row goes to the bin
// of label k. Without labels, it goes to inner bin k of a fixed axis. With several in a fill,
// the weights have a dimension for each, in C order and in the order of the fill's coordinates.
inline Coordinate Each(Coordinate labels = {}) {
  labels.each = true;
  return labels;
}

// Arrays are viewed, not copied. Those on the host may be reused once the fill call returns.
struct Fill {
  std::vector<Coordinate> coordinates;  // One for each axis.
  Column weight;
  Column sample;  // For means alone.
  // Keeps arrays on a GPU alive for as long as kernels read them.
  std::shared_ptr<const void> owner;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_FILL_H_
