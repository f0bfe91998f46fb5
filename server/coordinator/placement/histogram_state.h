#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_HISTOGRAM_STATE_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_HISTOGRAM_STATE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "core/layout.h"
#include "server/coordinator/placement/block_directory.h"
#include "server/coordinator/placement/range_assigner.h"

namespace binfleet {

// A booking that has been checked.
struct ValidatedBooking {
  std::string name;
  std::shared_ptr<const Layout> layout;
  Placement placement;  // Never kAuto.
};

// What staging needs of one histogram of a book, and can use without the book's lock.
struct HistogramState : ValidatedBooking {
  HistogramState(ValidatedBooking booking, uint32_t index, ShardChooser& shards,
                 Colocation& colocation)
      : ValidatedBooking(std::move(booking)),
        index(index),
        blocks(layout),
        ranges(*layout, placement, index, shards, colocation) {}

  const uint32_t index;  // Numbers the book's histograms as they were booked, added or reset.
  BlockDirectory blocks;
  RangeAssigner ranges;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_HISTOGRAM_STATE_H_
