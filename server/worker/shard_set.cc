#include "server/worker/shard_set.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/status.h"
#include "spdlog/spdlog.h"

namespace binfleet {

absl::Status ShardSet::Load() {
  if (directory_ == nullptr) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const std::set<BookNumber> books, Checkpoint::List(*directory_));
  for (const BookNumber book : books) {
    const absl::Status status = ShardOf(book)->Load();
    if (absl::IsDataLoss(status)) {
      spdlog::error("{}", std::string(status.message()));
    } else if (!status.ok()) {
      return Annotate(status, "cannot load the checkpoints in ", directory_->path());
    }
  }
  return absl::OkStatus();
}

void ShardSet::Fence(uint64_t incarnation, worker_pb::RegisterRequest& report) {
  const absl::MutexLock lock(&apply_mutex_);
  incarnation_ = incarnation;
  report.clear_shares();
  for (const auto& [book, shard] : List()) {
    if (shard->dropped()) continue;
    worker_pb::RegisterRequest::Share& reported = (*report.mutable_shares())[book];
    *reported.mutable_applied() = shard->applied().ToProto();
    reported.set_damage(std::string(shard->health().message()));
  }
}

absl::Status ShardSet::Keep(std::span<const uint64_t> books) {
  const std::set<BookNumber> kept(books.begin(), books.end());
  for (const auto& [book, shard] : List()) {
    if (kept.contains(book) && !shard->dropped() && !absl::IsDataLoss(shard->health())) continue;
    BF_RETURN_IF_ERROR(shard->Drop());
    const absl::MutexLock lock(&mutex_);
    shards_.erase(book);
  }
  // Not at the start: a worker that is refused must leave its directory as it is. And only once,
  // since a checkpoint that is under way has no manifest yet.
  if (directory_ == nullptr || std::exchange(welcomed_, true)) return absl::OkStatus();
  return Checkpoint::RemoveStrays(*directory_);
}

absl::StatusOr<worker_pb::ApplyResponse> ShardSet::Apply(const worker_pb::ApplyRequest& request) {
  const absl::MutexLock applying(&apply_mutex_);
  if (request.membership().incarnation() != incarnation_) return NotThisWorker();
  worker_pb::ApplyResponse response;
  for (const worker_pb::Change& change : request.changes()) {
    const std::shared_ptr<BookShard> shard = ShardOf(change.book());
    const absl::Status status = change.has_drop() ? shard->Drop() : shard->Apply(change);
    if (status.ok() || response.failures().contains(change.book())) continue;
    spdlog::error("a change failed: {}", status.ToString());
    if (change.has_drop()) continue;  // Its files go when the worker next registers.
    (*response.mutable_failures())[change.book()] = std::string(status.message());
  }
  if (response.failures().empty()) return response;
  if (directory_ != nullptr) return absl::UnavailableError(CheckSound().message());
  // The first may report the same failure once more. Only a lasting one survives it.
  backend_.Synchronize().IgnoreError();
  const absl::Status device = Annotate(backend_.Synchronize(), "the device has failed");
  const absl::MutexLock lock(&mutex_);
  device_.Update(device);
  return response;
}

absl::StatusOr<LogPosition> ShardSet::Save(BookNumber book, const CancelCheck& wait) {
  std::optional<absl::MutexLock> between_requests(&apply_mutex_);
  spdlog::debug("a checkpoint of book {} begins", book);
  absl::StatusOr<LogPosition> saved = ShardOf(book)->Save([&] { between_requests.reset(); }, wait);
  spdlog::debug("a checkpoint of book {} ends: {}", book, saved.status().ToString());
  // The coordinator would take the code of a failing disk for a failing network.
  if (!absl::IsUnavailable(saved.status())) return saved;
  return absl::InternalError(saved.status().message());
}

absl::Status ShardSet::SaveAll() {
  absl::Status status;
  for (const auto& [book, shard] : directory_ == nullptr ? BookShards() : List()) {
    if (shard->health().ok()) status.Update(Save(book, [] { return absl::OkStatus(); }).status());
  }
  return status;
}

std::shared_ptr<BookShard> ShardSet::ShardOf(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  std::shared_ptr<BookShard>& shard = shards_[book];
  if (shard == nullptr) shard = std::make_shared<BookShard>(book, backend_, directory_);
  return shard;
}

absl::Status ShardSet::CheckSound() const {
  for (const auto& [book, shard] : directory_ == nullptr ? BookShards() : List()) {
    const absl::Status health = shard->health();
    if (health.ok() || absl::IsDataLoss(health)) continue;
    return Annotate(health, "the cells in memory are no longer whole, and a restart repairs them");
  }
  const absl::MutexLock lock(&mutex_);
  return device_;
}

ShardSet::BookShards ShardSet::List() const {
  const absl::MutexLock lock(&mutex_);
  return shards_;
}

}  // namespace binfleet
