#ifndef BINFLEET_CLIENT_FORMATS_UHI_READER_H_
#define BINFLEET_CLIENT_FORMATS_UHI_READER_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/uhi/contents.h"
#include "nlohmann/json_fwd.hpp"

namespace binfleet {

// One histogram of a file, less its cells.
struct Description {
  StoredHistogram histogram;

  // From the binfleet section, which plain UHI lacks.
  int64_t version = 0;
  std::optional<int64_t> position;
  int64_t histograms = 0;
  std::string book;
  bool unfinished = false;
  std::vector<LedgerEntry> ledger;  // At position 0.
};

absl::StatusOr<Description> ReadDescription(const std::string& name, const nlohmann::json& object);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_READER_H_
