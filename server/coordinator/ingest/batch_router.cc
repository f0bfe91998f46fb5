#include "server/coordinator/ingest/batch_router.h"

#include <algorithm>
#include <utility>

#include "core/bytes.h"
#include "core/cell_memory.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

void Append(Run run, std::span<const Word> words, worker_pb::Sums& sums) {
  AppendBytes(words, *sums.mutable_words());
  std::string& runs = *sums.mutable_runs();
  if (!runs.empty()) {
    Run& last = *reinterpret_cast<Run*>(&runs[runs.size() - sizeof(Run)]);
    if (last.first + last.count == run.first) {
      last.count += run.count;
      return;
    }
  }
  AppendBytes(std::span(&run, 1), runs);
}

// The first tiles of `run` and of those that follow it, as many as make a good claim.
std::vector<uint64_t> NextTiles(Run run, std::span<const Run> later, int tile_shift) {
  constexpr size_t kMaxTiles = 8192;
  std::vector<uint64_t> tiles;
  const auto add = [&](Run one) {
    for (uint64_t tile = one.first >> tile_shift;
         tiles.size() < kMaxTiles && tile << tile_shift < one.first + one.count; ++tile) {
      tiles.push_back(tile);
    }
  };
  add(run);
  for (size_t i = 0; i < later.size() && tiles.size() < kMaxTiles; ++i) add(later[i]);
  return tiles;
}

}  // namespace

absl::Status BatchRouter::StartBatch() {
  if (payloads_.histogram().placement != Placement::kReplicated) return absl::OkStatus();
  partitioner_.Flush();
  return payloads_.NextReplica();
}

ShardPayloads& BatchRouter::Flush() {
  partitioner_.Flush();
  return payloads_;
}

absl::Status BatchRouter::Route(const Events& events, std::span<const uint64_t> blocks) {
  // Only the worker will know where the rows land, so it is charged for all ranges of their blocks.
  const uint64_t cells = layout_.cells_per_block();
  if (blocks.size() * cells > payloads_.largest_budget() / layout_.cell_bytes()) {
    const double bytes =
        static_cast<double>(blocks.size() * cells) * static_cast<double>(layout_.cell_bytes());
    return absl::ResourceExhaustedError(
        absl::StrCat("the task does not fit in memory: a replica takes ", FormatBytes(bytes),
                     ", and the largest worker holds ", FormatBytes(payloads_.largest_budget())));
  }
  ShardPayloads::Slot slot = 0;
  const int shift = RangeShift(layout_);
  for (const uint64_t block : blocks) {
    const uint64_t last = (block + 1) * cells - 1;
    for (uint64_t range = block * cells >> shift; range <= last >> shift; ++range) {
      BF_ASSIGN_OR_RETURN(slot, payloads_.SlotOfTile(range << (shift - layout_.tile_shift())));
    }
    payloads_.Count(slot, 0,
                    (last >> layout_.tile_shift()) - (block * cells >> layout_.tile_shift()) + 1);
  }
  if (blocks.empty()) return absl::OkStatus();
  payloads_.Count(slot, events.rows * events.width, 0);
  worker_pb::Change change;
  *change.mutable_events() = ToProto(events);
  payloads_.Add(slot, std::move(change));
  return absl::OkStatus();
}

absl::Status BatchRouter::Route(const Sums& sums) {
  std::vector<worker_pb::Change> changes;
  std::span<const Word> rest = sums.words;
  uint64_t last_tile = kDropped;
  ShardPayloads::Slot slot = 0;  // Of that tile.
  for (size_t i = 0; i < sums.runs.size(); ++i) {
    Run run = sums.runs[i];
    while (run.count > 0) {
      const uint64_t tile = run.first >> layout_.tile_shift();
      const Run part = {run.first,
                        std::min(run.count, ((tile + 1) << layout_.tile_shift()) - run.first)};
      const std::span<const Word> words = rest.first(part.count * layout_.cell_words());
      rest = rest.subspan(words.size());
      run = {run.first + part.count, run.count - part.count};
      const uint64_t filled = CountFilled(words, layout_.cell_words());
      if (filled == 0) continue;
      if (std::exchange(last_tile, tile) != tile) {
        if (payloads_.NeedsPrefetch(tile)) {
          const Run left = {part.first, part.count + run.count};
          BF_RETURN_IF_ERROR(
              payloads_.Prefetch(NextTiles(left, sums.runs.subspan(i + 1), layout_.tile_shift())));
        }
        BF_ASSIGN_OR_RETURN(slot, payloads_.SlotOfTile(tile));
        payloads_.Count(slot, 0, 1);
        changes.resize(payloads_.all().size());
        // Room for a tile's worth spares a small histogram's words the steps of doubling.
        std::string& bytes = *changes[slot].mutable_sums()->mutable_words();
        bytes.reserve(std::min(words.size_bytes() + rest.size_bytes(), layout_.tile_bytes()));
      }
      payloads_.Count(slot, filled, 0);
      Append(part, words, *changes[slot].mutable_sums());
    }
  }
  for (slot = 0; slot < changes.size(); ++slot) {
    if (changes[slot].has_sums()) payloads_.Add(slot, std::move(changes[slot]));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
