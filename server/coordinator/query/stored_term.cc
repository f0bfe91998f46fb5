#include "server/coordinator/query/stored_term.h"

#include <algorithm>
#include <span>

#include "server/protocol/plan_codec.h"

namespace binfleet {

RangeSource RangesOfTerm(const PlannedTerm& term, const TermSource& source,
                         const Cut::Holder& holder) {
  return {&term.projection, source.histogram->ranges.range_shift(), &holder.ranges, source.numbers,
          source.is_subset};
}

worker_pb::Term DescribeTerm(const PlannedTerm& term, const TermSource& source, HomeId home,
                             const std::optional<std::vector<uint64_t>>& ranges) {
  worker_pb::Term message = ToProto(term);
  message.set_home(home);
  message.set_histogram(source.histogram->index);
  const Projection& projection = term.projection;
  const std::span<const uint64_t> blocks = source.numbers;
  const uint64_t cells = projection.cells_per_block();
  size_t next = 0;
  const auto add_blocks_until = [&](uint64_t end_cell) {
    for (; next < blocks.size() && blocks[next] * cells < end_cell; ++next) {
      if (projection.bases[next] == kDropped) continue;
      message.add_blocks(blocks[next]);
      message.add_bases(projection.bases[next]);
      if (!projection.block_factors.empty())
        message.add_block_factors(projection.block_factors[next]);
    }
  };
  if (!ranges) {
    add_blocks_until(UINT64_MAX);
    return message;
  }
  const int shift = source.histogram->ranges.range_shift();
  for (const uint64_t range : *ranges) {
    const Run own = CellsOfRanges(range, range, shift);
    const auto first = std::ranges::lower_bound(blocks, own.first / cells);
    next = std::max<size_t>(next, first - blocks.begin());
    add_blocks_until(own.first + own.count);
  }
  return message;
}

}  // namespace binfleet
