#include "server/coordinator/query/term_sources.h"

#include <algorithm>
#include <set>
#include <variant>

#include "absl/container/flat_hash_set.h"
#include "core/status.h"
#include "server/coordinator/query/label_filters.h"

namespace binfleet {
namespace {

// How many copies of a sum's labels the planner has at once: in views of axes, in the tables that
// number labels and blocks, and in the result.
constexpr uint64_t kPlannerCopies = 6;

struct SourceRequest {
  const HistogramState* histogram;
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

uint64_t TileSetBytes(const Cut::Histogram& histogram) {
  uint64_t bytes = 0;
  for (const Cut::Holder& holder : histogram.holders) bytes += holder.tiles.memory_bytes();
  return bytes;
}

// The most that a source's own sets of tiles take.
uint64_t SourceTileBytes(const SourceRequest& request, const Cut::Histogram& histogram) {
  constexpr uint64_t kBytesPerWord = 64;  // A word holds 64 tiles, and its table may be sparse.
  const Layout& layout = *request.histogram->layout;
  const uint64_t words = (layout.cells_per_block() >> layout.tile_shift()) / 64 + 2;
  return std::min(TileSetBytes(histogram),
                  request.size.blocks * words * kBytesPerWord * histogram.holders.size());
}

// Takes time for the fewer of the blocks' tiles and the holder's.
TileSet TilesOfBlocks(const TileSet& tiles, std::span<const uint64_t> blocks,
                      const Layout& layout) {
  const uint64_t cells = layout.cells_per_block();
  const int shift = layout.tile_shift();
  TileSet kept;
  if (blocks.size() * (cells >> shift) <= tiles.CountAtLeast() * 64) {
    for (const uint64_t block : blocks) {
      const uint64_t last = ((block + 1) * cells - 1) >> shift;
      for (uint64_t tile = block * cells >> shift; tile <= last; ++tile) {
        if (tiles.Contains(tile)) kept.Insert(tile);
      }
    }
    return kept;
  }
  for (const uint64_t tile : tiles.Sorted()) {
    const auto block = std::ranges::lower_bound(blocks, (tile << shift) / cells);
    if (block != blocks.end() && *block * cells < (tile + 1) << shift) kept.Insert(tile);
  }
  return kept;
}

absl::StatusOr<TermSource> ListSource(const SourceRequest& request, const Cut::Histogram& cut) {
  BF_ASSIGN_OR_RETURN(BlockDirectory::Listing listing, cut.List(*request.filters));
  TermSource source = {std::move(listing.shape), std::move(listing.numbers)};
  source.shape.weighted = cut.totals.weighted;
  source.shape.magnitude = cut.totals.magnitude;
  source.is_subset = source.numbers.size() < cut.block_count;
  for (const Cut::Holder& holder : cut.holders) {
    TileSet tiles = source.is_subset
                        ? TilesOfBlocks(holder.tiles, source.numbers, *request.histogram->layout)
                        : holder.tiles;
    if (source.is_subset && tiles.empty()) continue;
    source.tile_count += tiles.Count();
    source.holders.push_back({holder.worker, std::move(tiles)});
  }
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
  for (const Term& term : terms) {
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

absl::StatusOr<TermSources> TermSources::List(const Cut& cut, std::span<const Terms> sums,
                                              LabelScope scope, ReadScheduler::Ticket& ticket,
                                              const CancelCheck& check) {
  TermSources sources;
  std::map<std::pair<uint32_t, LabelFilters>, size_t> numbers;
  std::vector<SourceRequest> requests;
  uint64_t held_bytes = 0;      // Until the read ends.
  uint64_t planning_bytes = 0;  // While one sum is planned.
  for (const auto& [index, histogram] : cut.histograms) held_bytes += TileSetBytes(histogram);

  for (const Terms& terms : sums) {
    std::vector<const HistogramState*> histograms;
    std::vector<const Layout*> layouts;
    for (const Term& term : terms) {
      histograms.push_back(cut.histograms.at(term.selection.histogram).state.get());
      layouts.push_back(histograms.back()->layout.get());
    }
    std::vector<LabelFilters> filters = scope == LabelScope::kAll
                                            ? std::vector<LabelFilters>(terms.size())
                                            : FindLabelFilters(terms, layouts);
    std::set<size_t> used;
    uint64_t label_bytes = 0;
    uint64_t fixed_bytes = 0;
    for (size_t i = 0; i < terms.size(); ++i) {
      const HistogramState& histogram = *histograms[i];
      const Cut::Histogram& at_cut = cut.histograms.at(histogram.name);
      const auto [entry, added] =
          numbers.try_emplace({histogram.index, std::move(filters[i])}, requests.size());
      if (added) {
        BF_RETURN_IF_ERROR(check());
        const LabelFilters& own = entry->first.second;
        const SourceRequest& request = requests.emplace_back(
            SourceRequest{&histogram, &own, at_cut.Measure(own), FixedAxisBytes(*layouts[i])});
        held_bytes += request.size.bytes + SourceTileBytes(request, at_cut);
        if (layouts[i]->grows()) held_bytes += request.fixed_bytes;  // It has its own Layout.
      }
      const SourceRequest& request = requests[entry->second];
      sources.by_term_[&terms[i]] = entry->second;
      if (used.insert(entry->second).second) label_bytes += request.size.bytes;
      fixed_bytes = std::max(fixed_bytes, request.fixed_bytes);
      held_bytes += 2 * request.size.blocks * sizeof(uint64_t);  // Its bases, with room to grow.
    }
    const uint64_t result_bytes = label_bytes + fixed_bytes;
    held_bytes += result_bytes;
    planning_bytes = std::max(planning_bytes, kPlannerCopies * result_bytes);
  }
  sources.reserved_bytes_ = held_bytes + planning_bytes;
  BF_RETURN_IF_ERROR(ticket.Reserve(sources.reserved_bytes_));

  sources.sources_.reserve(requests.size());
  for (const SourceRequest& request : requests) {
    BF_RETURN_IF_ERROR(check());
    BF_ASSIGN_OR_RETURN(sources.sources_.emplace_back(),
                        ListSource(request, cut.histograms.at(request.histogram->name)));
  }
  uint64_t union_bytes = 0;
  for (const Terms& terms : sums) union_bytes = std::max(union_bytes, UnionBytes(sources, terms));
  sources.reserved_bytes_ += union_bytes;
  BF_RETURN_IF_ERROR(ticket.Reserve(sources.reserved_bytes_));
  return sources;
}

}  // namespace binfleet
