#include "server/coordinator/log/election.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/status.h"
#include "server/protocol/random_id.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr int kStepsPerLease = 12;

}  // namespace

Election::Election(Options options) : options_(std::move(options)), process_(RandomId()) {}

Election::Term Election::term() const {
  const absl::MutexLock lock(&mutex_);
  return term_;
}

absl::Status Election::trouble() const {
  const absl::MutexLock lock(&mutex_);
  return trouble_;
}

void Election::SetTerm(Term term) {
  const absl::MutexLock lock(&mutex_);
  term_ = std::move(term);
}

CancelCheck Election::WhileLeading(uint64_t epoch) const {
  return [this, epoch] {
    const absl::MutexLock lock(&mutex_);
    if (term_.is_ours && term_.epoch == epoch) return absl::OkStatus();
    return absl::UnavailableError("this coordinator has lost the lead");
  };
}

void Election::Resign(uint64_t epoch, absl::Duration pause) {
  const absl::MutexLock lock(&mutex_);
  if (term_.epoch == epoch) term_.is_ours = false;
  paused_until_ = options_.clock->Now() + pause;
  next_step_ = -kNever;
}

void Election::Step() {
  step_began_ = options_.clock->Now();
  absl::ReleasableMutexLock lock(&mutex_);
  if (step_began_ < next_step_) return;
  next_step_ = step_began_ + std::min(options_.lease / kStepsPerLease, absl::Seconds(1));
  const Term term = term_;
  const bool may_run = step_began_ >= paused_until_;
  lock.Release();

  const absl::Status status = [&]() -> absl::Status {
    if (database_ == nullptr) {
      BF_ASSIGN_OR_RETURN(database_, options_.connect([this] {
        if (options_.clock->Now() - step_began_ < options_.lease) return absl::OkStatus();
        return absl::UnavailableError(
            "it does not answer within the --lease; it may be waiting for a synchronous standby");
      }));
      step_began_ = options_.clock->Now();
    }
    BF_RETURN_IF_ERROR(database_->CheckDurable());
    return term.is_ours ? Renew(term.epoch) : Watch(may_run);
  }();
  if (!status.ok()) {
    database_.reset();
    watched_since_ = kNever;  // The holder may not have reached the database either.
  }

  const absl::MutexLock again(&mutex_);
  if (!status.ok() && status != trouble_) spdlog::warn("{}", std::string(status.message()));
  if (status.ok() && !trouble_.ok()) spdlog::info("the database is back");
  trouble_ = status;
  const bool expired = options_.clock->Now() - renewed_at_ > options_.lease;
  if (!status.ok() && (expired || absl::IsFailedPrecondition(status))) term_.is_ours = false;
}

absl::Status Election::Renew(uint64_t epoch) {
  BF_ASSIGN_OR_RETURN(const std::optional<uint64_t> renewed,
                      database_->QueryNumber(R"(UPDATE lease SET renewals = renewals + 1
                                WHERE epoch = ?1 AND process = ?2 RETURNING epoch)",
                                             {epoch, process_}));
  if (renewed) {
    renewed_at_ = step_began_;
    return absl::OkStatus();
  }
  SetTerm({epoch});
  return Watch(/*may_run=*/true);
}

absl::Status Election::Watch(bool may_run) {
  std::pair<uint64_t, uint64_t> counters;
  uint64_t holder = 0;
  std::string address;
  BF_RETURN_IF_ERROR(database_->Query("SELECT * FROM lease", {}, [&](const Database::Row& row) {
    counters = {row.Number(0), row.Number(1)};
    holder = row.Number(2);
    address = row.Bytes(3);
    return absl::OkStatus();
  }));
  if (std::exchange(watched_, counters) != counters || watched_since_ == kNever) {
    watched_since_ = options_.clock->Now();
  }
  const auto [epoch, renewals] = counters;
  // A holder at our own address is this process, or has ended.
  SetTerm({.epoch = epoch, .lead = address == options_.address ? "" : address});
  if (!may_run) {
    if (holder != process_) return absl::OkStatus();
    return database_->Run("UPDATE lease SET process = 0, address = ?2 WHERE process = ?1",
                          {process_, std::string_view("")});
  }
  if (holder != 0 && holder != process_ && step_began_ - watched_since_ < options_.lease) {
    return absl::OkStatus();
  }
  BF_ASSIGN_OR_RETURN(
      const std::optional<uint64_t> taken,
      database_->QueryNumber(R"(UPDATE lease SET epoch = epoch + 1, process = ?1, address = ?2
                                WHERE epoch = ?3 AND renewals = ?4 RETURNING epoch)",
                             {process_, options_.address, epoch, renewals}));
  if (!taken) return absl::OkStatus();
  renewed_at_ = step_began_;
  SetTerm({.epoch = *taken, .is_ours = true});
  return absl::OkStatus();
}

}  // namespace binfleet
