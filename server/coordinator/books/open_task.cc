#include "server/coordinator/books/open_task.h"

#include <algorithm>
#include <iterator>
#include <utility>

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

OpenTask::OpenTask(BookPtr book, SchemaPtr schema, TaskHeader header)
    : book_(std::move(book)),
      header_(std::move(header)),
      schema_(std::move(schema)),
      book_revision_(schema_->revision()) {
  if (header_.revision == 0 || header_.revision > book_revision_) header_.revision = book_revision_;
}

absl::StatusOr<LocalClaims*> OpenTask::Find(const std::string& histogram) {
  if (const auto used = in_use_.find(histogram); used != in_use_.end()) return &used->second.claims;
  if (!schema_->Find(histogram).ok()) schema_ = book_->schema();  // It may have been added.
  // The commit checks this too, but the batch may be for other axes than the histogram has now.
  BF_RETURN_IF_ERROR(schema_->CheckNotReplaced(header_.revision, histogram));
  BF_ASSIGN_OR_RETURN(HistogramPtr found, schema_->Find(histogram));
  return &in_use_.try_emplace(histogram, std::move(found)).first->second.claims;
}

absl::Status OpenTask::AddLedger(const v1::FillRequest& request) {
  for (const v1::NamedNumber& number : request.numbers()) {
    if (!header_.attempt) return Invalid("numbers are kept in the ledger, so the task needs a key");
    if (numbers_.size() == kMaxNumbers) {
      return Invalid("a task has more numbers than the limit of ", kMaxNumbers);
    }
    BF_ASSIGN_OR_RETURN(numbers_.emplace_back(), FromProto(number));
  }
  BF_ASSIGN_OR_RETURN(std::vector<LedgerEntry> entries, FromProto(request.ledger(), declared_));
  for (const v1::TaskKey& key : request.keys()) {
    entries.push_back({FromProto(key)});
  }
  std::ranges::move(entries, std::back_inserter(carried_));
  return absl::OkStatus();
}

absl::Status OpenTask::Outdated(const std::string& histogram) const {
  BF_RETURN_IF_ERROR(book_->schema()->CheckNotEmptied(header_.revision, histogram));
  return absl::UnavailableError(
      absl::StrCat("histogram '", histogram, "' has changed while the task was routed"));
}

absl::Status OpenTask::Reclaim(const RoutedTask& routed) {
  for (const RoutedHistogram& one : routed.histograms) {
    BF_ASSIGN_OR_RETURN(LocalClaims * claims, Find(one.name));
    if (claims->index() != one.index || !claims->Reclaim(one.blocks, one.units, one.owners)) {
      return Outdated(one.name);
    }
  }
  return absl::OkStatus();
}

absl::Status OpenTask::Seal(const RoutedTask& routed) {
  if (!header_.attempt) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(header_.attempt->numbers, PackNumbers(std::move(numbers_)));
  for (const RoutedHistogram& one : routed.histograms) header_.attempt->touched.push_back(one.name);
  std::ranges::sort(header_.attempt->touched);
  return absl::OkStatus();
}

}  // namespace binfleet
