#include "core/ledger.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "core/label.h"
#include "core/status.h"
#include "core/task_summary.h"
#include "core/url.h"

namespace binfleet {
namespace {

std::string Describe(const std::optional<EntryRange>& range) {
  return range ? absl::StrCat("entries [", range->start, ", ", range->stop, ")") : "all entries";
}

bool IsEmptyRange(const TaskKey& key) { return key.range && key.range->start == key.range->stop; }

// An entry's parts are the histograms that it may have cells in, and its numbers.
struct Parts {
  size_t all = 0;
  size_t shared = 0;  // With other entries of its key.
};

Parts CountParts(const LedgerEntry& entry, const KeyHistory& others) {
  Parts parts;
  const auto count = [&parts](bool shared) {
    ++parts.all;
    parts.shared += shared ? 1 : 0;
  };
  if (entry.contents) {
    for (const auto& filled : entry.contents->histograms) count(others.HasCellsIn(filled->name));
    if (entry.contents->numbers.empty()) return parts;
    for (const NumberField& field : *entry.contents->numbers.fields) {
      count(others.HasNumber(field.name));
    }
  } else if (entry.scope != nullptr) {
    for (const std::string& name : entry.scope->histograms) count(others.CountedFor({name}));
  } else {
    count(true);
  }
  return parts;
}

absl::Status CheckEntry(const LedgerEntry& entry) {
  if (entry.scope != nullptr && !std::ranges::is_sorted(entry.scope->histograms)) {
    return Invalid("its scope is not sorted");
  }
  return entry.contents ? CheckContents(*entry.contents) : absl::OkStatus();
}

}  // namespace

std::string DescribeTask(const TaskKey& key) {
  const std::string task = absl::StrCat("task '", RedactUrls(key.name), "'");
  return key.range ? absl::StrCat(task, " (", Describe(key.range), ")") : task;
}

bool Ledger::IndexItem::operator<(const IndexItem& other) const {
  return std::tie(name, start, position) < std::tie(other.name, other.start, other.position);
}

std::vector<size_t> Ledger::PositionsAt(const Index& index, uint32_t name, uint64_t start) {
  std::vector<size_t> positions;
  for (auto item = index.lower_bound({name, 0, start});
       item != index.end() && item->name == name && item->start == start; ++item) {
    positions.push_back(item->position);
  }
  return positions;
}

absl::StatusOr<std::vector<size_t>> Ledger::Find(const TaskKey& key) const {
  if (key.name.empty()) return Invalid("a task's key needs a name");
  BF_RETURN_IF_ERROR(CheckText("a task's name", key.name));
  if (key.range && key.range->stop < key.range->start) {
    return Invalid(DescribeTask({key.name}), " stops before it starts: ", Describe(key.range));
  }
  const auto found = by_name_.find(std::string_view(key.name));
  if (found == by_name_.end()) return std::vector<size_t>();
  const uint32_t name = found->second;
  if (IsEmptyRange(key)) return PositionsAt(empty_ranges_, name, key.range->start);
  // Only the last range that starts before this one stops can reach into it.
  const auto after = by_start_.lower_bound({name, 0, key.range ? key.range->stop : UINT64_MAX});
  if (after == by_start_.begin() || std::prev(after)->name != name) return std::vector<size_t>();
  const PackedEntry& last = entries_[std::prev(after)->position];
  const auto counted = last.whole ? std::nullopt : std::optional(last.range);
  if (counted == key.range) return PositionsAt(by_start_, name, last.range.start);
  if (counted && key.range && counted->stop <= key.range->start) return std::vector<size_t>();
  return Invalid(Describe(key.range), " overlap ", Describe(counted), " of ",
                 DescribeTask({key.name}),
                 ", which have counted; split the input as before, or reset the book");
}

const std::string* Ledger::NameAt(uint64_t location) const {
  const auto found = by_location_.find(location);
  return found == by_location_.end() ? nullptr : &names_[found->second].text;
}

KeyHistory Ledger::History(std::span<const size_t> positions) const {
  KeyHistory history;
  history.entries.reserve(positions.size());
  for (const size_t position : positions) history.entries.push_back(entry(position));
  return history;
}

bool Ledger::Holds(const LedgerEntry& entry) const {
  const absl::StatusOr<std::vector<size_t>> positions = Find(entry.key);
  if (!positions.ok() || positions->empty()) return false;
  const Parts parts = CountParts(entry, History(*positions));
  return parts.shared == parts.all;
}

absl::Status Ledger::CheckAllNew(std::span<const LedgerEntry> entries) const {
  Ledger earlier;
  for (const LedgerEntry& entry : entries) {
    BF_RETURN_IF_ERROR(Annotate(CheckEntry(entry), DescribeTask(entry.key)));
    for (const Ledger* ledger : {this, &std::as_const(earlier)}) {
      BF_ASSIGN_OR_RETURN(const std::vector<size_t> positions, ledger->Find(entry.key));
      if (positions.empty() || CountParts(entry, ledger->History(positions)).shared == 0) continue;
      if (entry.source) return Invalid("the cells of '", entry.key.name, "' would count twice");
      return Invalid(DescribeTask({entry.key.name}), " (", Describe(entry.key.range),
                     ") would count twice");
    }
    earlier.Record(entry);
  }
  return absl::OkStatus();
}

FilledHistograms Ledger::HistogramsOf(uint32_t set) const {
  FilledHistograms histograms;
  histograms.reserve(histogram_sets_[set]->size());
  for (const uint32_t number : *histogram_sets_[set]) {
    histograms.push_back(tables_.histograms[number]);
  }
  return histograms;
}

uint32_t Ledger::NumberHistograms(const FilledHistograms& histograms) {
  std::vector<uint32_t> numbers;
  numbers.reserve(histograms.size());
  for (const auto& filled : histograms) numbers.push_back(tables_.histograms.Number(filled));
  const auto [set, added] =
      histogram_set_numbers_.try_emplace(std::move(numbers), histogram_sets_.size());
  if (added) histogram_sets_.push_back(&set->first);
  return set->second;
}

void Ledger::Record(const LedgerEntry& entry) {
  const TaskKey& key = entry.key;
  auto found = by_name_.find(std::string_view(key.name));
  if (found == by_name_.end()) {
    names_.push_back({key.name, entry.location});
    found = by_name_.emplace(names_.back().text, names_.size() - 1).first;
  }
  if (entry.location != 0) by_location_.try_emplace(entry.location, found->second);
  PackedEntry packed = {.range = key.range.value_or(EntryRange()),
                        .number_fields = kNone,
                        .scope = entry.scope ? tables_.scopes.Number(entry.scope) : kNone,
                        .name = found->second,
                        .histograms = kNone,
                        .whole = !key.range,
                        .source = entry.source};
  if (entry.contents) {
    packed.fingerprint = entry.contents->fingerprint;
    packed.histograms = NumberHistograms(entry.contents->histograms);
    packed.left_empty = NumberHistograms(entry.contents->left_empty);
    packed.run = entry.contents->run;
    const std::string& summary = entry.contents->summary;
    const TaskNumbers& numbers = entry.contents->numbers;
    packed.summary_size = summary.size();
    if (!numbers.empty()) packed.number_fields = tables_.number_fields.Number(numbers.fields);
    bytes_.insert(bytes_.end(), summary.begin(), summary.end());
    bytes_.insert(bytes_.end(), numbers.values.begin(), numbers.values.end());
  }
  packed.bytes_end = bytes_.size();
  Index& index = IsEmptyRange(key) ? empty_ranges_ : by_start_;
  packed.is_task = !entry.source && PositionsAt(index, packed.name, packed.range.start).empty();
  index.insert({packed.name, static_cast<uint32_t>(entries_.size()), packed.range.start});
  entries_.push_back(packed);
}

void Ledger::SetFingerprint(size_t position, uint64_t fingerprint) {
  entries_[position].fingerprint = fingerprint;
}

TaskKey Ledger::key(size_t position) const {
  const PackedEntry& packed = entries_[position];
  return {names_[packed.name].text, packed.whole ? std::nullopt : std::optional(packed.range)};
}

const TaskScope* Ledger::scope(size_t position) const {
  const uint32_t number = entries_[position].scope;
  return number == kNone ? nullptr : tables_.scopes[number].get();
}

LedgerEntry Ledger::entry(size_t position) const {
  const PackedEntry& packed = entries_[position];
  LedgerEntry entry = {
      .key = key(position), .location = names_[packed.name].location, .source = packed.source};
  if (packed.scope != kNone) entry.scope = tables_.scopes[packed.scope];
  if (packed.histograms == kNone) return entry;
  const auto bytes = [this](uint64_t start, uint64_t end) {
    return std::string(bytes_.begin() + static_cast<ptrdiff_t>(start),
                       bytes_.begin() + static_cast<ptrdiff_t>(end));
  };
  const uint64_t start = position == 0 ? 0 : entries_[position - 1].bytes_end;
  entry.contents = {.histograms = HistogramsOf(packed.histograms),
                    .summary = bytes(start, start + packed.summary_size),
                    .fingerprint = packed.fingerprint,
                    .run = packed.run,
                    .left_empty = HistogramsOf(packed.left_empty)};
  if (packed.number_fields != kNone) {
    entry.contents->numbers = {tables_.number_fields[packed.number_fields],
                               bytes(start + packed.summary_size, packed.bytes_end)};
  }
  return entry;
}

std::vector<LedgerEntry> Ledger::entries() const {
  std::vector<LedgerEntry> all;
  all.reserve(size());
  for (size_t position = 0; position < size(); ++position) all.push_back(entry(position));
  return all;
}

}  // namespace binfleet
