#include "server/worker/shard_set.h"

#include <functional>
#include <set>
#include <string>
#include <utility>

#include "core/status.h"
#include "spdlog/spdlog.h"

namespace binfleet {

absl::Status ShardSet::Load() {
  BF_ASSIGN_OR_RETURN(const std::set<BookNumber> books, storage_.ListBooks());
  for (const BookNumber book : books) {
    const absl::Status status = ShardOf(book)->Load();
    if (absl::IsDataLoss(status)) {
      spdlog::error("{}", std::string(status.message()));
    } else if (!status.ok()) {
      return Annotate(status, "cannot load the checkpoints");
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

absl::Status ShardSet::KeepOnly(std::span<const uint64_t> books) {
  const std::set<BookNumber> kept(books.begin(), books.end());
  for (const auto& [book, shard] : List()) {
    if (kept.contains(book) && !shard->dropped() && !absl::IsDataLoss(shard->health())) continue;
    BF_RETURN_IF_ERROR(shard->Drop());
    const absl::MutexLock lock(&mutex_);
    shards_.erase(book);
  }
  // Orphans are removed at the first registration. Any earlier, a worker that is refused would have
  // changed its directory. Any later, a book's first checkpoint may be under way.
  if (std::exchange(orphans_removed_, true)) return absl::OkStatus();
  return storage_.RemoveOrphans();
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
    if (change.has_drop()) continue;  // Its files are removed when the worker next registers.
    (*response.mutable_failures())[change.book()] = std::string(status.message());
  }
  if (response.failures().empty()) return response;
  // The coordinator sends the changes again once this worker has restarted.
  if (storage_.durable()) return absl::UnavailableError(fatal_error().message());
  // Synchronize twice: the first call clears the error that was just reported, so a second error
  // means that the device itself has failed.
  backend_.Synchronize().IgnoreError();
  const absl::Status device = Annotate(backend_.Synchronize(), "the device has failed");
  const absl::MutexLock lock(&mutex_);
  fatal_error_.Update(device);
  return response;
}

absl::StatusOr<LogPosition> ShardSet::Save(BookNumber book, const CancelCheck& check) {
  std::optional<absl::MutexLock> between_requests(&apply_mutex_);
  spdlog::debug("a checkpoint of book {} begins", book);
  absl::StatusOr<LogPosition> saved = ShardOf(book)->Save([&] { between_requests.reset(); }, check);
  spdlog::debug("a checkpoint of book {} ends: {}", book, saved.status().ToString());
  // The coordinator would mistake UNAVAILABLE from a failing disk for a failing network.
  if (!absl::IsUnavailable(saved.status())) return saved;
  return absl::InternalError(saved.status().message());
}

absl::Status ShardSet::SaveAll() {
  if (!storage_.durable()) return absl::OkStatus();
  absl::Status status;
  for (const auto& [book, shard] : List()) {
    if (shard->health().ok()) status.Update(Save(book, [] { return absl::OkStatus(); }).status());
  }
  return status;
}

std::shared_ptr<BookShard> ShardSet::ShardOf(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  std::shared_ptr<BookShard>& shard = shards_[book];
  if (shard == nullptr) {
    shard = std::make_shared<BookShard>(backend_, storage_.OpenBook(book),
                                        std::bind_front(&ShardSet::OnShardFailure, this));
  }
  return shard;
}

void ShardSet::OnShardFailure(const absl::Status& cause) {
  if (!storage_.durable()) return;  // A restart would lose the other books too.
  const absl::MutexLock lock(&mutex_);
  fatal_error_.Update(
      Annotate(cause, "the cells in memory are incomplete, and a restart repairs them"));
}

absl::Status ShardSet::fatal_error() const {
  const absl::MutexLock lock(&mutex_);
  return fatal_error_;
}

ShardSet::BookShards ShardSet::List() const {
  const absl::MutexLock lock(&mutex_);
  return shards_;
}

}  // namespace binfleet
