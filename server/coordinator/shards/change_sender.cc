#include "server/coordinator/shards/change_sender.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "core/status.h"
#include "server/coordinator/delivery/apply_messages.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Far above the slowest change, which may reserve a whole device. A call that outlasts it is
// repeated.
constexpr absl::Duration kApplyTimeout = absl::Minutes(5);

}  // namespace

void WorkerLink::ReportFailure(ShardKey shard, HomeId home, const std::string& cause,
                               bool excused) const {
  const std::string described = absl::StrCat(worker->Describe(), " failed: ", cause);
  spdlog::warn("{}", described);
  if (!shards.NoteFailure(shard, home, excused)) on_damage(shard.book, described);
}

Shipment::Shipment(const WorkerLink& link, std::vector<QueuedChange> changes)
    : link_(link),
      changes_(std::move(changes)),
      messages_(ToApplyMessages(changes_, link.worker->membership)) {}

absl::Status Shipment::Send() const {
  const CancelCheck check =
      WaitAtMost(kApplyTimeout, absl::DeadlineExceededError("its device hangs"), link_.check);
  BF_ASSIGN_OR_RETURN(const worker_pb::ApplyResponse answer,
                      link_.worker->client->Apply(messages_, check));
  for (const worker_pb::ShardUse& use : answer.shards()) {
    const auto change = std::ranges::find(changes_, use.home(), &QueuedChange::home);
    if (change != changes_.end()) link_.shards.ReportUse(change->shard, use);
  }
  // In the order of the homes, which a message's map lacks.
  const std::map<HomeId, std::string> failures(answer.failures().begin(), answer.failures().end());
  for (const auto& [home, cause] : failures) {
    const auto change = std::ranges::find(changes_, home, &QueuedChange::home);
    if (change == changes_.end()) continue;
    // The rebuild reads the slice from the store, and finds out whether it is lost.
    link_.ReportFailure(change->shard, home, cause,
                        /*excused=*/std::ranges::count(answer.unfetched(), home) > 0);
  }
  return absl::OkStatus();
}

bool ChangeSender::Step() {
  const WorkerId worker = link_.worker->id();
  if (!shipment_) {
    std::vector<QueuedChange> changes = link_.queues().Take(worker);
    if (changes.empty()) return false;
    shipment_.emplace(link_, std::move(changes));
  }
  const absl::Status sent = shipment_->Send();
  if (sent.ok()) {
    failing_since_nanos_ = INT64_MAX;
    link_.queues().Acknowledge(worker, shipment_->changes());
    shipment_.reset();
  } else if (failing_since_nanos_ == INT64_MAX && link_.check().ok()) {
    failing_since_nanos_ = absl::ToInt64Nanoseconds(link_.shards.workers().clock().Now());
    spdlog::warn("cannot reach {}: {}", link_.worker->Describe(), sent.ToString());
  }
  return false;
}

void ChangeSender::Wait() const {
  if (!shipment_) return link_.queues().AwaitChanges(link_.worker->id());
  absl::SleepFor(kPollInterval / 4);
}

absl::Duration ChangeSender::Outage() const {
  const int64_t since = failing_since_nanos_;
  if (since == INT64_MAX) return absl::ZeroDuration();
  return link_.shards.workers().clock().Now() - absl::Nanoseconds(since);
}

}  // namespace binfleet
