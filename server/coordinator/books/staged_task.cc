#include "server/coordinator/books/staged_task.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <string>

#include "core/limits.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {

absl::StatusOr<TaskHeader> ParseTaskHeader(const v1::Task& message) {
  if (!v1::Task::Restore_IsValid(message.restore())) return Invalid("unknown kind of restore");
  TaskHeader header = {.restore = message.restore(), .revision = message.book().revision()};
  if (message.has_key()) header.attempt = {FromProto(message.key()), FromProto(message.options())};
  if (message.nonce().empty()) return header;
  if (message.nonce().size() != sizeof(Nonce)) {
    return Invalid("a nonce has ", sizeof(Nonce), " bytes, not ", message.nonce().size());
  }
  const std::span<const uint64_t> halves = ViewAs<uint64_t>(message.nonce());
  header.nonce = {halves[0], halves[1]};
  return header;
}

StagedTask::StagedTask(BookPtr book, TaskHeader header, Backend& binner, SpillFile& spill_file)
    : book_(std::move(book)),
      header_(std::move(header)),
      binner_(binner),
      spill_file_(spill_file),
      schema_(book_->schema()) {
  const uint64_t present = schema_->revision();
  if (header_.revision == 0 || header_.revision > present) header_.revision = present;
}

absl::StatusOr<HistogramPtr> StagedTask::Find(const std::string& histogram) {
  if (!schema_->Find(histogram).ok()) schema_ = book_->schema();  // It may have been added.
  // The commit checks this too, but the batch may be for other axes than the histogram has now.
  BF_RETURN_IF_ERROR(schema_->CheckNotReplaced(header_.revision, histogram));
  BF_ASSIGN_OR_RETURN(HistogramPtr found, schema_->Find(histogram));
  if (!histograms_.contains(found->index)) in_use_.push_back(found);
  return found;
}

absl::Status StagedTask::Add(const v1::Batch& batch) {
  BF_ASSIGN_OR_RETURN(const HistogramPtr histogram, Find(batch.histogram()));
  const auto [found, added] =
      histograms_.try_emplace(histogram->index, *histogram, binner_, header_.attempt.has_value());
  BatchValidator& validator = found->second;
  if (added) bytes_ += sizeof(validator);
  const uint64_t before = validator.bytes();
  BF_RETURN_IF_ERROR(Annotate(validator.Add(batch), "histogram '", histogram->name, "'"));
  bytes_ += validator.bytes() - before;
  return absl::OkStatus();
}

absl::Status StagedTask::Add(const v1::FillRequest& request) {
  message_bytes_ += request.ByteSizeLong();
  binned_rows_ += request.rows();
  for (const v1::Batch& batch : request.batches()) BF_RETURN_IF_ERROR(Add(batch));
  for (const v1::NamedNumber& number : request.numbers()) {
    if (!header_.attempt) return Invalid("numbers are kept in the ledger, so the task needs a key");
    if (numbers_.size() == kMaxNumbers) {
      return Invalid("a task has more numbers than the limit of ", kMaxNumbers);
    }
    BF_ASSIGN_OR_RETURN(numbers_.emplace_back(), FromProto(number));
    bytes_ += number.SpaceUsedLong();
  }
  BF_ASSIGN_OR_RETURN(std::vector<LedgerEntry> entries, FromProto(request.ledger(), declared_));
  if (request.has_ledger()) bytes_ += request.ledger().SpaceUsedLong();
  for (const v1::TaskKey& key : request.keys()) {
    bytes_ += sizeof(LedgerEntry) + key.name().size();
    entries.push_back({FromProto(key)});
  }
  std::ranges::move(entries, std::back_inserter(carried_));
  return absl::OkStatus();
}

bool StagedTask::cannot_fit() const {
  return std::ranges::any_of(
      histograms_, [](const auto& one) { return one.second.router().payloads().cannot_fit(); });
}

ShardPayloads& StagedTask::Flush(BatchValidator& histogram) {
  const uint64_t before = histogram.bytes();
  ShardPayloads& payloads = histogram.router().Flush();
  bytes_ += histogram.bytes() - before;
  return payloads;
}

absl::Status StagedTask::Seal() {
  if (header_.attempt) {
    BF_ASSIGN_OR_RETURN(header_.attempt->numbers, PackNumbers(std::move(numbers_)));
    for (const HistogramPtr& one : in_use_) header_.attempt->touched.push_back(one->name);
    std::ranges::sort(header_.attempt->touched);
  }
  for (auto& [index, histogram] : histograms_) {
    Flush(histogram);
    if (header_.restore != v1::Task::RESTORE_NONE) continue;  // What was stored must open.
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

absl::Status StagedTask::LoadSpilled() {
  for (const auto& [histogram, payload, change] : std::exchange(spill_order_, {})) {
    BF_ASSIGN_OR_RETURN(std::string bytes, spilled_->Pop());
    Flush(*histogram).all()[payload].changes[change] =
        std::make_shared<const std::string>(std::move(bytes));
  }
  spilled_.reset();
  spilled_bytes_ = 0;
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

std::vector<BatchValidator*> StagedTask::histograms() {
  std::vector<BatchValidator*> all;
  all.reserve(histograms_.size());
  for (auto& [index, histogram] : histograms_) all.push_back(&histogram);
  return all;
}

uint64_t StagedTask::rows() const {
  uint64_t rows = binned_rows_;
  for (const auto& [index, histogram] : histograms_) rows += histogram.event_rows();
  return rows;
}

}  // namespace binfleet
