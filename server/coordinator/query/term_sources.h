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
  Shape shape;
  std::vector<uint64_t> numbers;  // Of shape.blocks, ascending.
  // The workers that have tiles of those blocks, with just those tiles.
  std::vector<Cut::Holder> holders;
  uint64_t tile_count = 0;  // On all holders together.
  bool is_subset = false;   // The histogram has other blocks too.
};

enum class LabelScope : uint8_t {
  kSelected,  // Growing axes list only the labels that the term depends on.
  kAll,
};

// The sources of all terms of one read. Terms that depend on the same labels share one.
class TermSources {
 public:
  // Reserves the memory of the sources, and of planning the sums, before it copies any label. The
  // terms must outlive the result.
  static absl::StatusOr<TermSources> List(const Cut& cut, std::span<const Terms> sums,
                                          LabelScope scope, ReadScheduler::Ticket& ticket,
                                          const CancelCheck& check);

  // The term must be one of those that were listed, and not a copy.
  const TermSource& Of(const Term& term) const { return sources_[by_term_.at(&term)]; }
  const std::vector<TermSource>& all() const { return sources_; }
  uint64_t reserved_bytes() const { return reserved_bytes_; }

 private:
  std::vector<TermSource> sources_;
  std::map<const Term*, size_t> by_term_;
  uint64_t reserved_bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_TERM_SOURCES_H_
