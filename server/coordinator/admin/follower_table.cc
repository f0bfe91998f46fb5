#include "server/coordinator/admin/follower_table.h"

#include <utility>

#include "core/status.h"
#include "core/version.h"
#include "server/protocol/heartbeat.h"
#include "spdlog/spdlog.h"

namespace binfleet {

lead_pb::LogMark SyncedMarkOf(const CommitLog& log) {
  lead_pb::LogMark mark;
  mark.set_fleet(log.recovered().starts.front().incarnation);
  mark.set_run(log.recovered().starts.back().incarnation);
  mark.set_position(log.synced());
  return mark;
}

absl::StatusOr<lead_pb::HeartbeatResponse> FollowerTable::Heartbeat(
    const lead_pb::HeartbeatRequest& request) {
  if (request.protocol() != kWorkerProtocol) {
    return absl::FailedPreconditionError(
        absl::StrCat("this coordinator (binfleet ", request.version(), ") speaks protocol ",
                     request.protocol(), ", and the lead (binfleet ", kVersion, ") protocol ",
                     kWorkerProtocol, "; upgrade the older one"));
  }
  if (!log_.durable()) return absl::FailedPreconditionError("the lead runs --in-memory");
  lead_pb::HeartbeatResponse answer;
  *answer.mutable_synced() = SyncedMarkOf(log_);
  answer.set_store_marker(log_.objects().MarkerName());
  const std::string& address = request.coordinator().address();
  if (const lead_pb::LogMark& seen = request.seen(); seen.fleet() == answer.synced().fleet()) {
    BF_RETURN_IF_ERROR(
        log_.CheckHistory(seen.run(), seen.position(), "the coordinator at " + address));
  }
  const absl::MutexLock lock(&mutex_);
  Follower& follower = followers_[address];
  if (follower.description.address().empty())
    spdlog::info("the coordinator at {} follows", address);
  follower.description = request.coordinator();
  follower.heard_at = clock_.Now();
  if (request.seen().fleet() == 0) follower.shares_store = false;  // It has been started again.
  return answer;
}

void FollowerTable::AddTask(const std::string& follower, std::function<bool(bool)> abandon) {
  const absl::MutexLock lock(&mutex_);
  const auto [entry, added] = followers_.try_emplace(follower);
  if (added) entry->second.heard_at = clock_.Now();
  entry->second.tasks.push_back(std::move(abandon));
}

absl::Status FollowerTable::CheckSegment(const std::string& follower, const std::string& segment) {
  {
    const absl::MutexLock lock(&mutex_);
    const auto found = followers_.find(follower);
    if (found != followers_.end() && found->second.shares_store) return absl::OkStatus();
  }
  ObjectStore& store = log_.objects().store();
  const std::string object = PartName(segment, 0);
  std::string ignored;
  const absl::Status read = store.GetRange(object, {.count = 1}, ignored);
  if (absl::IsNotFound(read)) {
    return absl::UnavailableError(absl::StrCat("the --store of the coordinator at ", follower,
                                               " is not the lead's: there is no ",
                                               store.Describe(object)));
  }
  BF_RETURN_IF_ERROR(read);
  const absl::MutexLock lock(&mutex_);
  const auto found = followers_.find(follower);
  if (found != followers_.end()) found->second.shares_store = true;
  return absl::OkStatus();
}

void FollowerTable::Sweep() {
  const absl::MutexLock lock(&mutex_);
  for (auto next = followers_.begin(); next != followers_.end();) {
    const auto one = next++;
    const bool is_lost = clock_.Now() - one->second.heard_at > timeout_;
    std::erase_if(one->second.tasks, [is_lost](const auto& abandon) { return !abandon(is_lost); });
    if (!is_lost) continue;
    spdlog::info("the coordinator at {} has left", one->first);
    followers_.erase(one);
  }
}

void FollowerTable::Describe(v1::FleetStatus& status) const {
  const absl::MutexLock lock(&mutex_);
  for (const auto& [address, follower] : followers_) {
    if (follower.description.address().empty()) continue;
    if (clock_.Now() - follower.heard_at > kAwayAfter) continue;
    *status.add_coordinators() = follower.description;
  }
}

}  // namespace binfleet
