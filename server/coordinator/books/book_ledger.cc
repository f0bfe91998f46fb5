#include "server/coordinator/books/book_ledger.h"

#include <array>
#include <set>
#include <utility>

#include "absl/time/clock.h"
#include "core/status.h"
#include "core/task_summary.h"
#include "proto/column_codec.h"
#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {

KeyStatus BookLedger::StatusOfRepeat(const TaskHeader& header) const {
  const bool resent = header.nonce && nonces_.Contains(*header.nonce);
  return resent ? KeyStatus::kResent : KeyStatus::kDuplicate;
}

absl::StatusOr<KeyStatus> BookLedger::Check(const TaskHeader& header) const {
  const KeyStatus if_repeat = StatusOfRepeat(header);
  if (!header.attempt) return if_repeat == KeyStatus::kResent ? if_repeat : KeyStatus::kNew;
  // A nonce never decides for a keyed task, so jobs whose generators share a seed lose nothing.
  BF_ASSIGN_OR_RETURN(const bool duplicate,
                      IsDuplicateByKey(Normalize(*header.attempt, ledger_), ledger_));
  return duplicate ? if_repeat : KeyStatus::kNew;
}

absl::StatusOr<bool> BookLedger::MaySkip(const Attempt& attempt,
                                         std::span<const std::string> histograms) const {
  return binfleet::MaySkip(Normalize(attempt, ledger_), histograms, ledger_);
}

absl::StatusOr<BookLedger::Decision> BookLedger::Prepare(const TaskHeader& header,
                                                         std::span<const HistogramDigest> digests,
                                                         std::span<const LedgerEntry> carried,
                                                         stored_pb::Commit& commit) {
  Decision decision = {KeyStatus::kNew};
  Verdict verdict;
  if (header.attempt) {
    const Attempt attempt = Normalize(*header.attempt, ledger_);
    BF_ASSIGN_OR_RETURN(verdict, Judge(attempt, digests, ledger_));
    commit.mutable_confirmed()->Add(verdict.confirmed.begin(), verdict.confirmed.end());
    if (!verdict.confirmed.empty()) commit.set_fingerprint(attempt.options.fingerprint);
    if (!verdict.entry) {
      if (const std::optional<LedgerEntry> path = NewPathEntry(attempt, ledger_)) {
        AppendEntry(*path, declared_, *commit.mutable_ledger());
      }
      return Decision{StatusOfRepeat(header)};
    }
  } else if (StatusOfRepeat(header) == KeyStatus::kResent) {
    return Decision{KeyStatus::kResent};
  }
  if (verdict.entry && !verdict.new_key) {
    decision.histograms.emplace();
    for (const auto& filled : verdict.entry->contents->histograms) {
      decision.histograms->push_back(filled->name);
    }
  }
  std::vector<LedgerEntry> entries(carried.begin(), carried.end());
  if (verdict.entry) entries.push_back(*std::move(verdict.entry));
  if (!carried.empty()) {
    BF_RETURN_IF_ERROR(ledger_.CheckAllNew(entries));
    commit.set_tasks(CountNewTasks(entries));
  } else if (header.attempt ? verdict.new_key : header.restore == v1::Task::RESTORE_NONE) {
    commit.set_tasks(1);
  }
  const LedgerTables::Sizes declared = declared_.sizes();
  for (const LedgerEntry& entry : entries) AppendEntry(entry, declared_, *commit.mutable_ledger());
  declared_.Truncate(declared);  // The commit may still fail, and Apply declares them.
  if (header.nonce) {
    const std::array halves = {header.nonce->first, header.nonce->second};
    AppendBytes(std::span<const uint64_t>(halves), *commit.mutable_nonce());
    commit.set_time(absl::ToUnixSeconds(absl::Now()));
  }
  return decision;
}

uint64_t BookLedger::CountNewTasks(std::span<const LedgerEntry> entries) const {
  std::set<std::pair<std::string_view, std::optional<EntryRange>>> keys;
  for (const LedgerEntry& entry : entries) {
    if (!entry.source && !ledger_.Holds({entry.key})) keys.emplace(entry.key.name, entry.key.range);
  }
  return keys.size();
}

absl::Status BookLedger::Apply(const stored_pb::Commit& commit) {
  for (const v1::TaskKey& key : commit.keys()) ledger_.Record({FromProto(key)});
  BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> entries,
                      FromProto(commit.ledger(), declared_));
  for (const LedgerEntry& entry : entries) {
    if (entry.contents) BF_RETURN_IF_ERROR(CheckContents(*entry.contents));
    ledger_.Record(entry);
  }
  for (const uint64_t position : commit.confirmed()) {
    if (position >= ledger_.size()) return Invalid("no ledger entry ", position);
    ledger_.SetFingerprint(position, commit.fingerprint());
  }
  if (const auto halves = ViewAs<uint64_t>(commit.nonce()); halves.size() == 2) {
    nonces_.Add({halves[0], halves[1]}, absl::FromUnixSeconds(commit.time()));
  }
  tasks_ += commit.tasks();
  return absl::OkStatus();
}

v1::TaskKeys BookLedger::ListNext(Cursor& cursor) const {
  constexpr size_t kOverhead = 32;
  v1::TaskKeys message;
  for (size_t bytes = 0; cursor.next < cursor.end && bytes < kBatchBytes; ++cursor.next) {
    bytes += kOverhead;
    if (cursor.entries) {
      const LedgerEntry entry = ledger_.entry(cursor.next);
      // The labels of one entry's histograms may need several messages.
      for (size_t i = 0; entry.contents && i < entry.contents->histograms.size(); ++i) {
        if (bytes >= kBatchBytes) return message;
        bytes += AppendDeclaration(entry.contents->histograms[i], cursor.declared,
                                   *message.mutable_ledger());
      }
      bytes += AppendEntry(entry, cursor.declared, *message.mutable_ledger());
      message.mutable_ledger()->mutable_entries()->rbegin()->set_listed(
          ledger_.is_task(cursor.next));
    } else if (ledger_.is_task(cursor.next)) {
      bytes += (*message.add_keys() = ToProto(ledger_.key(cursor.next))).name().size();
    }
  }
  return message;
}

}  // namespace binfleet
