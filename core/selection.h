// What to read, as users say it. The rules are UHI's, and for flow bins boost-histogram's.
#ifndef BINFLEET_CORE_SELECTION_H_
#define BINFLEET_CORE_SELECTION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/label.h"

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

// Gives a growing axis the labels of a sum of neighbouring terms, in that sum's order, or its
// range, so that the steps after it index the sum. Each of those terms has this step.
struct UniteLabels {
  size_t before = 0;  // How many of them come before this term,
  size_t after = 0;   // and how many after it.
};

// Merges neighbouring bins of a regular, variable or integer axis, which becomes a variable one.
// Bins outside [start, stop) are left out; as in Sum, an open end takes in its flow bin.
struct Rebin {
  // Edges that the range has. Its bins beyond the outer ones go to the flow bins.
  std::vector<double> edges;
  // In place of `edges`: how many bins make each new one. They add up to the range's inner bins.
  std::vector<uint64_t> groups;
  std::optional<Locator> start;
  std::optional<Locator> stop;
};

// Sums the labels of a category axis into groups, and leaves out those that are in none. A label
// can be in one group only, so for groups that overlap, add terms that each fill some of them.
struct GroupLabels {
  struct Group {
    Label label;
    std::vector<Label> members;  // Strings may be patterns, as in Match.
  };

  std::vector<Group> groups;
  bool drop_overflow = false;  // Leaves the overflow bin empty.
};

// Multiplies values by a factor for each bin, and variances by its square.
struct ScaleBins {
  // What becomes of bins with no factor. The numbers are those of binfleet.v1.Index.Scale.Others.
  enum class Others : uint8_t {
    kKeep = 0,
    kDrop = 1,    // They become empty. A Sum after that makes a dot product.
    kRefuse = 2,  // `bins` must name all bins of a category or growing axis, and may name others.
  };

  std::vector<double> factors;  // Without `bins`, one for each inner bin.
  std::vector<Locator> bins;
  Others others = Others::kKeep;
};

// One step on one axis.
struct Index {
  size_t axis = 0;  // Its position in the histogram as booked, whatever earlier steps removed.
  std::variant<Slice, Sum, Pick, Choose, Match, UniteLabels, Rebin, GroupLabels, ScaleBins> action;
};

struct Operation;

struct Selection {
  std::string histogram;
  // The axes to keep, by their positions as booked (see Layout::FindAxis). The others are summed,
  // flow bins included. Unset keeps all that `indices` leave.
  std::optional<std::vector<size_t>> project;
  // Applied in order, before `project`. Bins are those that the earlier steps have left.
  std::vector<Index> indices;
  size_t book = 0;  // 0 is the book that is read, and n the n-th of the others.
  // In place of a histogram. The positions of axes are then those in its result.
  std::shared_ptr<const Operation> operation;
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

// Cells that are computed, bin by bin, from sums. binfleet.v1.Operation has the rules, and the
// numbers of the kinds.
struct Operation {
  enum class Kind : uint8_t {
    kProduct = 1,
    kQuotient = 2,
    kReciprocal = 3,
    kScale = 4,
    kMismatch = 5,
    kMin = 6,
    kMax = 7,
    kRss = 8,
  };

  Kind kind = Kind::kProduct;
  std::vector<Terms> operands;
  size_t axis = 0;  // For kMin, kMax and kRss: among those that the operand has left, as booked.
  double relative_tolerance = 0;  // For kMismatch, as is the next.
  double absolute_tolerance = 0;
};

// The terms that name a histogram, in order, with those of each operation in its place.
std::vector<const Term*> StoredTerms(std::span<const Term> terms);

// The order, for DenseOrder, that puts the axes of a selection's result as its `project` has them.
std::vector<size_t> ResultOrder(const Selection& selection);
std::vector<size_t> ResultOrder(const Terms& terms);

}  // namespace binfleet

#endif  // BINFLEET_CORE_SELECTION_H_
