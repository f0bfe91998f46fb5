// One function for each command. Results go to stdout; main reports the errors.
#ifndef BINFLEET_CLIENT_CLI_COMMANDS_H_
#define BINFLEET_CLIENT_CLI_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/fleet.h"
#include "client/formats/rows/fill.h"
#include "client/formats/snapshot.h"
#include "client/launch/local_fleet.h"

namespace binfleet {

// Unless `in_memory`, an empty data directory stands for the default.
absl::Status RunUp(LocalFleetOptions options, bool in_memory);
absl::Status RunDemo(LocalFleetOptions options);

struct BookArguments {
  std::string book;
  std::optional<std::string> spec_file;
  std::vector<std::string> inline_specs;
  Storage storage = Storage::kDouble;  // For the inline specs.
  Placement placement = Placement::kAuto;
  bool reproducible = false;
  std::optional<double> max_weight;
  bool exist_ok = false;
};
absl::Status RunBook(const Fleet& fleet, const BookArguments& arguments);
absl::Status RunAdd(const Fleet& fleet, const BookArguments& arguments);

struct FillArguments {
  std::string book;
  std::vector<std::string> files = {"-"};
  FileFillOptions options;
};
absl::Status RunFill(const Fleet& fleet, const FillArguments& arguments);

struct ShowArguments {
  std::string path;  // BOOK/HIST, or BOOK if it has one histogram.
  std::vector<std::string> select;
  std::vector<std::string> rebin;
  std::vector<std::string> sum;
  std::vector<std::string> project;
  bool json = false;
};
absl::Status RunShow(const Fleet& fleet, const ShowArguments& arguments);

absl::Status RunSnapshot(const Fleet& fleet, const std::string& book, const std::string& output,
                         const FileOptions& options);
struct RestoreArguments {
  std::string book;
  std::string file;
  bool add = false;
};
absl::Status RunRestore(const Fleet& fleet, const RestoreArguments& arguments,
                        const FileOptions& options);
absl::Status RunMerge(const std::vector<std::string>& inputs, const std::string& output,
                      const FileOptions& options);

// No histograms means the whole book.
absl::Status RunReset(const Fleet& fleet, const std::string& book,
                      const std::vector<std::string>& histograms);
absl::Status RunRemove(const Fleet& fleet, const std::string& book,
                       const std::vector<std::string>& histograms);
// Each label is AXIS=LABEL.
absl::Status RunDrop(const Fleet& fleet, const std::string& book,
                     const std::vector<std::string>& labels);
absl::Status RunDelete(const Fleet& fleet, const std::string& book);

absl::Status RunDrain(const Fleet& fleet, uint32_t worker);
absl::Status RunRetire(const Fleet& fleet, uint32_t worker);

absl::Status RunStatus(const Fleet& fleet, bool json);
// Runs until interrupted. Makes its own connection, without retries, so that it can show at once
// that a fleet is unreachable.
absl::Status RunWatch(const std::string& address, const Credentials& credentials,
                      absl::Duration interval, bool json);
absl::Status RunLs(const Fleet& fleet, bool json);
absl::Status RunCoverage(const Fleet& fleet, const std::string& book, bool json);
absl::Status RunTasks(const Fleet& fleet, const std::string& book, bool json);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_COMMANDS_H_
