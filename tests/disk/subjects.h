// The two things that write to data directories, each with a script and a model of its own. They
// need no network, so a test can restart them thousands of times.
#ifndef BINFLEET_TESTS_DISK_SUBJECTS_H_
#define BINFLEET_TESTS_DISK_SUBJECTS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/storage/directory.h"

namespace binfleet {

class Subject {
 public:
  virtual ~Subject() = default;

  // Recovers, and says how many steps the directory holds. If it holds anything but what that many
  // steps add up to, that is INTERNAL.
  virtual absl::StatusOr<int> Open(Directory& directory) = 0;

  // Makes the next step, counted from 1, durable. After an error it can be called again.
  virtual absl::Status Take(int step) = 0;

  // Only a restart helps.
  virtual bool failed() const { return false; }
};

// Commits, folds, removes books, cuts the journal, and replays it.
std::unique_ptr<Subject> NewLogSubject();

// Saves a book by appending and by rewriting, while its histograms open and close.
std::unique_ptr<Subject> NewCheckpointSubject();

}  // namespace binfleet

#endif  // BINFLEET_TESTS_DISK_SUBJECTS_H_
