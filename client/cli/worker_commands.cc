// The commands that take a worker out of the fleet.
#include "client/cli/commands.h"
#include "client/cli/text.h"
#include "core/bytes.h"
#include "core/status.h"

namespace binfleet {

absl::Status RunDrain(const Fleet& fleet, uint32_t worker) {
  BF_ASSIGN_OR_RETURN(const uint64_t bytes, fleet.DrainWorker(worker));
  return Print(absl::StrCat("drained worker ", worker, ": moved ", FormatBytes(bytes), "\n"));
}

absl::Status RunRetire(const Fleet& fleet, uint32_t worker) {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> books, fleet.RetireWorker(worker));
  std::string text = absl::StrCat("retired worker ", worker, ": ",
                                  FormatCount(books.size(), "book"), " lost cells\n");
  for (const std::string& book : books) text += Printable(book) + "\n";
  return Print(text);
}

}  // namespace binfleet
