#include "server/coordinator/delivery/change_sender.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/status.h"
#include "rpc/backoff.h"
#include "server/coordinator/delivery/apply_messages.h"
#include "server/protocol/change_codec.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Far above the slowest change, which reserves a whole device. A call that outlasts it is repeated.
constexpr absl::Duration kApplyTimeout = absl::Minutes(5);

}  // namespace

ChangeSender::ChangeSender(WorkerPtr worker, std::map<BookNumber, Gap> gaps, Sequencer& sequencer,
                           const Clock& clock, OnDamage on_damage)
    : worker_(std::move(worker)),
      sequencer_(sequencer),
      clock_(clock),
      on_damage_(std::move(on_damage)) {
  for (const auto& [book, first] : sequencer_.FirstQueued(worker_->id())) {
    const auto gap = gaps.find(book);
    if (gap == gaps.end()) continue;
    gap->second.before = first;
    gap->second.until = std::min(gap->second.until, first.position);
  }
  thread_ = std::jthread([this, gaps = std::move(gaps)]() mutable {
    const absl::Status status = Run(std::move(gaps));
    if (stopping_) return;
    spdlog::error("cannot bring {} up to date: {}", worker_->Describe(), status.ToString());
    failed_ = true;
  });
}

ChangeSender::~ChangeSender() {
  stopping_ = true;
  sequencer_.queues().Detach(worker_->id());
}

absl::Duration ChangeSender::Outage() const {
  const int64_t since = failing_since_nanos_;
  return since == INT64_MAX ? absl::ZeroDuration() : clock_.Now() - absl::Nanoseconds(since);
}

absl::Status ChangeSender::Run(std::map<BookNumber, Gap> gaps) {
  DeliveryQueues& queues = sequencer_.queues();
  if (!gaps.empty()) BF_RETURN_IF_ERROR(CatchUp(std::move(gaps)));
  queues.CaughtUp(worker_->id());
  while (true) {
    const std::vector<QueuedChange> changes = queues.Take(worker_->id());
    if (changes.empty()) return absl::OkStatus();
    BF_RETURN_IF_ERROR(Send(changes));
    queues.Acknowledge(worker_->id());
  }
}

absl::Status ChangeSender::CatchUp(std::map<BookNumber, Gap> gaps) {
  std::vector<QueuedChange> changes;
  uint64_t bytes = 0;
  const auto send = [&](const worker_pb::Change& change) {
    changes.push_back({change.book(), LogPosition::Of(change), Pack(change)});
    if ((bytes += Footprint(*changes.back().bytes)) < kDeliveryBytes) return absl::OkStatus();
    bytes = 0;
    return Send(std::exchange(changes, {}));
  };
  const auto lose = [this](BookNumber book, const std::string& cause) {
    on_damage_(book, cause).IgnoreError();  // The coordinator is stopping then.
  };
  BF_RETURN_IF_ERROR(sequencer_.log().Replay(worker_->id(), std::move(gaps), send, lose));
  return changes.empty() ? absl::OkStatus() : Send(changes);
}

absl::Status ChangeSender::Send(std::span<const QueuedChange> changes) {
  const auto messages = ToApplyMessages(changes, worker_->membership);
  const CancelCheck check = [this] {
    return stopping_ ? absl::CancelledError() : absl::OkStatus();
  };
  absl::StatusOr<worker_pb::ApplyResponse> answer;
  for (Backoff backoff;;) {
    BF_RETURN_IF_ERROR(check());
    answer = worker_->client->Apply(
        messages,
        WaitAtMost(kApplyTimeout, absl::DeadlineExceededError("its device hangs"), check));
    if (answer.ok()) break;
    BF_RETURN_IF_ERROR(backoff.Pause(check));
    if (failing_since_nanos_ != INT64_MAX) continue;
    failing_since_nanos_ = absl::ToInt64Nanoseconds(clock_.Now());
    spdlog::warn("cannot reach {}: {}", worker_->Describe(), answer.status().ToString());
  }
  failing_since_nanos_ = INT64_MAX;
  // Before the acknowledgement, which lets reads go ahead.
  for (const auto& [book, cause] : answer->failures()) {
    BF_RETURN_IF_ERROR(on_damage_(book, absl::StrCat(worker_->Describe(), " failed: ", cause)));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
