// The kernels, as host code calls them. Each is queued on the GPU's stream, and needs work to do.
#ifndef BINFLEET_KERNELS_CUDA_LAUNCH_H_
#define BINFLEET_KERNELS_CUDA_LAUNCH_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "core/reduction.h"
#include "kernels/cuda/views.h"

namespace binfleet {
struct ComputationView;
struct Move;
}  // namespace binfleet

namespace binfleet::cuda {

struct Gpu {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  size_t shared_bytes = 0;  // The most that one block can have.
  size_t cache_bytes = 0;   // L2
};

// Adds the numbers below `count` to `sum`.
cudaError_t LaunchSelfTest(const Gpu& gpu, uint32_t count, double* sum);

// Each of these adds to `map`, through `copies` if there are any.
cudaError_t LaunchFill(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                       const PrivateCopies& copies);
cudaError_t LaunchCount(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                        const PrivateCopies& copies);
cudaError_t LaunchAdd(const Gpu& gpu, const SumsView& sums, const CellMap& map);

// For entries that are sorted, and too far apart to meet in the cache. It keeps them nearly in
// order, so that memory opens each of its pages few times.
cudaError_t LaunchFillInOrder(const Gpu& gpu, const RowsView& rows, const CellMap& map);

cudaError_t LaunchFillInSlabs(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                              const Slabs& slabs);

// Write the keys of a SpreadView, for rows of one entry with `bins` cells in each group. To be
// sorted, a key is the upper half of a word, and its row the lower. Teams have few keys.
cudaError_t LaunchKeyRows(const Gpu& gpu, const RowsView& rows, uint32_t bins, uint32_t no_key,
                          uint64_t* out);
cudaError_t LaunchKeyRows(const Gpu& gpu, const RowsView& rows, uint32_t bins, uint32_t no_key,
                          uint8_t* out);
cudaError_t LaunchAddInTeams(const Gpu& gpu, const SpreadView& view, const uint8_t* keys,
                             const CellMap& map, uint32_t teams);
cudaError_t LaunchAddSorted(const Gpu& gpu, const SpreadView& view, const uint64_t* sorted,
                            const CellMap& map);

cudaError_t LaunchClassify(const Gpu& gpu, const ClassView& view);
// Writes the column's values in these rows, in its WidestType.
cudaError_t LaunchTakeExamples(const Gpu& gpu, const Column& column, const uint32_t* rows,
                               uint32_t count, Word* out);

// These add each weight's magnitude, in fixed or in Int64 cells, to `out`, which starts as zeros.
cudaError_t LaunchWeighFixed(const Gpu& gpu, const Column& weight, double max_weight, double scale,
                             Weighed* out);
cudaError_t LaunchWeighWhole(const Gpu& gpu, const Column& weight, Weighed* out);

// Adds entries of weight 1 to `map`. The buckets need a slot for each entry, in whole rounds.
cudaError_t LaunchCountInBuckets(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                                 const Buckets& buckets);

cudaError_t LaunchSet(const Gpu& gpu, const SumsView& sums, const CellMap& map);

// As CellStore::SetRounded. `magnitude` starts as zeros.
cudaError_t LaunchSetRounded(const Gpu& gpu, ReducedCells from, uint64_t first,
                             const Restriding& order, const CellMap& map, Weighed* magnitude);

// Adds to the window's Totals.
cudaError_t LaunchProject(const Gpu& gpu, const ProjectionView& view, const PrivateCopies& copies,
                          Word* totals);

// Each of these writes Reduced cells to `out`, which starts as zeros.
cudaError_t LaunchWriteTotals(const Gpu& gpu, const Word* totals, ReducedCells out);
cudaError_t LaunchMove(const Gpu& gpu, const CellMap& map, const Move* moves, size_t count,
                       Word* out);

// Adds to the window's Reduced cells.
cudaError_t LaunchAddProjection(const Gpu& gpu, const ProjectionView& view, Reduction reduction,
                                const PrivateCopies& copies, Word* into);

cudaError_t LaunchCompute(const Gpu& gpu, const ComputationView& view);

cudaError_t LaunchAddMultiple(const Gpu& gpu, ReducedCells into, ReducedCells from,
                              Factors factors);

// Adds to `total`.
cudaError_t LaunchNll(const Gpu& gpu, const NllView& view, LongSum* total);

// The steps of a compensated all-reduce. The ranks take the largest of their exponents after the
// first, and the sum of their parts after the second.
cudaError_t LaunchFindExponents(const Gpu& gpu, const SplitView& view);
cudaError_t LaunchSplit(const Gpu& gpu, const SplitView& view, int ranks);
cudaError_t LaunchJoin(const Gpu& gpu, const SplitView& view);

// The steps before and after an all-reduce of fixed cells, which sums two halves for each word.
cudaError_t LaunchSplitCells(const Gpu& gpu, ReducedCells cells, uint64_t* halves);
cudaError_t LaunchJoinCells(const Gpu& gpu, const uint64_t* halves, ReducedCells cells);

// Writes the cell of each row, or kDropped. The rows are those of OneEntryPerRow.
cudaError_t LaunchBin(const Gpu& gpu, const RowsView& rows, uint64_t* cells);

// What a partition sorts. An entry's key is the place of its cell in memory, counted from
// `origin` in units of 2^unit_bits words. Without an origin it is the cell's number, counted from
// `first`. It is `none` if the entry has no cell.
struct PartitionKeys {
  const Word* origin = nullptr;
  int unit_bits = 0;
  uint64_t first = 0;
  uint64_t none = 0;
  size_t key_bytes = 4;  // Or 8.
  void* keys = nullptr;
  double* weights = nullptr;  // If not null, it gets the weights.
};

cudaError_t LaunchMakeKeys(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                           const PartitionKeys& out);

// As CellStore::FillOrList. `rest` has room for every entry.
cudaError_t LaunchFillOrList(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                             const Unplaced& rest);
cudaError_t LaunchAddOrList(const Gpu& gpu, const ListView& list, const CellMap& map,
                            const Unplaced& rest);

cudaError_t LaunchCopyWords(const Gpu& gpu, const WordCopy* copies, size_t count, uint64_t longest);
cudaError_t LaunchIota(const Gpu& gpu, uint64_t* out, uint64_t count);

// Cell i of `to` becomes cell places[i] of `from`. The numbers are left alone.
cudaError_t LaunchPermute(const Gpu& gpu, const ListView& from, const uint64_t* places,
                          const ListView& to);

// Replaces each number by how many of the list's are lower.
cudaError_t LaunchSearch(const Gpu& gpu, const ListView& sorted, uint64_t* numbers, uint64_t count);

// For every `min_cells`-th cell, writes its tile if that has so many, and otherwise kDropped.
cudaError_t LaunchFindTiles(const Gpu& gpu, const ListView& merged, int tile_shift,
                            uint64_t min_cells, uint64_t* tiles);

// The two steps of a merge. With a null `work`, the first only sets `work_bytes`.
cudaError_t LaunchRankEntries(const Gpu& gpu, const MergeView& view, void* work,
                              size_t& work_bytes);
cudaError_t LaunchMerge(const Gpu& gpu, const MergeView& view);

// Puts the slots into the map's table, which must lack them and have room.
cudaError_t LaunchInsert(const Gpu& gpu, const TileSlot* slots, size_t count, const CellMap& map);

// Copies the tiles that the map has, and leaves the places of the others as they are.
cudaError_t LaunchGather(const Gpu& gpu, const CellMap& map, const uint64_t* tiles, size_t count,
                         Word* out);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_LAUNCH_H_
