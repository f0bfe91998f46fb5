// What clients have asked of a fleet, and an independent answer to what it may then hold.
#ifndef BINFLEET_TESTS_DISK_STORY_H_
#define BINFLEET_TESTS_DISK_STORY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/fleet.h"

namespace binfleet {

struct Action {
  enum class Kind : uint8_t { kBook, kFill, kReset, kDelete };

  // For a fill, its number decides its key, its label, its cells and its weights.
  static Action Fill(std::string book, int number) {
    return {Kind::kFill, std::move(book), number};
  }

  // `duplicate` says whether a fill's key must be in the ledger already.
  absl::Status Run(const Fleet& fleet, bool duplicate = false) const;

  std::optional<TaskKey> key() const;
  bool is_large() const { return number % 4 == 2; }  // The fill goes into a segment.

  Kind kind;
  std::string book;
  int number = 0;
  // The first moments that came after it was sent, and after its answer.
  size_t begun = 0;
  size_t acknowledged = SIZE_MAX;
};

using Story = std::vector<Action>;

// Every fact that a fleet tells of its books, such as "a counts[3]", that is not zero.
using Facts = std::map<std::string, double>;

// A book that answers with an error gives the error.
absl::StatusOr<Facts> Observe(const Fleet& fleet, const std::string& only_book = "");
Facts Predict(const Story& story, const std::string& only_book = "");

// Returns the actions that account for the facts: all that had been acknowledged at the moment, and
// some of those that were under way. If there are none, the error lists what differs.
absl::StatusOr<Story> Explain(const Facts& facts, const Story& story, size_t moment);

}  // namespace binfleet

#endif  // BINFLEET_TESTS_DISK_STORY_H_
