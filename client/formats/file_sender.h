// Puts the cells and the ledger of a file into a task.
#ifndef BINFLEET_CLIENT_FORMATS_FILE_SENDER_H_
#define BINFLEET_CLIENT_FORMATS_FILE_SENDER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/file_reader.h"
#include "client/task.h"

namespace binfleet {

// The book that the task belongs to.
struct FileTarget {
  std::string name;
  std::function<absl::StatusOr<std::shared_ptr<const Layout>>(const std::string&)> find_layout;
  std::optional<std::set<std::string>> histograms = std::nullopt;  // To send, if not all.
};

// A callback that gets the bytes just added to the task, and may replace the task with a new one.
using AfterBatch = std::function<absl::Status(uint64_t bytes)>;

absl::Status SendFile(const FileReader& file, std::span<const LedgerEntry> ledger,
                      const FileTarget& book, Task& task, const AfterBatch& after,
                      const Watcher& watcher);

// The histogram as it was first booked, so that jobs which book it with exist_ok still match.
Booking BookingOf(const StoredHistogram& stored);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_FILE_SENDER_H_
