#ifndef BINFLEET_CLIENT_FORMATS_LOAD_H_
#define BINFLEET_CLIENT_FORMATS_LOAD_H_

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/formats/io/watcher.h"
#include "client/histogram.h"

namespace binfleet {

// As LoadHistograms, but it reads the cells of these alone. A name that the file lacks is
// NOT_FOUND, and the message lists those that it has.
absl::StatusOr<std::vector<std::pair<std::string, Histogram>>> LoadNamedHistograms(
    const std::string& path, std::span<const std::string> names, const Watcher& watcher = {});

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_LOAD_H_
