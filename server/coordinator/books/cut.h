#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_CUT_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_CUT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "server/coordinator/books/book_state.h"

namespace binfleet {

// A consistent view of a book at one position of the log. While it lives, the book's later changes
// are held back from the workers.
struct Cut {
  struct Holder {
    WorkerId worker;
    TileSet tiles;
  };
  struct Histogram {
    uint64_t block_count = 0;  // BlockDirectory::List gives the blocks and labels from this.
    BookState::Totals totals;
    std::vector<Holder> holders;  // The workers that have tiles of it, by id.
  };

  std::unique_ptr<DeliveryQueues::ReadPin> pin;
  std::map<uint32_t, Histogram> histograms;
  std::map<WorkerId, LogPosition> latest;  // The book's last change for each worker.
  size_t ledger_size = 0;
};

// Returns once the cut has been synced.
absl::StatusOr<Cut> TakeCut(const BookState& book, const std::set<uint32_t>& histograms);

// A cut with no histograms, for a drain. It also serves a book that is being restored.
absl::StatusOr<Cut> PinCells(const BookState& book);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_CUT_H_
