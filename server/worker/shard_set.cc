#include "server/worker/shard_set.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "core/status.h"
#include "spdlog/spdlog.h"

namespace binfleet {

void ShardSet::Fence(uint64_t incarnation, worker_pb::RegisterRequest& report) {
  const absl::MutexLock applying(&apply_mutex_);
  incarnation_ = incarnation;
  {
    const absl::MutexLock lock(&mutex_);
    for (auto& [home, shard] : std::exchange(shards_, {})) reported_.push_back(std::move(shard));
    last_created_ = 0;
  }
  std::erase_if(reported_, [](const std::shared_ptr<BookShard>& shard) {
    const bool useless = !shard->health().ok() || shard->applied() == LogPosition();
    if (useless) shard->Drop();
    return useless;
  });
  report.clear_shards();
  for (const std::shared_ptr<BookShard>& shard : reported_) {
    worker_pb::RegisterRequest::Shard& listed = *report.add_shards();
    *listed.mutable_key() = shard->key().ToProto();
    *listed.mutable_applied() = shard->applied().ToProto();
  }
}

void ShardSet::Adopt(std::span<const HomeId> homes) {
  const absl::MutexLock applying(&apply_mutex_);
  for (size_t i = 0; i < reported_.size(); ++i) {
    if (i >= homes.size() || homes[i] == 0) {
      reported_[i]->Drop();
      continue;
    }
    const absl::MutexLock lock(&mutex_);
    shards_[homes[i]] = reported_[i];
    last_created_ = std::max(last_created_, homes[i]);
  }
  reported_.clear();
}

absl::StatusOr<worker_pb::ApplyResponse> ShardSet::Apply(const worker_pb::ApplyRequest& request) {
  const absl::ReaderMutexLock applying(&apply_mutex_);
  if (request.membership().incarnation() != incarnation_) return NotThisWorker();
  worker_pb::ApplyResponse response;
  std::map<HomeId, std::set<uint32_t>> changed;
  for (std::span rest(request.changes().data(), request.changes_size()); !rest.empty();) {
    const worker_pb::Change& change = *rest[0];
    const auto joins = [&change](const worker_pb::Change* next) {
      return change.has_entries() && next->has_entries() && next->home() == change.home() &&
             next->histogram() == change.histogram();
    };
    const std::span run(rest.begin(), std::find_if_not(rest.begin() + 1, rest.end(), joins));
    rest = rest.subspan(run.size());
    changed[change.home()].insert(change.histogram());
    const absl::Status status = ApplyRun(run);
    if (status.ok() || response.failures().contains(change.home())) continue;
    spdlog::error("a change failed: {}", status.ToString());
    (*response.mutable_failures())[change.home()] = std::string(status.message());
    if (absl::IsUnavailable(status)) response.add_unfetched(change.home());
  }
  for (const auto& [home, histograms] : changed) {
    const absl::StatusOr<std::shared_ptr<BookShard>> shard = Find(home);
    worker_pb::ShardUse use;
    use.set_home(home);
    if (shard.ok()) (*shard)->ListUses(histograms, use);
    if (!use.uses().empty()) *response.add_shards() = std::move(use);
  }
  if (!response.failures().empty()) CheckDevice();
  return response;
}

absl::Status ShardSet::ApplyRun(std::span<const worker_pb::Change* const> run) {
  const worker_pb::Change& change = *run[0];
  const HomeId home = change.home();
  if (change.has_create()) {
    const absl::MutexLock lock(&mutex_);
    if (home <= last_created_) return absl::OkStatus();
    last_created_ = home;
    shards_[home] = std::make_shared<BookShard>(ShardKey::Of(change.create()), backend_);
    return absl::OkStatus();
  }
  const absl::StatusOr<std::shared_ptr<BookShard>> shard = Find(home);
  if (!shard.ok()) return absl::OkStatus();  // The coordinator has given this home up.
  if (!change.has_drop()) return (*shard)->Apply(run);
  (*shard)->Drop();
  const absl::MutexLock lock(&mutex_);
  shards_.erase(home);
  return absl::OkStatus();
}

absl::StatusOr<worker_pb::Checkpoint> ShardSet::Save(const worker_pb::SaveRequest& request,
                                                     ObjectAccess& store,
                                                     const CancelCheck& check) {
  std::optional<absl::MutexLock> between_requests(&apply_mutex_);
  apply_mutex_.AssertHeld();  // The analysis does not see a lock in an optional.
  if (request.membership().incarnation() != incarnation_) return NotThisWorker();
  BF_ASSIGN_OR_RETURN(const std::shared_ptr<BookShard> shard, Find(request.home()));
  spdlog::debug("a checkpoint of book {} begins", shard->key().book);
  auto saved = shard->Save(
      request, store, [&] { between_requests.reset(); }, check);
  spdlog::debug("a checkpoint of book {} ends: {}", shard->key().book, saved.status().ToString());
  return saved;
}

absl::Status ShardSet::Load(const worker_pb::LoadRequest& request, ObjectAccess& store,
                            const CancelCheck& check) {
  absl::ReleasableMutexLock applying(&apply_mutex_);
  if (request.membership().incarnation() != incarnation_) return NotThisWorker();
  BF_ASSIGN_OR_RETURN(const std::shared_ptr<BookShard> shard, Find(request.home()));
  applying.Release();
  absl::Status status = shard->Load(request, store, check);
  if (absl::IsInternal(status)) CheckDevice();
  return status;
}

absl::StatusOr<std::shared_ptr<BookShard>> ShardSet::Find(HomeId home) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = shards_.find(home);
  if (found == shards_.end()) return ShardHasMoved();
  return found->second;
}

bool ShardSet::Needs(const worker_pb::Change& change) const {
  {
    const absl::MutexLock lock(&mutex_);
    if (change.home() > last_created_) return true;  // The same request may create it.
  }
  const absl::StatusOr<std::shared_ptr<BookShard>> shard = Find(change.home());
  return shard.ok() && (*shard)->health().ok() && (*shard)->applied() < LogPosition::Of(change);
}

void ShardSet::CheckDevice() {
  // Synchronize twice: the first call clears the error that was just reported, so a second error
  // means that the device itself has failed.
  backend_.Synchronize().IgnoreError();
  const absl::Status device = Annotate(backend_.Synchronize(), "the device has failed");
  const absl::MutexLock lock(&mutex_);
  fatal_error_.Update(device);
}

absl::Status ShardSet::fatal_error() const {
  const absl::MutexLock lock(&mutex_);
  if (!fatal_error_.ok()) return fatal_error_;
  // No change may follow by which the coordinator would learn of a failure in a read.
  for (const auto& [home, shard] : shards_) {
    const absl::Status health = shard->health();
    if (absl::IsInternal(health)) return Annotate(health, "the device has failed");
  }
  return absl::OkStatus();
}

}  // namespace binfleet
