#include "client/replay_buffer.h"

#include <string>
#include <utility>

#include "core/status.h"

namespace binfleet {

void ReplayBuffer::Append(Packet packet) {
  ++size_;
  Packet previous = std::exchange(latest_, std::move(packet));
  if (previous == nullptr || !complete_.ok()) return;
  if (absl::Status status = Keep(std::move(previous)); !status.ok()) GiveUp(std::move(status));
}

absl::Status ReplayBuffer::Keep(Packet packet) {
  if (file_ == nullptr) {
    if (first_bytes_ + packet->size() <= memory_limit_) {
      first_bytes_ += packet->size();
      first_.push_back(std::move(packet));
      return absl::OkStatus();
    }
    BF_ASSIGN_OR_RETURN(file_, ReplayFile::Create());
  }
  return file_->Append(*packet);
}

absl::StatusOr<Packet> ReplayBuffer::Get(size_t index) {
  if (index + 1 == size_) return latest_;
  BF_RETURN_IF_ERROR(complete_);
  if (index < first_.size()) return first_[index];
  absl::StatusOr<std::string> message = file_->Read(index - first_.size());
  if (message.ok()) return std::make_shared<const std::string>(*std::move(message));
  GiveUp(message.status());
  return complete_;
}

void ReplayBuffer::GiveUp(absl::Status why) {
  complete_ = std::move(why);
  first_.clear();
  first_bytes_ = 0;
  file_.reset();
}

}  // namespace binfleet
