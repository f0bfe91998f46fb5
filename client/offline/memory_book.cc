#include "client/offline/memory_book.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/formats/cells/alignment.h"
#include "core/check.h"
#include "core/key_history.h"
#include "core/plan.h"
#include "core/status.h"
#include "core/task_summary.h"

namespace binfleet {
namespace {

// Past this many entries for tasks without a key, further ones list no labels.
constexpr size_t kMaxLabelledEntries = 4096;

absl::Status CheckBookedAlike(const Layout& booked, const Layout& wanted) {
  Spec merged = booked.spec();
  BF_RETURN_IF_ERROR(MergeAxes(merged, wanted.spec()));
  for (size_t i = 0; i < booked.axes().size(); ++i) {
    const Axis& axis = booked.axes()[i];
    if (axis.HasBinsOf(wanted.axes()[i])) continue;
    return Invalid(booked.DescribeAxis(i), " differs");
  }
  return absl::OkStatus();
}

}  // namespace

MemoryBook::MemoryBook(BookRef ref, Backend& backend) : backend_(backend) {
  BookDescription first = {std::move(ref)};
  first.find_added =
      [this](const std::string& name) -> absl::StatusOr<std::shared_ptr<const Layout>> {
    const std::shared_ptr<const BookDescription> present = description();
    const auto found = present->layouts.find(name);
    if (found == present->layouts.end())
      return BookDescription::NoSuchHistogram(present->ref, name);
    return found->second;
  };
  description_ = std::make_shared<const BookDescription>(std::move(first));
}

std::shared_ptr<const BookDescription> MemoryBook::description() const {
  const absl::MutexLock lock(&mutex_);
  return description_;
}

absl::Status MemoryBook::Add(std::span<const Booking> histograms, uint64_t booker) {
  BookDescription next = *description();
  std::map<std::string, LocalHistogram> added;
  for (const Booking& booking : histograms) {
    const std::string& name = booking.name;
    if (name.empty()) return Invalid("a histogram's name is empty");
    BF_RETURN_IF_ERROR(CheckText("a histogram's name", name));
    Spec spec = booking.spec;
    for (Axis& axis : spec.axes) axis.grown = {};  // As in a fleet, the whole range is booked.
    absl::StatusOr<LocalHistogram> made = LocalHistogram::Create(std::move(spec), backend_);
    BF_RETURN_IF_ERROR(Annotate(made.status(), "histogram '", name, "'"));
    const auto [layout, is_new] = next.layouts.try_emplace(name, made->layout());
    if (is_new) {
      next.histograms.push_back({name, made->layout()->spec(), booking.placement});
      added.emplace(name, *std::move(made));
    } else if (const auto same = CheckBookedAlike(*layout->second, *made->layout()); !same.ok()) {
      return absl::AlreadyExistsError(absl::StrCat("book '", next.ref.name,
                                                   "' has a different spec for histogram '", name,
                                                   "': ", same.message()));
    }
  }
  if (added.empty()) return absl::OkStatus();
  ++next.ref.revision;
  for (const auto& [name, histogram] : added) {
    booked_.push_back({name, histogram.layout(), next.ref.revision, booker});
  }
  std::ranges::sort(booked_, {}, &BookedHistogram::name);
  histograms_.merge(added);
  const absl::MutexLock lock(&mutex_);
  description_ = std::make_shared<const BookDescription>(std::move(next));
  return absl::OkStatus();
}

absl::Status MemoryBook::AddParts(const Parts& parts) {
  uint64_t growth = 0;
  for (const auto* part : parts) {
    BF_RETURN_IF_ERROR(Annotate(histograms_.at(part->first).CheckRoom(part->second, growth),
                                "histogram '", part->first, "'"));
  }
  half_committed_ = true;
  for (const auto* part : parts) BF_RETURN_IF_ERROR(histograms_.at(part->first).Add(part->second));
  return absl::OkStatus();
}

MemoryBook::Parts MemoryBook::AllOf(const FillsByHistogram& fills) {
  Parts parts;
  for (const auto& part : fills) parts.push_back(&part);
  return parts;
}

absl::Status MemoryBook::CheckWhole() const {
  if (!half_committed_) return absl::OkStatus();
  return absl::DataLossError("memory ran out within a commit, so the book holds a part of a task");
}

absl::Status MemoryBook::AddCells(const FillsByHistogram& fills) {
  BF_RETURN_IF_ERROR(AddParts(AllOf(fills)));
  half_committed_ = false;
  return absl::OkStatus();
}

void MemoryBook::AddEntries(std::span<const LedgerEntry> entries) {
  for (const LedgerEntry& entry : entries) ledger_.Record(entry);
}

// As in a fleet, a source records the labels of such tasks, so that a later drop can be exact.
absl::Status MemoryBook::CommitUnkeyed(const FillsByHistogram& fills) {
  BF_RETURN_IF_ERROR(AddParts(AllOf(fills)));
  ++unkeyed_tasks_;
  std::vector<FilledHistogram> labels;
  for (const auto& [name, staged] : fills) {
    ++unkeyed_by_histogram_[name];
    const std::optional<HistogramDigest> digest = staged.Digest();
    if (!digest) continue;
    FilledHistogram& filled = labels.emplace_back(*digest->filled);
    if (unkeyed_labels_.size() >= kMaxLabelledEntries)
      filled.labels.assign(filled.labels.size(), {});
  }
  if (labels.empty() || !unkeyed_labels_.insert(labels).second) return absl::OkStatus();
  std::vector<HistogramDigest> digests;  // Without sums, since nothing is compared with them.
  digests.reserve(labels.size());
  for (FilledHistogram& filled : labels) {
    digests.push_back({std::make_shared<const FilledHistogram>(std::move(filled))});
  }
  const BookRef ref = description()->ref;
  const std::string name =
      absl::StrFormat("fills:%016x:%d:%016x", ref.id, ref.generation, unkeyed_labels_.size());
  ledger_.Record({.key = {name}, .contents = SummarizeTask(digests), .source = true});
  return absl::OkStatus();
}

absl::StatusOr<Outcome> MemoryBook::Commit(std::optional<Attempt> given, uint64_t revision,
                                           const FillsByHistogram& fills) {
  BF_RETURN_IF_ERROR(CheckWhole());
  if (!given) {
    BF_RETURN_IF_ERROR(CommitUnkeyed(fills));
    half_committed_ = false;
    return Outcome::kCounted;
  }
  Attempt attempt = Normalize(*std::move(given), ledger_);
  attempt.scope = ScopeAt(booked_, revision, attempt.options.booker);
  std::vector<HistogramDigest> digests;
  for (const auto& [name, staged] : fills) {
    attempt.touched.push_back(name);
    if (auto digest = staged.Digest()) digests.push_back(*std::move(digest));
  }
  BF_ASSIGN_OR_RETURN(Verdict verdict, Judge(attempt, digests, ledger_, booked_));
  const bool duplicate = verdict.duplicate();
  if (verdict.new_key) {
    BF_RETURN_IF_ERROR(AddParts(AllOf(fills)));
  } else if (verdict.entry) {
    Parts parts;
    for (const auto& filled : verdict.entry->contents->histograms) {
      parts.push_back(&*fills.find(filled->name));
    }
    BF_RETURN_IF_ERROR(AddParts(parts));
  } else {
    verdict.entry = NewPathEntry(attempt, ledger_);
  }
  for (const size_t position : verdict.confirmed) {
    ledger_.SetFingerprint(position, attempt.options.fingerprint);
  }
  if (verdict.entry) ledger_.Record(*verdict.entry);
  half_committed_ = false;
  return duplicate ? Outcome::kDuplicate : Outcome::kCounted;
}

absl::StatusOr<bool> MemoryBook::IsCounted(const Attempt& attempt,
                                           std::span<const std::string> histograms) const {
  return MaySkip(Normalize(attempt, ledger_), histograms, ledger_, booked_);
}

std::vector<TaskKey> MemoryBook::ListTasks(bool complete_only) const {
  std::vector<TaskKey> keys;
  for (size_t position = 0; position < ledger_.size(); ++position) {
    if (!ledger_.is_task(position)) continue;
    TaskKey key = ledger_.key(position);
    if (complete_only && !ledger_.History(*ledger_.Find(key)).CountedForAll(booked_)) continue;
    keys.push_back(std::move(key));
  }
  return keys;
}

std::vector<LedgerEntry> MemoryBook::ListEntries() const {
  std::vector<LedgerEntry> entries = ledger_.entries();
  std::map<std::shared_ptr<const TaskScope>, std::shared_ptr<const TaskScope>> resolved;
  for (LedgerEntry& entry : entries) {
    if (entry.scope == nullptr) continue;
    std::shared_ptr<const TaskScope>& scope = resolved[entry.scope];
    if (scope == nullptr) scope = ResolveScope(*entry.scope, booked_);
    entry.scope = scope;
  }
  return entries;
}

BookSummary MemoryBook::Summarize() const {
  const std::shared_ptr<const BookDescription> book = description();
  BookSummary summary = {.ref = book->ref, .tasks = unkeyed_tasks_};
  for (const auto& [name, spec, placement] : book->histograms) {
    const auto unkeyed = unkeyed_by_histogram_.find(name);
    summary.histograms.push_back(
        {.name = name,
         .storage = spec.storage,
         .placement = placement,
         .tasks = unkeyed == unkeyed_by_histogram_.end() ? 0 : unkeyed->second});
  }
  for (const TaskKey& key : ListTasks(/*complete_only=*/false)) {
    const KeyHistory history = ledger_.History(*ledger_.Find(key));
    ++summary.tasks;
    for (BookSummary::Histogram& one : summary.histograms)
      one.tasks += history.Filled(one.name) ? 1 : 0;
  }
  return summary;
}

absl::StatusOr<const LocalHistogram*> MemoryBook::Find(const std::string& histogram) const {
  BF_RETURN_IF_ERROR(description()->FindLayout(histogram).status());
  return &histograms_.at(histogram);
}

absl::StatusOr<std::vector<const LocalHistogram*>> MemoryBook::FindAll(const Terms& terms) const {
  std::vector<const LocalHistogram*> found;
  for (const Term* term : StoredTerms(terms)) {
    BF_ASSIGN_OR_RETURN(found.emplace_back(), Find(term->selection.histogram));
  }
  return found;
}

absl::StatusOr<Histogram> MemoryBook::ReadSum(const Terms& terms) const {
  BF_ASSIGN_OR_RETURN(const auto histograms, FindAll(terms));
  return LocalHistogram::ReadSum(terms, histograms);
}

absl::Status MemoryBook::StreamSum(const Terms& terms, ReadSink& sink) const {
  BF_ASSIGN_OR_RETURN(const auto histograms, FindAll(terms));
  return LocalHistogram::StreamSum(terms, histograms, sink);
}

absl::StatusOr<Spec> MemoryBook::ReadSpec(const Terms& terms) const {
  BF_ASSIGN_OR_RETURN(const auto histograms, FindAll(terms));
  std::vector<Spec> specs;
  specs.reserve(histograms.size());
  for (const LocalHistogram* histogram : histograms) specs.push_back(histogram->spec());
  return ResultSpec(terms, specs);
}

absl::StatusOr<std::vector<std::pair<std::string, Histogram>>> MemoryBook::ReadAll() const {
  const std::shared_ptr<const BookDescription> book = description();
  std::vector<std::pair<std::string, Histogram>> all;
  for (const Booking& booking : book->histograms) {
    BF_ASSIGN_OR_RETURN(Histogram whole, histograms_.at(booking.name).Read());
    all.emplace_back(booking.name, std::move(whole));
  }
  return all;
}

absl::StatusOr<double> MemoryBook::PoissonNll(const Terms& observed, const Terms& expected,
                                              bool flow) const {
  BF_ASSIGN_OR_RETURN(auto histograms, FindAll(observed));
  BF_ASSIGN_OR_RETURN(const auto others, FindAll(expected));
  histograms.insert(histograms.end(), others.begin(), others.end());
  return LocalHistogram::PoissonNll(observed, expected, histograms, flow);
}

absl::Status MemoryBook::Stream(ReadSink& sink) const {
  BF_RETURN_IF_ERROR(CheckWhole());
  const std::shared_ptr<const BookDescription> book = description();
  for (const Booking& booking : book->histograms) {
    BF_RETURN_IF_ERROR(histograms_.at(booking.name).Stream(booking.name, sink));
  }
  return sink.OnLedger(ListEntries());
}

}  // namespace binfleet
