#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_TERM_SOURCES_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_TERM_SOURCES_H_

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "core/cancel_check.h"
#include "server/coordinator/books/cut.h"
#include "server/coordinator/query/read_scheduler.h"

namespace binfleet {

// The part of a histogram, at a cut, that one term can depend on.
struct TermSource {
  BookNumber book = 0;
  const HistogramState* histogram = nullptr;
  Shape shape;
  std::vector<uint64_t> numbers;  // Of shape.blocks, ascending.
  // The shards that have ranges of those blocks, with just those ranges.
  std::vector<Cut::Holder> holders;
  uint64_t range_count = 0;  // On all holders together.
  bool is_subset = false;    // The histogram has other blocks too.
};

enum class ReadScope : uint8_t {
  kSelectedLabels,  // Growing axes list only the labels that the term depends on.
  kAllLabels,
  kAxesOnly,  // As the first, with no holders.
};

// One book of a read.
struct BookCut {
  BookState* book;
  Cut cut;
};

// The sources of all terms of one read. Terms that depend on the same labels share one.
class TermSources {
 public:
  // Reserves the memory of the sources, and of planning the sums, before it copies any label. The
  // terms must outlive the result. Selection::book is a position in `cuts`.
  static absl::StatusOr<TermSources> List(std::span<const BookCut* const> cuts,
                                          std::span<const Terms> sums, ReadScope scope,
                                          ReadScheduler::Ticket& ticket, const CancelCheck& check);

  // The term must be one of the StoredTerms of those that were listed, and not a copy.
  const TermSource& Of(const Term& term) const { return sources_[by_term_.at(&term)]; }
  const std::vector<TermSource>& all() const { return sources_; }
  uint64_t reserved_bytes() const { return reserved_bytes_; }

 private:
  class Lister;

  std::vector<TermSource> sources_;
  std::map<const Term*, size_t> by_term_;
  uint64_t reserved_bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_TERM_SOURCES_H_
