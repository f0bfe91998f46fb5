#ifndef BINFLEET_CLIENT_BOOK_SUMMARY_H_
#define BINFLEET_CLIENT_BOOK_SUMMARY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "core/book_ref.h"
#include "core/spec.h"

namespace binfleet {

// Mirrors the message of the same name, where its fields are explained.
struct BookSummary {
  struct Histogram {
    std::string name;
    Storage storage = Storage::kDouble;
    Placement placement = Placement::kAuto;
    uint64_t cells = 0;
    uint64_t bytes = 0;
    uint64_t tasks = 0;
  };

  BookRef ref;
  std::vector<Histogram> histograms;
  uint64_t tasks = 0;
  std::string damage;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_BOOK_SUMMARY_H_
