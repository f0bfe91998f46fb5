#include "server/worker/shelf.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/status.h"
#include "spdlog/spdlog.h"

namespace binfleet {

absl::Status Shelf::Load() {
  if (directory_ == nullptr) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const std::set<BookNumber> books, Checkpoint::List(*directory_));
  for (const BookNumber book : books) {
    const absl::Status status = ShareOf(book)->Load();
    if (absl::IsDataLoss(status)) {
      spdlog::error("{}", std::string(status.message()));
    } else if (!status.ok()) {
      return Annotate(status, "cannot load the checkpoints in ", directory_->path());
    }
  }
  return absl::OkStatus();
}

void Shelf::Fence(uint64_t incarnation, wire::RegisterRequest& report) {
  const absl::MutexLock lock(&apply_mutex_);
  incarnation_ = incarnation;
  report.clear_shares();
  for (const auto& [book, share] : List()) {
    if (share->dropped()) continue;
    wire::RegisterRequest::Share& reported = (*report.mutable_shares())[book];
    *reported.mutable_applied() = share->applied().ToProto();
    reported.set_damage(std::string(share->health().message()));
  }
}

absl::Status Shelf::Keep(std::span<const uint64_t> books) {
  const std::set<BookNumber> kept(books.begin(), books.end());
  for (const auto& [book, share] : List()) {
    if (kept.contains(book) && !share->dropped() && !absl::IsDataLoss(share->health())) continue;
    BF_RETURN_IF_ERROR(share->Drop());
    const absl::MutexLock lock(&mutex_);
    shares_.erase(book);
  }
  // Not at the start: a worker that is refused must leave its directory as it is. And only once,
  // since a checkpoint that is under way has no manifest yet.
  if (directory_ == nullptr || std::exchange(welcomed_, true)) return absl::OkStatus();
  return Checkpoint::RemoveStrays(*directory_);
}

absl::StatusOr<wire::ApplyResponse> Shelf::Apply(const wire::ApplyRequest& request) {
  const absl::MutexLock applying(&apply_mutex_);
  if (request.membership().incarnation() != incarnation_) return NotThisWorker();
  wire::ApplyResponse response;
  for (const wire::Change& change : request.changes()) {
    const std::shared_ptr<Share> share = ShareOf(change.book());
    const absl::Status status = change.has_drop() ? share->Drop() : share->Apply(change);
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

absl::StatusOr<Place> Shelf::Save(BookNumber book, const KeepWaiting& wait) {
  std::optional<absl::MutexLock> between_requests(&apply_mutex_);
  spdlog::debug("a checkpoint of book {} begins", book);
  absl::StatusOr<Place> saved = ShareOf(book)->Save([&] { between_requests.reset(); }, wait);
  spdlog::debug("a checkpoint of book {} ends: {}", book, saved.status().ToString());
  // The coordinator would take the code of a failing disk for a failing network.
  if (!absl::IsUnavailable(saved.status())) return saved;
  return absl::InternalError(saved.status().message());
}

absl::Status Shelf::SaveAll() {
  absl::Status status;
  for (const auto& [book, share] : directory_ == nullptr ? Shares() : List()) {
    if (share->health().ok()) status.Update(Save(book, [] { return absl::OkStatus(); }).status());
  }
  return status;
}

std::shared_ptr<Share> Shelf::ShareOf(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  std::shared_ptr<Share>& share = shares_[book];
  if (share == nullptr) share = std::make_shared<Share>(book, backend_, directory_);
  return share;
}

absl::Status Shelf::CheckSound() const {
  for (const auto& [book, share] : directory_ == nullptr ? Shares() : List()) {
    const absl::Status health = share->health();
    if (health.ok() || absl::IsDataLoss(health)) continue;
    return Annotate(health, "the cells in memory are no longer whole, and a restart repairs them");
  }
  const absl::MutexLock lock(&mutex_);
  return device_;
}

Shelf::Shares Shelf::List() const {
  const absl::MutexLock lock(&mutex_);
  return shares_;
}

}  // namespace binfleet
