#ifndef BINFLEET_SERVER_COORDINATOR_KEPT_HISTOGRAM_H_
#define BINFLEET_SERVER_COORDINATOR_KEPT_HISTOGRAM_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "core/layout.h"
#include "server/coordinator/block_directory.h"
#include "server/coordinator/placer.h"

namespace binfleet {

// A booking that has been checked.
struct Booked {
  std::string name;
  std::shared_ptr<const Layout> layout;
  Placement placement;  // Never kAuto.
};

// What staging needs of one histogram of a book. It takes no lock of the book's.
struct KeptHistogram : Booked {
  KeptHistogram(Booked booked, uint32_t index, Roster& roster, Affinity& affinity)
      : Booked(std::move(booked)),
        index(index),
        blocks(layout),
        placer(*layout, placement, index, roster, affinity) {}

  const uint32_t index;  // Its place in the book.
  BlockDirectory blocks;
  Placer placer;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_KEPT_HISTOGRAM_H_
