#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_CUT_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_CUT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/coordinator/books/book_state.h"

namespace binfleet {

// A consistent view of a book at one position of the log. While it lives, the book's later changes
// are held back from the workers.
struct Cut {
  struct Holder {
    ShardId shard;
    RangeSet ranges;
    uint64_t bytes = 0;  // Its charge for the whole histogram.
  };
  struct Histogram {
    // Its labels and blocks that pass the filters.
    absl::StatusOr<BlockDirectory::Listing> List(const LabelFilters& filters) const {
      return state->blocks.List(moment, filters);
    }
    BlockDirectory::ListingSize Measure(const LabelFilters& filters) const {
      return state->blocks.Measure(moment, filters);
    }

    std::shared_ptr<const HistogramState> state;
    BlockDirectory::Moment moment;
    uint64_t block_count = 0;  // A listing with fewer leaves out blocks that may have cells.
    BookState::Totals totals;
    std::vector<Holder> holders;  // The shards that have cells of it, by id.
  };

  std::unique_ptr<DeliveryQueues::ReadPin> pin;
  std::map<std::string, Histogram> histograms;
  std::vector<std::string> names;  // Of `histograms`; in the book's order if it is cut whole.
  std::map<ShardId, LogPosition> latest;  // Each shard's last change.
  SchemaPtr schema;
  BookLedger::Cursor ledger;  // At its start.
};

// Returns once the cut has been synced. Unset `histograms` means all.
absl::StatusOr<Cut> TakeCut(BookState& book,
                            const std::optional<std::set<std::string>>& histograms);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_CUT_H_
