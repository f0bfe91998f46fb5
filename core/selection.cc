#include "core/selection.h"

#include <algorithm>
#include <iterator>

namespace binfleet {

std::vector<const Term*> StoredTerms(std::span<const Term> terms) {
  std::vector<const Term*> stored;
  for (const Term& term : terms) {
    if (term.selection.operation == nullptr) {
      stored.push_back(&term);
      continue;
    }
    for (const Terms& operand : term.selection.operation->operands) {
      std::ranges::copy(StoredTerms(operand), std::back_inserter(stored));
    }
  }
  return stored;
}

std::vector<size_t> ResultOrder(const Selection& selection) {
  if (!selection.project || std::ranges::is_sorted(*selection.project)) return {};
  const std::vector<size_t>& kept = *selection.project;
  std::vector<size_t> order;
  order.reserve(kept.size());
  for (const size_t axis : kept) {
    order.push_back(std::ranges::count_if(kept, [axis](size_t other) { return other < axis; }));
  }
  return order;
}

std::vector<size_t> ResultOrder(const Terms& terms) {
  return terms.empty() ? std::vector<size_t>() : ResultOrder(terms[0].selection);
}

}  // namespace binfleet
