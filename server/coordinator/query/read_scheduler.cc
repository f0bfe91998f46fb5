#include "server/coordinator/query/read_scheduler.h"

#include <algorithm>
#include <future>
#include <utility>
#include <vector>

#include "core/bytes.h"
#include "core/check.h"
#include "core/status.h"

namespace binfleet {
namespace {

// So that reads which wait for one book's workers leave threads for the other books.
constexpr size_t kThreadsPerBook = 8;
// A read of up to this size needs only a thread, so it never waits behind large ones.
constexpr uint64_t kSmallReadBytes = uint64_t{1} << 20;
// A read that is larger than the budget runs alone, up to this size.
constexpr uint64_t kMaxReadBytes = uint64_t{4} << 30;

}  // namespace

absl::Status ReadScheduler::Ticket::Reserve(uint64_t bytes) {
  if (bytes <= std::max(reserved_, kSmallReadBytes)) return absl::OkStatus();
  if (const uint64_t limit = std::max(scheduler_->memory_limit_, kMaxReadBytes); bytes > limit) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the read would take ", FormatBytes(bytes), " in the coordinator, and the limit is ",
        FormatBytes(limit), "; select fewer labels or terms, or raise its --read-memory"));
  }
  const absl::MutexLock lock(&scheduler_->mutex_);
  wanted_ = bytes;
  // A read that has waited already is ahead of those that wait now.
  const bool its_turn = reserved_ > 0 || !scheduler_->memory_is_awaited_;
  if (its_turn && scheduler_->TryGrow(*this)) return absl::OkStatus();
  again_ = true;
  return absl::UnavailableError("other reads fill the coordinator's --read-memory");
}

absl::Status ReadScheduler::Ticket::Postpone(absl::Status cause) {
  again_ = true;
  return postponed_ = std::move(cause);
}

bool ReadScheduler::Ticket::others_wait() const {
  const absl::MutexLock lock(&scheduler_->mutex_);
  return !scheduler_->waiting_.empty();
}

bool ReadScheduler::TryGrow(Ticket& ticket) {
  const uint64_t others = reserved_ - ticket.reserved_;
  if (others > 0 && others + ticket.wanted_ > memory_limit_) return false;
  ticket.reserved_ = ticket.wanted_;
  reserved_ = others + ticket.wanted_;
  return true;
}

void ReadScheduler::Submit(Read read) {
  auto job = std::make_shared<Job>(Job{std::move(read)});
  job->ticket.scheduler_ = this;
  const absl::MutexLock lock(&mutex_);
  waiting_.push_back(std::move(job));
  StartJobs();
}

absl::Status ReadScheduler::RunAndWait(Read read) {
  const auto result = std::make_shared<std::promise<absl::Status>>();
  read.done = [result](absl::Status status) { result->set_value(std::move(status)); };
  Submit(std::move(read));
  return result->get_future().get();
}

uint64_t ReadScheduler::reserved_bytes() const {
  const absl::MutexLock lock(&mutex_);
  return reserved_;
}

void ReadScheduler::StartJobs() {
  const MonotonicTime now = MonotonicNow();
  memory_is_awaited_ = false;
  for (auto next = waiting_.begin(); next != waiting_.end() && running_ < kThreads;) {
    Job& job = **next;
    const auto book = running_by_book_.find(job.read.book);
    bool starts =
        job.not_before <= now && (book == running_by_book_.end() || book->second < kThreadsPerBook);
    if (starts && job.ticket.wanted_ > 0) {
      starts = !memory_is_awaited_ && TryGrow(job.ticket);
      memory_is_awaited_ = !starts;
    }
    if (!starts) {
      ++next;
      continue;
    }
    ++running_;
    ++running_by_book_[job.read.book];
    executor_.Post([this, started = *next] { Run(started); });
    next = waiting_.erase(next);
  }
  if (!waiting_.empty() && !std::exchange(polling_, true)) {
    executor_.PostAfter(kPollInterval, [this] { Poll(); });
  }
}

void ReadScheduler::Run(const JobPtr& job) {
  Ticket& ticket = job->ticket;
  ticket.postponed_ = absl::OkStatus();
  const absl::Status status = job->read.run(ticket);
  bool again = std::exchange(ticket.again_, false);
  if (!ticket.postponed_.ok()) {
    const MonotonicTime now = MonotonicNow();
    job->give_up = std::min(job->give_up, now + job->read.worker_timeout);
    job->not_before = now + kPollInterval;
    again = now < job->give_up;
  }
  {
    const absl::MutexLock lock(&mutex_);
    BF_CHECK(reserved_ >= ticket.reserved_);
    reserved_ -= std::exchange(ticket.reserved_, 0);
    --running_;
    if (--running_by_book_[job->read.book] == 0) running_by_book_.erase(job->read.book);
    if (again) waiting_.push_back(job);
    StartJobs();
  }
  if (!again) job->read.done(status);
}

void ReadScheduler::Poll() {
  std::vector<std::pair<JobPtr, absl::Status>> cancelled;
  {
    const absl::MutexLock lock(&mutex_);
    std::erase_if(waiting_, [&cancelled](const JobPtr& job) {
      const absl::Status status = job->read.check();
      if (status.ok()) return false;
      const absl::Status& cause = job->ticket.postponed_;
      cancelled.emplace_back(job, cause.ok() ? Annotate(status, "waiting for other reads")
                                             : absl::Status(status.code(), cause.message()));
      return true;
    });
    polling_ = false;
    StartJobs();
  }
  for (const auto& [job, status] : cancelled) job->read.done(status);
}

}  // namespace binfleet
