#include "server/coordinator/query/term_sources.h"

#include <algorithm>
#include <set>
#include <variant>

#include "absl/container/flat_hash_set.h"
#include "core/cell_memory.h"
#include "core/status.h"
#include "server/coordinator/query/label_filters.h"

namespace binfleet {
namespace {

// How many copies of a sum's labels the planner has at once: in views of axes, in the tables that
// number labels and blocks, and in the result.
constexpr uint64_t kPlannerCopies = 6;

struct SourceRequest {
  BookNumber book;
  const Cut::Histogram* histogram;
  const LabelFilters* filters;
  BlockDirectory::ListingSize size;
  uint64_t fixed_bytes;  // See FixedAxisBytes.
};

// What a Layout holds for the edges and labels of its fixed axes, with its tables for binning.
uint64_t FixedAxisBytes(const Layout& layout) {
  uint64_t bytes = 0;
  for (const size_t position : layout.fixed_axes()) {
    const Axis& axis = layout.axes()[position];
    bytes += (axis.edges.size() + axis.thresholds.size()) * sizeof(double);
    if (!axis.labels.empty()) bytes += 3 * Footprint(axis.labels);
  }
  return bytes;
}

uint64_t RangeSetBytes(const Cut::Histogram& histogram) {
  uint64_t bytes = 0;
  for (const Cut::Holder& holder : histogram.holders) bytes += holder.ranges.memory_bytes();
  return bytes;
}

// The most that a source's own sets of ranges take.
uint64_t SourceRangeBytes(const SourceRequest& request) {
  const Cut::Histogram& histogram = *request.histogram;
  constexpr uint64_t kBytesPerWord = 64;  // A word holds 64 ranges, and its table may be sparse.
  const HistogramState& state = *histogram.state;
  const uint64_t words = (state.layout->cells_per_block() >> state.ranges.range_shift()) / 64 + 2;
  return std::min(RangeSetBytes(histogram),
                  request.size.blocks * words * kBytesPerWord * histogram.holders.size());
}

// Takes time for the fewer of the blocks' ranges and the holder's.
RangeSet RangesOfBlocks(const RangeSet& ranges, std::span<const uint64_t> blocks,
                        const HistogramState& histogram) {
  const uint64_t cells = histogram.layout->cells_per_block();
  const int shift = histogram.ranges.range_shift();
  RangeSet kept;
  if (blocks.size() * (cells >> shift) <= ranges.CountAtLeast() * 64) {
    for (const uint64_t block : blocks) {
      const uint64_t last = ((block + 1) * cells - 1) >> shift;
      for (uint64_t range = block * cells >> shift; range <= last; ++range) {
        if (ranges.Contains(range)) kept.Insert(range);
      }
    }
    return kept;
  }
  for (const uint64_t range : ranges.Sorted()) {
    const auto block = std::ranges::lower_bound(blocks, (range << shift) / cells);
    if (block != blocks.end() && *block * cells >> shift <= range) kept.Insert(range);
  }
  return kept;
}

// A range lies in several shards if it is replicated, or if format 1 had divided it.
bool ShareRanges(const std::vector<Cut::Holder>& holders) {
  RangeSet seen;
  for (const Cut::Holder& holder : holders) {
    if (holder.ranges.Overlaps(seen)) return true;
    seen.Merge(holder.ranges);
  }
  return false;
}

absl::StatusOr<TermSource> ListSource(const SourceRequest& request, ReadScope scope) {
  const Cut::Histogram& cut = *request.histogram;
  const Layout& layout = *cut.state->layout;
  BF_ASSIGN_OR_RETURN(BlockDirectory::Listing listing, cut.List(*request.filters));
  TermSource source = {request.book, &*cut.state, std::move(listing.shape),
                       std::move(listing.numbers)};
  source.shape.weighted = cut.totals.weighted;
  source.shape.magnitude = cut.totals.magnitude;
  source.is_subset = source.numbers.size() < cut.block_count;
  if (scope == ReadScope::kAxesOnly) return source;
  for (const Cut::Holder& holder : cut.holders) {
    RangeSet ranges = source.is_subset ? RangesOfBlocks(holder.ranges, source.numbers, *cut.state)
                                       : holder.ranges;
    if (ranges.empty()) continue;
    const uint64_t count = ranges.Count();
    source.range_count += count;
    source.shape.stored_cells +=
        std::min(holder.bytes / layout.cell_bytes(),
                 SaturatedProduct(count, uint64_t{1} << cut.state->ranges.range_shift()));
    source.holders.push_back({holder.shard, std::move(ranges)});
  }
  source.shape.has_partial_cells = source.holders.size() > 1 && ShareRanges(source.holders);
  return source;
}

bool HasUnion(const Term& term) {
  return std::ranges::any_of(term.selection.indices, [](const Index& index) {
    return std::holds_alternative<UniteLabels>(index.action);
  });
}

// While a sum is planned, each term that unites its labels has all of them, and a map of its bins.
uint64_t UnionBytes(const TermSources& sources, const Terms& terms) {
  uint64_t uniting = 0;
  std::set<const TermSource*> seen;
  absl::flat_hash_set<Label, LabelHash> labels;
  uint64_t bytes = 0;
  for (const Term* stored : StoredTerms(terms)) {
    const Term& term = *stored;
    if (!HasUnion(term)) continue;
    ++uniting;
    if (!seen.insert(&sources.Of(term)).second) continue;
    const Layout& layout = *sources.Of(term).shape.layout;
    for (const size_t axis : layout.growing_axes()) {
      for (const Label& label : layout.axes()[axis].labels) {
        if (labels.insert(label).second) bytes += Footprint(BlockLabels{label});
      }
    }
  }
  return uniting * bytes;
}

}  // namespace

// Finds which sources the terms need, and the memory for them, before any is listed.
class TermSources::Lister {
 public:
  Lister(std::span<const BookCut* const> cuts, ReadScope scope, const CancelCheck& check,
         TermSources& sources)
      : cuts_(cuts), scope_(scope), check_(check), sources_(sources) {
    for (const BookCut* book : std::set(cuts.begin(), cuts.end())) {
      for (const auto& [name, histogram] : book->cut.histograms)
        held_bytes_ += RangeSetBytes(histogram);
    }
  }

  // Returns the bytes of the sum's labels and fixed axes.
  absl::StatusOr<uint64_t> AddSum(const Terms& terms) {
    std::vector<const Layout*> layouts;
    for (const Term& term : terms) {
      layouts.push_back(term.selection.operation == nullptr ? HistogramOf(term).state->layout.get()
                                                            : nullptr);
    }
    std::vector<LabelFilters> filters = scope_ == ReadScope::kAllLabels
                                            ? std::vector<LabelFilters>(terms.size())
                                            : FindLabelFilters(terms, layouts);
    std::set<size_t> used;
    uint64_t label_bytes = 0;
    uint64_t fixed_bytes = 0;
    for (size_t i = 0; i < terms.size(); ++i) {
      if (const Operation* operation = terms[i].selection.operation.get()) {
        for (const Terms& operand : operation->operands) {
          BF_ASSIGN_OR_RETURN(const uint64_t bytes, AddSum(operand));
          label_bytes += bytes;
        }
        continue;
      }
      BF_ASSIGN_OR_RETURN(const size_t number, Request(terms[i], std::move(filters[i])));
      const SourceRequest& request = requests_[number];
      sources_.by_term_[&terms[i]] = number;
      if (used.insert(number).second) label_bytes += request.size.bytes;
      fixed_bytes = std::max(fixed_bytes, request.fixed_bytes);
      held_bytes_ += 3 * request.size.blocks * sizeof(uint64_t);  // Its bases and their factors.
    }
    const uint64_t result_bytes = label_bytes + fixed_bytes;
    held_bytes_ += result_bytes;
    planning_bytes_ = std::max(planning_bytes_, kPlannerCopies * result_bytes);
    return result_bytes;
  }

  uint64_t bytes() const { return held_bytes_ + planning_bytes_; }
  const std::vector<SourceRequest>& requests() const { return requests_; }

 private:
  const Cut::Histogram& HistogramOf(const Term& term) const {
    return cuts_[term.selection.book]->cut.histograms.at(term.selection.histogram);
  }

  absl::StatusOr<size_t> Request(const Term& term, LabelFilters filters) {
    const Cut::Histogram& histogram = HistogramOf(term);
    const auto [entry, added] =
        numbers_.try_emplace({&histogram, std::move(filters)}, requests_.size());
    if (!added) return entry->second;
    BF_RETURN_IF_ERROR(check_());
    const LabelFilters& own = entry->first.second;
    const Layout& layout = *histogram.state->layout;
    const SourceRequest& request =
        requests_.emplace_back(SourceRequest{cuts_[term.selection.book]->book->number(), &histogram,
                                             &own, histogram.Measure(own), FixedAxisBytes(layout)});
    held_bytes_ += request.size.bytes + SourceRangeBytes(request);
    if (layout.grows()) held_bytes_ += request.fixed_bytes;  // It has its own Layout.
    return entry->second;
  }

  const std::span<const BookCut* const> cuts_;
  const ReadScope scope_;
  const CancelCheck& check_;
  TermSources& sources_;
  std::map<std::pair<const Cut::Histogram*, LabelFilters>, size_t> numbers_;
  std::vector<SourceRequest> requests_;
  uint64_t held_bytes_ = 0;      // Until the read ends.
  uint64_t planning_bytes_ = 0;  // While one sum is planned.
};

absl::StatusOr<TermSources> TermSources::List(std::span<const BookCut* const> cuts,
                                              std::span<const Terms> sums, ReadScope scope,
                                              ReadScheduler::Ticket& ticket,
                                              const CancelCheck& check) {
  TermSources sources;
  Lister lister(cuts, scope, check, sources);
  for (const Terms& terms : sums) BF_RETURN_IF_ERROR(lister.AddSum(terms).status());
  sources.reserved_bytes_ = lister.bytes();
  BF_RETURN_IF_ERROR(ticket.Reserve(sources.reserved_bytes_));

  sources.sources_.reserve(lister.requests().size());
  for (const SourceRequest& request : lister.requests()) {
    BF_RETURN_IF_ERROR(check());
    BF_ASSIGN_OR_RETURN(sources.sources_.emplace_back(), ListSource(request, scope));
  }
  uint64_t union_bytes = 0;
  for (const Terms& terms : sums) union_bytes = std::max(union_bytes, UnionBytes(sources, terms));
  sources.reserved_bytes_ += union_bytes;
  BF_RETURN_IF_ERROR(ticket.Reserve(sources.reserved_bytes_));
  return sources;
}

}  // namespace binfleet
