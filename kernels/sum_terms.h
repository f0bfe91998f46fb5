#ifndef BINFLEET_KERNELS_SUM_TERMS_H_
#define BINFLEET_KERNELS_SUM_TERMS_H_

#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "core/status.h"
#include "kernels/backend.h"

namespace binfleet {

// One term of a sum, as far as one device holds it.
struct StoredTerm {
  CellStore* store;
  const Projection* projection;
  std::optional<std::span<const uint64_t>> tiles;  // As CellStore::Project takes them.
  Factors factors;
  Reduction reduction = Reduction::kSum;
};

// Adds a window of the term to `sum`, which is null at first and then Reduced cells of `storage`.
inline absl::Status AddTerm(Backend& backend, Storage storage, const StoredTerm& term, Run window,
                            std::unique_ptr<Scratch>& sum) {
  if (term.reduction != Reduction::kSum || term.projection->has_factors()) {
    if (sum == nullptr) {
      BF_ASSIGN_OR_RETURN(sum, backend.NewScratch(storage, window.count));
    }
    return term.store->AddProjection({*term.projection, window, term.factors, term.reduction},
                                     term.tiles, *sum);
  }
  BF_ASSIGN_OR_RETURN(auto part, term.store->Project(*term.projection, window, term.tiles));
  const bool as_it_is =
      part->format().storage == storage && term.factors.value == 1 && term.factors.variance == 1;
  if (sum == nullptr && as_it_is) {
    sum = std::move(part);
    return absl::OkStatus();
  }
  if (sum == nullptr) {
    BF_ASSIGN_OR_RETURN(sum, backend.NewScratch(storage, window.count));
  }
  return backend.AddMultiple(*sum, *part, term.factors);
}

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SUM_TERMS_H_
