#include "server/coordinator/feeder.h"

#include <utility>

#include "core/status.h"
#include "proto/backoff.h"
#include "server/coordinator/coalesce.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Far above the slowest change, which reserves a whole device.
constexpr absl::Duration kApplyTimeout = absl::Minutes(5);

}  // namespace

Feeder::Feeder(MemberPtr member, Journal& journal, OnFailure on_failure)
    : member_(std::move(member)), journal_(journal), on_failure_(std::move(on_failure)) {
  journal_.AddWorker(member_->id());
  thread_ = std::thread([this] { Run(); });
}

Feeder::~Feeder() {
  stopping_ = true;
  journal_.RemoveWorker(member_->id());
  thread_.join();
}

absl::Duration Feeder::Outage() const {
  const int64_t since = failing_since_;
  return since == 0 ? absl::ZeroDuration() : absl::Now() - absl::FromUnixMicros(since);
}

void Feeder::Run() {
  while (std::optional<wire::ApplyRequest> request = journal_.Take(member_->id())) {
    *request->mutable_membership() = member_->membership;
    Coalesce(*request);
    const absl::StatusOr<wire::ApplyResponse> answer = Deliver(*request);
    if (!answer.ok()) return;
    // Before the acknowledgement, which lets reads go ahead.
    for (const auto& [book, cause] : answer->failures()) {
      on_failure_(book, absl::StrCat(member_->Describe(), " failed: ", cause));
    }
    journal_.Acknowledge(member_->id());
  }
}

absl::StatusOr<wire::ApplyResponse> Feeder::Deliver(const wire::ApplyRequest& request) {
  const KeepWaiting wait = [this] { return stopping_ ? absl::CancelledError() : absl::OkStatus(); };
  Backoff backoff;
  while (true) {
    wire::ApplyResponse answer;
    const absl::Status status = member_->channel.Unary(
        "Apply", request, answer,
        WaitAtMost(kApplyTimeout, absl::DeadlineExceededError("its device hangs"), wait));
    if (status.ok()) {
      failing_since_ = 0;
      return answer;
    }
    BF_RETURN_IF_ERROR(backoff.Pause(wait));
    if (failing_since_ != 0) continue;
    failing_since_ = absl::ToUnixMicros(absl::Now());
    spdlog::warn("cannot reach {}: {}", member_->Describe(), status.ToString());
  }
}

}  // namespace binfleet
