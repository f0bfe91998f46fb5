#include "server/coordinator/books/book_ledger.h"

#include <array>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "core/stable_hash.h"
#include "core/status.h"
#include "core/task_summary.h"
#include "proto/column_codec.h"
#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

// Past this many entries for tasks without a key, further ones list no labels.
constexpr size_t kMaxUnkeyedEntries = 4096;

// Ledgers keep these names for ever, so their form cannot change. An edit may have altered the
// earlier entries, so each removal starts new ones.
std::string NameOfUnkeyed(const BookLedger::Unkeyed& unkeyed, const BookRef& book,
                          const BookSchema& schema) {
  uint64_t hash = schema.last_removal();
  for (const FilledHistograms* histograms : {&unkeyed.histograms, &unkeyed.left_empty}) {
    hash = StableHash("histograms", hash);
    for (const auto& filled : *histograms) {
      hash = StableHash(filled->name, hash + 1);
      for (const std::vector<Label>& labels : filled->labels) {
        hash = StableHash("axis", hash);
        for (const Label& label : labels) hash = StableHash(LabelText(label), hash + 2);
      }
    }
  }
  return absl::StrFormat("fills:%016x:%d:%016x", book.id, book.generation, hash);
}

const std::shared_ptr<const TaskScope>& Resolve(const TaskScope& scope,
                                                BookLedger::Cursor& cursor) {
  std::shared_ptr<const TaskScope>& resolved = cursor.resolved[&scope];
  if (resolved == nullptr) resolved = ResolveScope(scope, cursor.schema->booked());
  return resolved;
}

bool IsComplete(size_t position, BookLedger::Cursor& cursor) {
  const Ledger& ledger = *cursor.ledger;
  const std::span<const BookedHistogram> booked = cursor.schema->booked();
  const TaskScope* scope = ledger.scope(position);
  if (scope == nullptr || Resolve(*scope, cursor)->histograms.size() == booked.size()) return true;
  const absl::StatusOr<std::vector<size_t>> positions = ledger.Find(ledger.key(position));
  return positions.ok() && ledger.History(*positions).CountedForAll(booked);
}

}  // namespace

void BookLedger::SetFirstHistograms(std::span<const BookedHistogram> booked) {
  first_scope_ = ScopeAt(booked, /*revision=*/1, /*booker=*/0);
}

KeyStatus BookLedger::StatusOfRepeat(const TaskHeader& header) const {
  const bool resent = header.nonce && nonces_.Contains(*header.nonce);
  return resent ? KeyStatus::kResent : KeyStatus::kDuplicate;
}

absl::StatusOr<KeyStatus> BookLedger::Check(const TaskHeader& header,
                                            const BookSchema& schema) const {
  const KeyStatus if_repeat = StatusOfRepeat(header);
  if (!header.attempt) return if_repeat == KeyStatus::kResent ? if_repeat : KeyStatus::kNew;
  // A nonce never decides for a keyed task, so jobs whose generators share a seed lose nothing.
  const Attempt attempt = Normalize({header.attempt->key, header.attempt->options}, *ledger_);
  BF_ASSIGN_OR_RETURN(const bool duplicate, IsDuplicateByKey(attempt, *ledger_, schema.booked()));
  return duplicate ? if_repeat : KeyStatus::kNew;
}

absl::StatusOr<bool> BookLedger::MaySkip(const Attempt& attempt,
                                         std::span<const std::string> histograms,
                                         const BookSchema& schema) const {
  return binfleet::MaySkip(Normalize(attempt, *ledger_), histograms, *ledger_, schema.booked());
}

bool BookLedger::HasName(const Attempt& attempt) const {
  return ledger_->HasName(Normalize(attempt, *ledger_).key.name);
}

const std::shared_ptr<const TaskScope>& BookLedger::ScopeOf(const BookSchema& schema,
                                                            uint64_t revision, uint64_t booker) {
  CachedScope& cached = latest_scope_;
  if (cached.schema_revision != schema.revision() || cached.revision != revision ||
      cached.scope->booker != booker) {
    cached = {schema.revision(), revision, ScopeAt(schema.booked(), revision, booker)};
  }
  return cached.scope;
}

absl::StatusOr<BookLedger::Decision> BookLedger::Prepare(const Task& task, const BookRef& book,
                                                         const SchemaPtr& schema,
                                                         stored_pb::Commit& commit) {
  const TaskHeader& header = task.header;
  Decision decision = {KeyStatus::kNew};
  std::vector<LedgerEntry> entries(task.carried.begin(), task.carried.end());
  for (LedgerEntry& entry : entries) {
    if (!entry.source && !entry.scope) entry.scope = ScopeOf(*schema, header.revision, 0);
  }
  bool is_new_task = header.restore == v1::Task::RESTORE_NONE;
  if (header.attempt) {
    Attempt attempt = Normalize(*header.attempt, *ledger_);
    attempt.scope = ScopeOf(*schema, header.revision, attempt.options.booker);
    BF_ASSIGN_OR_RETURN(Verdict verdict, Judge(attempt, task.digests, *ledger_, schema->booked()));
    commit.mutable_confirmed()->Add(verdict.confirmed.begin(), verdict.confirmed.end());
    if (!verdict.confirmed.empty()) commit.set_fingerprint(attempt.options.fingerprint);
    is_new_task = verdict.new_key;
    if (verdict.duplicate()) {
      decision.status = StatusOfRepeat(header);
      entries.clear();
      if (!verdict.entry) verdict.entry = NewPathEntry(attempt, *ledger_);
    } else if (!verdict.new_key) {
      decision.histograms.emplace();
      for (const auto& filled : verdict.entry->contents->histograms) {
        decision.histograms->push_back(filled->name);
      }
    }
    if (verdict.entry) entries.push_back(*std::move(verdict.entry));
  } else if (StatusOfRepeat(header) == KeyStatus::kResent) {
    return Decision{KeyStatus::kResent};
  } else if (is_new_task && entries.empty()) {
    if (auto entry = CountUnkeyed(task.unkeyed, book, *schema, commit)) {
      entries.push_back(*std::move(entry));
    }
  }
  const bool counts = decision.status == KeyStatus::kNew;
  if (counts && !task.carried.empty()) {
    BF_RETURN_IF_ERROR(ledger_->CheckAllNew(entries));
    commit.set_tasks(CountNewTasks(entries));
  } else if (is_new_task) {
    commit.set_tasks(1);
  }
  const LedgerTables::Sizes declared = declared_.sizes();
  for (const LedgerEntry& entry : entries) AppendEntry(entry, declared_, *commit.mutable_ledger());
  declared_.Truncate(declared);  // The commit may still fail, and Apply declares them.
  if (counts && header.nonce) {
    const std::array halves = {header.nonce->first, header.nonce->second};
    AppendBytes(std::span<const uint64_t>(halves), *commit.mutable_nonce());
    commit.set_time(absl::ToUnixSeconds(absl::Now()));
  }
  return decision;
}

std::optional<LedgerEntry> BookLedger::CountUnkeyed(Unkeyed unkeyed, const BookRef& book,
                                                    const BookSchema& schema,
                                                    stored_pb::Commit& commit) const {
  if (unkeyed.histograms.empty() && unkeyed.left_empty.empty()) {
    for (const BookedHistogram& one : schema.booked()) {
      unkeyed.left_empty.push_back(std::make_shared<FilledHistogram>(FilledHistogram{one.name}));
    }
  }
  TaskKey key = {NameOfUnkeyed(unkeyed, book, schema)};
  if (unkeyed_by_position_.size() >= kMaxUnkeyedEntries && !ledger_->HasName(key.name)) {
    for (auto& filled : unkeyed.histograms) {
      filled = std::make_shared<const FilledHistogram>(
          FilledHistogram{filled->name, std::vector<std::vector<Label>>(filled->labels.size())});
    }
    key = {NameOfUnkeyed(unkeyed, book, schema)};
  }
  const std::vector<size_t> positions = ledger_->Find(key).value_or(std::vector<size_t>());
  stored_pb::Commit::Unkeyed& count = *commit.add_unkeyed();
  count.set_position(positions.empty() ? ledger_->size() : positions[0]);
  count.set_tasks(1);
  if (!positions.empty()) return std::nullopt;
  std::vector<HistogramDigest> digests;  // Without sums, since nothing is compared with them.
  digests.reserve(unkeyed.histograms.size());
  for (const auto& filled : unkeyed.histograms) digests.push_back({filled});
  LedgerEntry entry = {.key = std::move(key), .contents = SummarizeTask(digests), .source = true};
  entry.contents->left_empty = std::move(unkeyed.left_empty);
  return entry;
}

uint64_t BookLedger::CountNewTasks(std::span<const LedgerEntry> entries) const {
  std::set<std::pair<std::string_view, std::optional<EntryRange>>> keys;
  for (const LedgerEntry& entry : entries) {
    if (!entry.source && !ledger_->Holds({entry.key}))
      keys.emplace(entry.key.name, entry.key.range);
  }
  return keys.size();
}

absl::Status BookLedger::PrepareRewrite(
    absl::FunctionRef<absl::Status(const Ledger&, KeepEntry)> edit, bool keeps_old_cells,
    stored_pb::Commit& commit) const {
  commit.set_replaces_ledger(true);
  commit.set_tasks(keeps_old_cells ? unrecorded_tasks() : 0);
  LedgerTables declared;
  size_t previous = SIZE_MAX;
  return edit(*ledger_, [&](size_t position, const LedgerEntry& entry) {
    AppendEntry(entry, declared, *commit.mutable_ledger());
    if (std::exchange(previous, position) == position) return;
    if (!entry.source) commit.set_tasks(commit.tasks() + 1);
    const auto unkeyed = unkeyed_by_position_.find(position);
    if (unkeyed == unkeyed_by_position_.end()) return;
    stored_pb::Commit::Unkeyed& count = *commit.add_unkeyed();
    count.set_position(commit.ledger().entries_size() - 1);
    count.set_tasks(unkeyed->second);
    commit.set_tasks(commit.tasks() + unkeyed->second);
  });
}

void BookLedger::AddCoverage(const LedgerEntry& entry, const KeyHistory& before, uint64_t tasks) {
  const auto add = [&](const std::string& name) {
    if (!before.Filled(name)) tasks_by_histogram_[name] += tasks;
  };
  if (entry.contents) {
    for (const auto& filled : entry.contents->histograms) add(filled->name);
    for (const auto& filled : entry.contents->left_empty) add(filled->name);
  } else if (entry.scope != nullptr) {
    std::ranges::for_each(entry.scope->histograms, add);
  }
}

absl::Status BookLedger::Record(LedgerEntry entry) {
  if (entry.contents) BF_RETURN_IF_ERROR(CheckContents(*entry.contents));
  if (!entry.source) {
    if (entry.scope == nullptr) entry.scope = first_scope_;
    const KeyHistory before =
        ledger_->History(ledger_->Find(entry.key).value_or(std::vector<size_t>()));
    AddCoverage(entry, before, 1);
    keyed_tasks_ += before.entries.empty() ? 1 : 0;
  }
  ledger_->Record(entry);
  return absl::OkStatus();
}

absl::Status BookLedger::Apply(const stored_pb::Commit& commit) {
  if (commit.replaces_ledger()) {
    ledger_ = std::make_shared<Ledger>();
    declared_ = {};
    tasks_ = keyed_tasks_ = unkeyed_tasks_ = 0;
    unkeyed_by_position_.clear();
    tasks_by_histogram_.clear();
  }
  for (const v1::TaskKey& key : commit.keys()) BF_RETURN_IF_ERROR(Record({FromProto(key)}));
  BF_RETURN_IF_ERROR(ForEachEntry(commit.ledger(), declared_,
                                  [this](LedgerEntry entry) { return Record(std::move(entry)); }));
  for (const uint64_t position : commit.confirmed()) {
    if (position >= ledger_->size()) return Invalid("no ledger entry ", position);
    ledger_->SetFingerprint(position, commit.fingerprint());
  }
  for (const stored_pb::Commit::Unkeyed& count : commit.unkeyed()) {
    if (count.position() >= ledger_->size()) return Invalid("no ledger entry ", count.position());
    unkeyed_by_position_[count.position()] += count.tasks();
    unkeyed_tasks_ += count.tasks();
    AddCoverage(ledger_->entry(count.position()), {}, count.tasks());
  }
  const std::span<const uint64_t> halves = ViewAs<uint64_t>(commit.nonce());  // Recovery has many.
  for (size_t i = 0; i + 1 < halves.size(); i += 2) {
    nonces_.Add({halves[i], halves[i + 1]}, absl::FromUnixSeconds(commit.time()));
  }
  tasks_ += commit.tasks();
  return absl::OkStatus();
}

uint64_t BookLedger::unrecorded_tasks() const {
  return tasks_ - std::min(tasks_, keyed_tasks_ + unkeyed_tasks_);
}

uint64_t BookLedger::CountTasksOf(const BookedHistogram& histogram) const {
  const auto found = tasks_by_histogram_.find(histogram.name);
  return (found == tasks_by_histogram_.end() ? 0 : found->second) +
         (histogram.since == 1 ? unrecorded_tasks() : 0);
}

BookLedger::Cursor BookLedger::Begin(SchemaPtr schema) const {
  return {.ledger = ledger_, .schema = std::move(schema), .end = ledger_->size()};
}

v1::TaskKeys BookLedger::ListNext(Cursor& cursor) const {
  constexpr size_t kOverhead = 32;
  const Ledger& ledger = *cursor.ledger;
  v1::TaskKeys message;
  for (size_t bytes = 0; cursor.next < cursor.end && bytes < kBatchBytes; ++cursor.next) {
    bytes += kOverhead;
    if (cursor.entries) {
      LedgerEntry entry = ledger.entry(cursor.next);
      if (entry.scope != nullptr) entry.scope = Resolve(*entry.scope, cursor);
      // The labels of one entry's histograms may need several messages.
      for (size_t i = 0; entry.contents && i < entry.contents->histograms.size(); ++i) {
        if (bytes >= kBatchBytes) return message;
        bytes += AppendDeclaration(entry.contents->histograms[i], cursor.declared,
                                   *message.mutable_ledger());
      }
      bytes += AppendEntry(entry, cursor.declared, *message.mutable_ledger());
      message.mutable_ledger()->mutable_entries()->rbegin()->set_listed(
          ledger.is_task(cursor.next));
    } else if (ledger.is_task(cursor.next) &&
               (!cursor.complete_only || IsComplete(cursor.next, cursor))) {
      bytes += (*message.add_keys() = ToProto(ledger.key(cursor.next))).name().size();
    }
  }
  return message;
}

}  // namespace binfleet
