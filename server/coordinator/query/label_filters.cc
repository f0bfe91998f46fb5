#include "server/coordinator/query/label_filters.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "core/limits.h"
#include "core/pattern.h"

namespace binfleet {
namespace {

// Returns false if the locator depends on the order of the labels.
bool AddPlainLabel(const Locator& locator, LabelFilter& filter) {
  if (locator.kind != Locator::Kind::kValue || locator.offset != 0) return false;
  if (const auto* text = std::get_if<std::string>(&locator.value)) {
    filter.labels.insert(*text);
  } else if (const auto* integer = std::get_if<int64_t>(&locator.value)) {
    filter.labels.insert(*integer);
  } else {
    return false;
  }
  return true;
}

// Adds a plain label, or a pattern. Returns false if the planner will refuse it.
bool AddPattern(const Label& label, LabelFilter& filter) {
  const auto* text = std::get_if<std::string>(&label);
  if (text != nullptr && !CheckText("", *text).ok()) return false;
  if (text != nullptr && Pattern::HasWildcard(*text)) {
    filter.patterns.insert(*text);
  } else {
    filter.labels.insert(label);
  }
  return filter.patterns.size() <= kMaxIndices;
}

// Unset if the step can depend on any label.
std::optional<LabelFilter> FilterOfStep(const Index& index) {
  LabelFilter filter;
  if (const auto* pick = std::get_if<Pick>(&index.action)) {
    if (!AddPlainLabel(pick->bin, filter)) return std::nullopt;
  } else if (const auto* choose = std::get_if<Choose>(&index.action)) {
    for (const Locator& bin : choose->bins) {
      if (!AddPlainLabel(bin, filter)) return std::nullopt;
    }
  } else if (const auto* match = std::get_if<Match>(&index.action)) {
    for (const std::string& text : match->patterns) {
      if (!AddPattern(text, filter)) return std::nullopt;
    }
  } else if (const auto* group = std::get_if<GroupLabels>(&index.action)) {
    for (const GroupLabels::Group& one : group->groups) {
      const auto add = [&filter](const Label& member) { return AddPattern(member, filter); };
      if (!std::ranges::all_of(one.members, add)) return std::nullopt;
    }
  } else {
    return std::nullopt;
  }
  return filter;
}

bool UnitesLabels(const Index& index) { return std::holds_alternative<UniteLabels>(index.action); }

// A term that unites its labels with those of other terms lends them its own. So such terms share
// one filter, which exists only if each union is then indexed by plain labels.
std::optional<LabelFilter> FilterOfUnions(std::span<const Term> terms) {
  LabelFilter united;
  for (const Term& term : terms) {
    std::set<size_t> uniting;  // The axes whose latest step was a union.
    for (const Index& index : term.selection.indices) {
      if (UnitesLabels(index)) {
        uniting.insert(index.axis);
      } else if (uniting.erase(index.axis) > 0) {
        std::optional<LabelFilter> filter = FilterOfStep(index);
        if (!filter || !filter->patterns.empty()) return std::nullopt;
        united.labels.merge(filter->labels);
      }
    }
    if (!uniting.empty()) return std::nullopt;
  }
  return united;
}

}  // namespace

std::vector<LabelFilters> FindLabelFilters(std::span<const Term> terms,
                                           std::span<const Layout* const> layouts) {
  std::optional<LabelFilter> of_unions = FilterOfUnions(terms);
  // Each term gets a copy, and the copies must not be far larger than the request.
  constexpr size_t kMaxCopiedLabels = 1 << 14;
  if (of_unions && of_unions->labels.size() * terms.size() > kMaxCopiedLabels) of_unions.reset();
  std::vector<LabelFilters> filters(terms.size());
  for (size_t i = 0; i < terms.size(); ++i) {
    if (layouts[i] == nullptr) continue;
    const std::vector<Index>& indices = terms[i].selection.indices;
    for (const size_t axis : layouts[i]->growing_axes()) {
      // Later steps see only the labels that the first has kept.
      const auto first = std::ranges::find(indices, axis, &Index::axis);
      std::optional<LabelFilter>& filter = filters[i].emplace_back();
      if (first == indices.end() || layouts[i]->axes()[axis].grows_range()) continue;
      filter = UnitesLabels(*first) ? of_unions : FilterOfStep(*first);
    }
  }
  return filters;
}

}  // namespace binfleet
