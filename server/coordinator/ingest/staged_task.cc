#include "server/coordinator/ingest/staged_task.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/ledger_entry.h"
#include "core/status.h"

namespace binfleet {

StagedTask::StagedTask(const v1::Task& header, FindClaims find, Backend& binner,
                       SpillFile& spill_file)
    : has_key_(header.has_key()),
      restores_(header.restore() != v1::Task::RESTORE_NONE),
      find_(std::move(find)),
      binner_(binner),
      spill_file_(spill_file) {}

absl::Status StagedTask::Add(const v1::Batch& batch) {
  BF_ASSIGN_OR_RETURN(Claims * claims, find_(batch.histogram()));
  const auto [found, added] = histograms_.try_emplace(claims->index(), *claims, binner_, has_key_);
  BatchValidator& validator = found->second;
  if (added) bytes_ += sizeof(validator);
  const uint64_t before = validator.bytes();
  BF_RETURN_IF_ERROR(Annotate(validator.Add(batch), "histogram '", batch.histogram(), "'"));
  bytes_ += validator.bytes() - before;
  return absl::OkStatus();
}

absl::Status StagedTask::Add(const v1::FillRequest& request) {
  message_bytes_ += request.ByteSizeLong();
  binned_rows_ += request.rows();
  for (const v1::Batch& batch : request.batches()) BF_RETURN_IF_ERROR(Add(batch));
  // The lead keeps these, but they count towards the size of the task.
  for (const v1::NamedNumber& number : request.numbers()) bytes_ += number.SpaceUsedLong();
  if (request.has_ledger()) bytes_ += request.ledger().SpaceUsedLong();
  for (const v1::TaskKey& key : request.keys()) bytes_ += sizeof(LedgerEntry) + key.name().size();
  return absl::OkStatus();
}

ShardPayloads& StagedTask::Flush(BatchValidator& histogram) {
  const uint64_t before = histogram.bytes();
  ShardPayloads& payloads = histogram.router().Flush();
  bytes_ += histogram.bytes() - before;
  return payloads;
}

absl::Status StagedTask::Seal() {
  for (auto& [index, histogram] : histograms_) {
    Flush(histogram);
    if (restores_) continue;  // What was stored must open.
    BF_RETURN_IF_ERROR(
        Annotate(histogram.precision().Check(), "histogram '", histogram.histogram().name, "'"));
  }
  return absl::OkStatus();
}

absl::Status StagedTask::Spill() {
  if (!spilled_) spilled_.emplace(spill_file_);
  for (auto& [index, histogram] : histograms_) {
    const std::span<ShardPayload> payloads = Flush(histogram).all();
    for (uint32_t payload = 0; payload < payloads.size(); ++payload) {
      std::vector<Packet>& changes = payloads[payload].changes;
      // Those that are on disk come first.
      const auto on_disk = [](const Packet& change) { return change == nullptr; };
      for (auto change = std::ranges::partition_point(changes, on_disk); change != changes.end();
           ++change) {
        BF_RETURN_IF_ERROR(spilled_->Push(**change));
        spill_order_.push_back(
            {&histogram, payload, static_cast<uint32_t>(change - changes.begin())});
        spilled_bytes_ += std::exchange(*change, nullptr)->size();
      }
    }
  }
  return absl::OkStatus();
}

uint64_t StagedTask::change_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [index, one] : histograms_) bytes += one.router().payloads().change_bytes();
  return bytes;
}

std::set<ShardId> StagedTask::shards() {
  std::set<ShardId> shards;
  for (auto& [index, histogram] : histograms_) {
    for (const ShardPayload& payload : Flush(histogram).all()) shards.insert(payload.shard);
  }
  return shards;
}

absl::StatusOr<RoutedTask> StagedTask::TakeRouted() {
  for (const auto& [histogram, payload, change] : std::exchange(spill_order_, {})) {
    BF_ASSIGN_OR_RETURN(std::string bytes, spilled_->Pop());
    Flush(*histogram).all()[payload].changes[change] =
        std::make_shared<const std::string>(std::move(bytes));
  }
  spilled_.reset();
  spilled_bytes_ = 0;
  RoutedTask routed = {.rows = binned_rows_, .message_bytes = message_bytes_};
  for (auto& [index, histogram] : histograms_) {
    routed.rows += histogram.event_rows();
    routed.histograms.push_back(histogram.TakeRouted());
  }
  return routed;
}

}  // namespace binfleet
