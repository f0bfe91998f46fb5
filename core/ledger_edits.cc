#include "core/ledger_edits.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/repeat_policy.h"
#include "core/stable_hash.h"
#include "core/status.h"
#include "core/task_summary.h"

namespace binfleet {
namespace {

// Such an entry names a path or a snapshot, and stands for no cells of its own.
bool IsNote(const LedgerEntry& entry) { return entry.source && !entry.contents && !entry.scope; }

// Visits each key once, at its first entry.
void ForEachKey(const Ledger& ledger, absl::FunctionRef<void(size_t, KeyHistory)> visit) {
  for (size_t position = 0; position < ledger.size(); ++position) {
    const absl::StatusOr<std::vector<size_t>> positions = ledger.Find(ledger.key(position));
    if (!positions.ok() || positions->empty()) {
      visit(position, {{ledger.entry(position)}});
    } else if (positions->front() == position) {
      visit(position, ledger.History(*positions));
    }
  }
}

// Keeps what `edit` leaves of each key, and the notes that still refer to something.
void RewriteKeys(const Ledger& ledger, absl::FunctionRef<void(size_t, KeyHistory&)> edit,
                 KeepEntry keep) {
  std::vector<size_t> notes;
  absl::flat_hash_set<uint64_t> kept_names;
  ForEachKey(ledger, [&](size_t position, KeyHistory history) {
    if (IsNote(history.entries[0])) return notes.push_back(position);
    edit(position, history);
    for (const LedgerEntry& entry : history.entries) {
      kept_names.insert(StableHash(entry.key.name));
      keep(position, entry);
    }
  });
  for (const size_t position : notes) {
    const LedgerEntry note = ledger.entry(position);
    const std::optional<uint64_t> name = NameHashOfPath(note);
    if (name ? kept_names.contains(*name) : !kept_names.empty()) keep(position, note);
  }
}

bool SaysNothing(const LedgerEntry& entry) {
  if (entry.scope == nullptr || !entry.scope->histograms.empty()) return false;
  return !entry.contents ||
         (entry.contents->histograms.empty() && entry.contents->left_empty.empty());
}

bool HasFills(const KeyHistory& history) {
  return history.HasCells() || std::ranges::any_of(history.entries, [](const LedgerEntry& entry) {
           return entry.contents && !entry.contents->left_empty.empty();
         });
}

// Without this, each reset and rerun would leave every key with one more entry.
void EraseRedundant(std::vector<LedgerEntry>& entries) {
  for (size_t i = entries.size(); i-- > 0;) {
    const std::optional<TaskContents>& own = entries[i].contents;
    if (!own || !own->histograms.empty() || !own->left_empty.empty() || !own->numbers.empty()) {
      continue;
    }
    const auto stands_in = [&](const LedgerEntry& other) {
      return &other != &entries[i] && other.scope && entries[i].scope &&
             std::ranges::includes(other.scope->histograms, entries[i].scope->histograms);
    };
    if (std::ranges::any_of(entries, stands_in))
      entries.erase(entries.begin() + static_cast<ptrdiff_t>(i));
  }
}

// Decides which keys a drop takes.
class DropSurvey {
 public:
  DropSurvey(std::span<const BookedHistogram> affected, std::span<const BookedHistogram> booked,
             const LabelSelection& selection)
      : affected_(affected), booked_(booked), selection_(selection) {}

  // Takes every key once, before Drops.
  absl::Status Add(size_t position, const KeyHistory& history) {
    if (IsNote(history.entries[0]) || !history.HasCells()) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(const bool dropped, IsSelected(history));
    if (dropped) dropped_.insert(position);
    const uint8_t side = dropped ? kDroppedSide : kKeptSide;
    task_names_[history.entries[0].key.name] |= side;
    for (const LedgerEntry& entry : history.entries) {
      if (!entry.contents || entry.contents->numbers.empty()) continue;
      const NumberFields* fields = entry.contents->numbers.fields.get();
      if (!noted_fields_.emplace(fields, side).second) continue;
      for (const NumberField& field : *fields) number_names_[field.name] |= side;
    }
    return absl::OkStatus();
  }

  // A task with no cells has no labels, but its corrected version might. So it is done again,
  // unless its name or the names of its numbers tie it to the work that stays, and to no other.
  bool Drops(size_t position, const KeyHistory& history) const {
    if (history.HasCells()) return dropped_.contains(position);
    uint8_t sides = SidesOf(task_names_, history.entries[0].key.name);
    for (const LedgerEntry& entry : history.entries) {
      if (!entry.contents || entry.contents->numbers.empty()) continue;
      for (const NumberField& field : *entry.contents->numbers.fields) {
        const uint8_t own = SidesOf(number_names_, field.name);
        if (own != (kDroppedSide | kKeptSide)) sides |= own;
      }
    }
    return sides != kKeptSide;
  }

 private:
  static constexpr uint8_t kDroppedSide = 1;
  static constexpr uint8_t kKeptSide = 2;
  using Sides = absl::flat_hash_map<std::string, uint8_t>;
  using Kind = LabelOverlap::Kind;

  static uint8_t SidesOf(const Sides& sides, const std::string& name) {
    const auto found = sides.find(name);
    return found == sides.end() ? 0 : found->second;
  }

  const LabelOverlap& OverlapOf(const FilledHistogram& filled) {
    const auto [found, added] = overlaps_.try_emplace(&filled, LabelOverlap{Kind::kOutside});
    const BookedHistogram* histogram = added ? FindBooked(booked_, filled.name) : nullptr;
    if (histogram == nullptr) return found->second;
    found->second = FindOverlap(filled, *histogram->layout, selection_);
    if (FindBooked(affected_, filled.name) == nullptr) found->second.kind = Kind::kOutside;
    return found->second;
  }

  absl::StatusOr<bool> IsSelected(const KeyHistory& history) {
    bool reaches = false;
    std::string stays;  // The first reason why some of its cells would, or might.
    for (const LedgerEntry& entry : history.entries) {
      if (!entry.contents) {
        const KeyHistory alone = {{entry}};
        const auto has_cells = [&](const BookedHistogram& one) {
          return alone.HasCellsIn(one.name);
        };
        const auto reached = std::ranges::find_if(affected_, has_cells);
        const auto any = std::ranges::find_if(booked_, has_cells);
        if (any == booked_.end()) continue;
        reaches = reaches || reached != affected_.end();
        stays = absl::StrCat("may have filled histogram '",
                             (reached != affected_.end() ? *reached : *any).name,
                             "' under any labels, which the ledger does not record for plain files "
                             "and for release 0.1.0");
        continue;
      }
      for (const auto& filled : entry.contents->histograms) {
        const LabelOverlap& overlap = OverlapOf(*filled);
        reaches = reaches || overlap.kind != Kind::kOutside;
        if (overlap.kind == Kind::kInside || !stays.empty()) continue;
        stays = absl::StrCat("also filled histogram '", filled->name, "', ", overlap.reason);
      }
    }
    if (!reaches || stays.empty()) return reaches;
    const LedgerEntry& first = history.entries[0];
    return Invalid(
        "cannot drop ", DescribeSelection(selection_), " exactly: ",
        first.source && first.contents ? "a task without a key" : DescribeTask(first.key), " ",
        stays, "; drop all of its labels, or reset that histogram first");
  }

  const std::span<const BookedHistogram> affected_;
  const std::span<const BookedHistogram> booked_;
  const LabelSelection& selection_;
  std::map<const FilledHistogram*, LabelOverlap> overlaps_;
  absl::flat_hash_set<size_t> dropped_;
  Sides task_names_;
  Sides number_names_;
  std::set<std::pair<const NumberFields*, uint8_t>> noted_fields_;
};

}  // namespace

void EraseHistograms(const Ledger& ledger, std::span<const BookedHistogram> booked,
                     const std::set<std::string>& histograms, KeepEntry keep) {
  std::vector<BookedHistogram> rest(booked.begin(), booked.end());
  std::erase_if(rest, [&](const BookedHistogram& one) { return histograms.contains(one.name); });
  // Scopes lose their bookers, which would cover a histogram that is added again.
  std::map<const TaskScope*, std::shared_ptr<const TaskScope>> scopes;
  const auto edit = [&](size_t /*position*/, KeyHistory& history) {
    const bool had_cells = history.HasCells();
    const bool had_fills = HasFills(history);
    for (LedgerEntry& entry : history.entries) {
      if (entry.contents) EraseFromContents(histograms, *entry.contents);
      if (entry.scope == nullptr) continue;
      std::shared_ptr<const TaskScope>& scope = scopes[entry.scope.get()];
      if (scope == nullptr) scope = ResolveScope(*entry.scope, rest);
      entry.scope = scope;
    }
    // A task that filled no rows goes too, or its numbers would outlast a correction.
    const bool emptied = had_cells ? !history.HasCells() : had_fills && !HasFills(history);
    if (emptied || std::ranges::all_of(history.entries, SaysNothing)) {
      return history.entries.clear();
    }
    std::erase_if(history.entries,
                  [](const auto& one) { return !one.contents && SaysNothing(one); });
    EraseRedundant(history.entries);
  };
  RewriteKeys(ledger, edit, keep);
}

absl::Status EraseLabels(const Ledger& ledger, std::span<const BookedHistogram> affected,
                         std::span<const BookedHistogram> booked, const LabelSelection& selection,
                         KeepEntry keep) {
  DropSurvey survey(affected, booked, selection);
  absl::Status status;
  ForEachKey(ledger, [&](size_t position, const KeyHistory& history) {
    if (status.ok()) status = survey.Add(position, history);
  });
  BF_RETURN_IF_ERROR(status);
  const auto edit = [&](size_t position, KeyHistory& history) {
    if (survey.Drops(position, history)) history.entries.clear();
  };
  RewriteKeys(ledger, edit, keep);
  return absl::OkStatus();
}

}  // namespace binfleet
