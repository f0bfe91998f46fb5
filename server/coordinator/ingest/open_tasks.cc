#include "server/coordinator/ingest/open_tasks.h"

#include "core/status.h"

namespace binfleet {

OpenTasks::Lease::Lease(OpenTasks& tasks) : tasks_(tasks) {
  const absl::MutexLock lock(&tasks_.mutex_);
  tasks_.open_.insert(sequence_number_ = tasks_.opened_++);
}

OpenTasks::Lease::~Lease() {
  SetBytes(0);
  const absl::MutexLock lock(&tasks_.mutex_);
  tasks_.open_.erase(sequence_number_);
}

void OpenTasks::Lease::SetBytes(uint64_t bytes) {
  tasks_.bytes_ += bytes - bytes_;  // It wraps around for a decrease.
  bytes_ = bytes;
}

bool OpenTasks::Lease::IsOldest() const {
  const absl::MutexLock lock(&tasks_.mutex_);
  return *tasks_.open_.begin() == sequence_number_;
}

absl::Status OpenTasks::AwaitThoseOpenNow(const CancelCheck& check) const {
  const absl::MutexLock lock(&mutex_);
  const auto ended = [this, opened = opened_] {
    mutex_.AssertReaderHeld();
    return open_.empty() || *open_.begin() >= opened;
  };
  while (!mutex_.AwaitWithTimeout(absl::Condition(&ended), kPollInterval)) {
    BF_RETURN_IF_ERROR(check());
  }
  return absl::OkStatus();
}

}  // namespace binfleet
