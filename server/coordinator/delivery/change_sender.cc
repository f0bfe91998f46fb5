#include "server/coordinator/delivery/change_sender.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/status.h"
#include "proto/column_codec.h"
#include "rpc/backoff.h"
#include "server/coordinator/delivery/coalesce.h"
#include "server/protocol/change_codec.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Far above the slowest change, which reserves a whole device.
constexpr absl::Duration kApplyTimeout = absl::Minutes(5);

// The messages of one call, in which the worker applies each while the next is on its way. The last
// has no changes.
std::vector<worker_pb::ApplyRequest> IntoMessages(worker_pb::ApplyRequest all,
                                                  const worker_pb::Membership& membership) {
  std::vector<worker_pb::ApplyRequest> messages(1);
  uint64_t bytes = 0;
  for (worker_pb::Change& change : *all.mutable_changes()) {
    bytes += Footprint(*messages.back().add_changes() = std::move(change));
    if (bytes < kBatchBytes / 2) continue;
    bytes = 0;
    messages.emplace_back();
  }
  if (bytes > 0) messages.emplace_back();
  for (worker_pb::ApplyRequest& message : messages) {
    *message.mutable_membership() = membership;
    Coalesce(message);
  }
  return messages;
}

}  // namespace

ChangeSender::ChangeSender(WorkerPtr member, std::map<BookNumber, Gap> gaps, Journal& journal,
                           const BookCatalog& catalog)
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

ChangeSender::~ChangeSender() {
  stopping_ = true;
  journal_.Detach(member_->id());
  thread_.join();
}

absl::Duration ChangeSender::Outage() const {
  const int64_t since = failing_since_;
  return since == 0 ? absl::ZeroDuration() : absl::Now() - absl::FromUnixMicros(since);
}

absl::Status ChangeSender::Run(std::map<BookNumber, Gap> gaps) {
  if (!gaps.empty()) BF_RETURN_IF_ERROR(CatchUp(std::move(gaps)));
  journal_.CaughtUp(member_->id());
  while (std::optional<worker_pb::ApplyRequest> request = journal_.Take(member_->id())) {
    BF_RETURN_IF_ERROR(Deliver(*std::move(request)));
    journal_.Acknowledge(member_->id());
  }
  return absl::OkStatus();
}

absl::Status ChangeSender::CatchUp(std::map<BookNumber, Gap> gaps) {
  worker_pb::ApplyRequest request;
  uint64_t bytes = 0;
  const auto send = [&](worker_pb::Change change) {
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

absl::Status ChangeSender::Deliver(worker_pb::ApplyRequest request) {
  const auto messages = IntoMessages(std::move(request), member_->membership);
  const CancelCheck wait = [this] { return stopping_ ? absl::CancelledError() : absl::OkStatus(); };
  worker_pb::ApplyResponse answer;
  for (Backoff backoff;;) {
    BF_RETURN_IF_ERROR(wait());
    Call call = member_->channel.Start(
        "Apply", WaitAtMost(kApplyTimeout, absl::DeadlineExceededError("its device hangs"), wait));
    for (const worker_pb::ApplyRequest& message : messages) {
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
