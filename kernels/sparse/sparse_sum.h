#ifndef BINFLEET_KERNELS_SPARSE_SPARSE_SUM_H_
#define BINFLEET_KERNELS_SPARSE_SPARSE_SUM_H_

#include <cstdint>
#include <span>

#include "core/cancel_check.h"
#include "core/planned_sum.h"
#include "kernels/sparse/sparse_cells.h"

namespace binfleet {

// Sums the lowest filled cells of a result from some number on, on the host. It keeps `limit` of
// them and lowers its end to suit, so its memory follows neither the result nor the sources.
class SparseSum {
 public:
  SparseSum(Storage storage, Reduction reduction, uint64_t first, size_t limit);

  // How many cells a source should give at once.
  size_t piece_cells() const;

  // `fetch` gives the term's source, as Plain cells of `source`. It is not asked for stretches that
  // cannot add to the sum.
  absl::Status AddTerm(const Projection& projection, Factors factors, Storage source,
                       const FetchCells& fetch, const CancelCheck& check);

  // Reduced cells of the sum itself.
  void Add(std::span<const uint64_t> numbers, std::span<const Word> words);

  // Reduced.
  SparseCells Finish() &&;

 private:
  Run window() const { return {first_, cells_.end - first_}; }
  void Compact();

  const CellFormat format_;
  const Reduction reduction_;
  const uint64_t first_;
  const size_t limit_;
  SparseCells cells_;  // Unsorted between compactions.
  size_t next_compaction_;
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SPARSE_SPARSE_SUM_H_
