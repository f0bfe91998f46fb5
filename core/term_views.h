// Applies the indices of a sum's terms to their axes.
#ifndef BINFLEET_CORE_TERM_VIEWS_H_
#define BINFLEET_CORE_TERM_VIEWS_H_

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/axis_view.h"
#include "core/layout.h"
#include "core/selection.h"

namespace binfleet {

// Takes a view of each booked axis of one term.
using TermViewSink = absl::FunctionRef<absl::Status(size_t term, std::vector<AxisView> views)>;

// layouts[i] is that of terms[i], with its present labels. The sink gets the terms in order.
absl::Status ViewTerms(std::span<const Term> terms, std::span<const Layout* const> layouts,
                       TermViewSink sink);

}  // namespace binfleet

#endif  // BINFLEET_CORE_TERM_VIEWS_H_
