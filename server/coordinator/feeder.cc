#include "server/coordinator/feeder.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/status.h"
#include "proto/backoff.h"
#include "proto/column_codec.h"
#include "server/change_codec.h"
#include "server/coordinator/coalesce.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Far above the slowest change, which reserves a whole device.
constexpr absl::Duration kApplyTimeout = absl::Minutes(5);

// The messages of one call, in which the worker applies each while the next is on its way. The last
// has no changes.
std::vector<wire::ApplyRequest> IntoMessages(wire::ApplyRequest all,
                                             const wire::Membership& membership) {
  std::vector<wire::ApplyRequest> messages(1);
  uint64_t bytes = 0;
  for (wire::Change& change : *all.mutable_changes()) {
    bytes += Footprint(*messages.back().add_changes() = std::move(change));
    if (bytes < kBatchBytes / 2) continue;
    bytes = 0;
    messages.emplace_back();
  }
  if (bytes > 0) messages.emplace_back();
  for (wire::ApplyRequest& message : messages) {
    *message.mutable_membership() = membership;
    Coalesce(message);
  }
  return messages;
}

}  // namespace

Feeder::Feeder(MemberPtr member, std::map<BookNumber, Gap> gaps, Journal& journal,
               const Catalog& catalog)
    : member_(std::move(member)), journal_(journal), catalog_(catalog) {
  for (const auto& [book, first] : journal_.Attach(member_->id())) {
    const auto gap = gaps.find(book);
    if (gap == gaps.end()) continue;
    gap->second.before = first;
    gap->second.until = std::min(gap->second.until, first.position);
  }
  thread_ = std::thread([this, gaps = std::move(gaps)]() mutable {
    const absl::Status status = Run(std::move(gaps));
    if (stopping_) return;
    spdlog::error("cannot bring {} up to date: {}", member_->Describe(), status.ToString());
    failed_ = true;
  });
}

Feeder::~Feeder() {
  stopping_ = true;
  journal_.Detach(member_->id());
  thread_.join();
}

absl::Duration Feeder::Outage() const {
  const int64_t since = failing_since_;
  return since == 0 ? absl::ZeroDuration() : absl::Now() - absl::FromUnixMicros(since);
}

absl::Status Feeder::Run(std::map<BookNumber, Gap> gaps) {
  if (!gaps.empty()) BF_RETURN_IF_ERROR(CatchUp(std::move(gaps)));
  journal_.CaughtUp(member_->id());
  while (std::optional<wire::ApplyRequest> request = journal_.Take(member_->id())) {
    BF_RETURN_IF_ERROR(Deliver(*std::move(request)));
    journal_.Acknowledge(member_->id());
  }
  return absl::OkStatus();
}

absl::Status Feeder::CatchUp(std::map<BookNumber, Gap> gaps) {
  wire::ApplyRequest request;
  uint64_t bytes = 0;
  const auto send = [&](wire::Change change) {
    bytes += Footprint(*request.add_changes() = std::move(change));
    if (bytes < kDeliveryBytes) return absl::OkStatus();
    bytes = 0;
    return Deliver(std::exchange(request, {}));
  };
  const auto lose = [this](BookNumber book, const std::string& cause) {
    catalog_.Damage(book, cause).IgnoreError();  // The coordinator is stopping then.
  };
  BF_RETURN_IF_ERROR(Replay(*journal_.archive(), member_->id(), std::move(gaps), send, lose));
  return bytes == 0 ? absl::OkStatus() : Deliver(std::move(request));
}

absl::Status Feeder::Deliver(wire::ApplyRequest request) {
  const auto messages = IntoMessages(std::move(request), member_->membership);
  const KeepWaiting wait = [this] { return stopping_ ? absl::CancelledError() : absl::OkStatus(); };
  wire::ApplyResponse answer;
  for (Backoff backoff;;) {
    BF_RETURN_IF_ERROR(wait());
    Call call = member_->channel.Start(
        "Apply", WaitAtMost(kApplyTimeout, absl::DeadlineExceededError("its device hangs"), wait));
    for (const wire::ApplyRequest& message : messages) {
      if (!call.Write(Pack(message), &message == &messages.back())) break;
    }
    const absl::Status status = call.FinishWith(answer);
    if (status.ok()) break;
    BF_RETURN_IF_ERROR(backoff.Pause(wait));
    if (failing_since_ != 0) continue;
    failing_since_ = absl::ToUnixMicros(absl::Now());
    spdlog::warn("cannot reach {}: {}", member_->Describe(), status.ToString());
  }
  failing_since_ = 0;
  // Before the acknowledgement, which lets reads go ahead.
  for (const auto& [book, cause] : answer.failures()) {
    BF_RETURN_IF_ERROR(
        catalog_.Damage(book, absl::StrCat(member_->Describe(), " failed: ", cause)));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
