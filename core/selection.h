// What to read, as users say it. The rules are UHI's, and for flow bins boost-histogram's.
#ifndef BINFLEET_CORE_SELECTION_H_
#define BINFLEET_CORE_SELECTION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace binfleet {

// Names a bin. It is resolved when the read is made, so it can name a label that is yet to come.
struct Locator {
  enum class Kind : uint8_t {
    kIndex,  // Inner bin `offset`; a negative one counts from the end.
    kValue,  // The bin of `value`, moved by `offset`.
    kUnderflow,
    kOverflow,  // As the end of a slice, the end of the inner bins.
    kNan,
  };
  using Value = std::variant<int64_t, double, std::string>;

  static Locator Index(int64_t index) { return {.offset = index}; }
  static Locator At(Value value, int64_t offset = 0) {
    return {Kind::kValue, std::move(value), offset};
  }

  Kind kind = Kind::kIndex;
  Value value;
  int64_t offset = 0;
};

// Keeps bins [start, stop), `rebin` at a time. The others go to the flow bins, if there are any.
struct Slice {
  std::optional<Locator> start;
  std::optional<Locator> stop;
  uint64_t rebin = 1;
};

// Sums bins [start, stop) and removes the axis. An open end takes in the flow bins on its side.
struct Sum {
  std::optional<Locator> start;
  std::optional<Locator> stop;
};

// Keeps one bin and removes the axis.
struct Pick {
  Locator bin;
};

// Keeps these bins of a category axis, in this order, and its overflow bin.
struct Choose {
  std::vector<Locator> bins;
  // On a growing axis, a label that is yet to come gets an empty bin, and is no error.
  bool allow_missing = false;
};

// Keeps the labels that match when the read is made, pattern by pattern, and the overflow bin. The
// patterns are hist's (core/pattern.h). It is an error if none matches or a plain label is missing.
struct Match {
  std::vector<std::string> patterns;
};

// Gives a growing axis the labels of a sum of neighbouring terms, in that sum's order, so that the
// steps after it index the sum. Each of those terms has this step.
struct UniteLabels {
  size_t before = 0;  // How many of them come before this term,
  size_t after = 0;   // and how many after it.
};

// One step on one axis.
struct Index {
  size_t axis = 0;  // Its position in the histogram as booked, whatever earlier steps removed.
  std::variant<Slice, Sum, Pick, Choose, Match, UniteLabels> action;
};

struct Selection {
  std::string histogram;
  // The axes to keep, by their positions as booked (see Layout::FindAxis). The others are summed,
  // flow bins included. Unset keeps all that `indices` leave.
  std::optional<std::vector<size_t>> project;
  // Applied in order, before `project`. Bins are those that the earlier steps have left.
  std::vector<Index> indices;
};

// One of the selections in a sum. Its indices apply to its own histogram, whose growing axes may
// list their labels in another order than the sum does, so name those bins by label, or use
// UniteLabels first.
//
// The results of all terms must have the same axes and storage, except that the labels of growing
// axes are united, and Int64 plus Double gives Double.
struct Term {
  Selection selection;
  // Values are multiplied by this, and variances by its square, so -1 subtracts a histogram. Int64
  // cells become Double unless every factor is whole. Means can only be added.
  double factor = 1;
  // Takes the term out of a total that holds it, as if it had never been filled: its variances are
  // subtracted too. A result with a negative variance is refused.
  bool remove = false;
};

using Terms = std::vector<Term>;

}  // namespace binfleet

#endif  // BINFLEET_CORE_SELECTION_H_
