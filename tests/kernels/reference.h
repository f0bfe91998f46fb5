// A plain histogram to check backends against. It shares no arithmetic with core/ or kernels/.
#ifndef BINFLEET_TESTS_KERNELS_REFERENCE_H_
#define BINFLEET_TESTS_KERNELS_REFERENCE_H_

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "core/batch.h"
#include "core/layout.h"
#include "core/projection.h"

namespace binfleet {

// A row's offset within its block, or kDropped, by boost-histogram's formulas.
uint64_t ExpectedOffset(const Layout& layout, const Events& events, size_t row);

// It compares exactly, so weights and samples must be numbers whose sums do not round.
class Reference {
 public:
  explicit Reference(const Layout& layout) : layout_(layout) {}

  void Fill(const Events& events);
  void Scatter(const Entries& entries);
  void Add(const Sums& sums);
  void Set(const Sums& sums);

  Reference Project(const Projection& projection) const;

  // The tiles that were touched, ascending.
  std::vector<uint64_t> Tiles() const;

  // Says where `words`, the cells from `first` on, differ.
  absl::Status Compare(uint64_t first, std::span<const Word> words);

 private:
  struct Moments {
    Moments& operator+=(const Moments& other);
    bool operator==(const Moments&) const = default;

    double w = 0;
    double ww = 0;
    double ws = 0;  // s is the sample.
    double wss = 0;
  };

  void AddEntry(uint64_t cell, const Column& weights, size_t entry, const Column& samples,
                size_t row);
  Moments& Touch(uint64_t cell);
  Moments Decode(const Word* cell) const;

  const Layout& layout_;
  absl::flat_hash_map<uint64_t, Moments> cells_;
  absl::flat_hash_set<uint64_t> tiles_;
  std::vector<std::pair<uint64_t, Moments>> sorted_;  // `cells_` for Compare, or empty if stale.
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_KERNELS_REFERENCE_H_
