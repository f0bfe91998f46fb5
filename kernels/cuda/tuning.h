// The constants that choose and shape the kernels. The figures are from an H100.
#ifndef BINFLEET_KERNELS_CUDA_TUNING_H_
#define BINFLEET_KERNELS_CUDA_TUNING_H_

#include <cstddef>
#include <cstdint>

namespace binfleet::cuda::tuning {

// Threads in a block. Private copies take a whole multiprocessor's shared memory.
inline constexpr int kThreads = 256;
inline constexpr int kPrivateThreads = 1024;

// Entries that a thread loads before it uses any: enough to hide the latency of memory, and few
// enough to stay in registers.
inline constexpr int kCountItems = 8;
inline constexpr int kSumItems = 4;
inline constexpr int kMeanItems = 2;
// The same in vectors of 16 bytes: of slots, and of values, which are loaded a turn ahead.
inline constexpr int kSlotVectors = 4;
inline constexpr int kValueVectors = 2;
// A count along one axis has this many blocks for each multiprocessor, so that none idles long.
inline constexpr int kAxisBlocks = 2;

// The values that a thread looks up in a StepGuide at once. More would not stay in registers.
inline constexpr int kGuidedItems = 4;
// A StepGuide tries these slots for each step in turn, since a small table stays in the L1 cache.
inline constexpr uint32_t kGuideSlotsPerStep[] = {3, 12};
inline constexpr uint32_t kMaxGuideSlots = 1 << 20;
// Its last slots are up to 2^this times as wide as its first.
inline constexpr int kMaxGuideOctaves = 64;

// More classes of rows than this are left to the host, which has the limit and words the error.
inline constexpr uint32_t kMaxClasses = 1 << 20;
// A block's table of the classes that it has met takes 40 KiB, which every GPU has.
inline constexpr int kClassCacheBits = 11;
inline constexpr uint32_t kClassCacheProbes = 4;

// Rows of several weights are summed by bin if they are this wide, have this many weights in all,
// and share a bin this often.
inline constexpr uint32_t kMinSummedWidth = 8;
inline constexpr uint64_t kMinSummedWeights = 1 << 22;
inline constexpr uint64_t kMinRowsPerSummedBin = 2;
// A block of teams has up to this many threads, and needs half of them to keep memory busy.
inline constexpr uint32_t kTeamThreads = 512;
// The weights that each of those threads has on their way: a multiple of four of either type.
inline constexpr int kTeamLoadBytes = 96;
// The sorted rows that a thread sums. It adds to global memory at least once for them.
inline constexpr uint32_t kSortedStretchRows = 128;

// A projection's warp takes this many cells in a row, which tend to have few targets.
inline constexpr uint64_t kStretchCells = 2048;
// Blocks for each multiprocessor, in a kernel that takes one cell at a time.
inline constexpr int kResidentBlocks = 8;

// Private copies pay once they save this many global atomics for each cell.
inline constexpr uint64_t kMinEntriesPerPrivateCell = 32;
// With a copy for each lane, no two threads of a warp contend. Two for each lane also halve the
// number of warps that share a copy.
inline constexpr size_t kMaxCopies = 64;
// With no more copies than this, lanes meet in banks at random, so both words of a Weight cell are
// swapped at once where the GPU can.
inline constexpr uint32_t kMaxPairedCopies = 8;
// More copies than fit in this would take the L1 cache that loads in flight need.
inline constexpr size_t kMaxCopiesBytes = 128 << 10;

// Each slab of fixed cells costs a pass over the entries. A sort costs about as much as this
// many.
inline constexpr uint64_t kMaxSlabs = 4;
// Sorting entries into slabs pays for a batch this large, with this many entries for a cell.
inline constexpr uint64_t kMinSortedEntries = 1 << 23;
inline constexpr uint64_t kMinEntriesPerSortedCell = 8;

// Buckets pay when the batch keeps every multiprocessor busy, and has this many entries for a cell.
inline constexpr uint64_t kMinBucketEntries = 1 << 23;
inline constexpr uint64_t kMinEntriesPerBucketCell = 8;
// Weights do not go through buckets: their slots would load the L2 cache as much as atomics do.
// With fewer buckets lanes queue for slots, and with more a round's writes are too short.
inline constexpr int kMinBucketBits = 5;
inline constexpr int kMaxBucketBits = 7;
// A block distributes this many entries at a time, over as many slots. A power of two.
inline constexpr uint32_t kRoundEntries = 1 << 14;

// A partition pays when the cells are this many times the L2 cache, and the batch is large.
inline constexpr uint64_t kMinPartitionCaches = 2;
inline constexpr uint64_t kMinPartitionEntries = 1 << 20;
// One pass of the sort makes 2^8 ranges. If those would pass this share of the cache, there are
// two. For 48 GB of cells, one pass and three passes are both over a tenth slower than two.
inline constexpr int kPartitionPassBits = 8;
inline constexpr double kMaxRangeCacheShare = 0.64;
// After two passes, each multiprocessor adds the entries with only this many small blocks, so
// that they reach memory nearly in order. Full occupancy is about a tenth slower.
inline constexpr int kOrderedBlocks = 4;
inline constexpr int kOrderedThreads = 32;
// The working memory of a partition or of buckets is this share of the budget, within these bounds.
inline constexpr uint64_t kBudgetPerPartitionByte = 8;
inline constexpr uint64_t kMinPartitionBytes = 64 << 20;
inline constexpr uint64_t kMaxPartitionBytes = uint64_t{8} << 30;
// A page of listed cells is this share of the budget, within these bounds. Merging one takes some
// forty launches, so small pages are slow.
inline constexpr uint64_t kBudgetPerPageByte = 512;
inline constexpr uint64_t kMinPageBytes = 2 << 20;
inline constexpr uint64_t kMaxPageBytes = 128 << 20;
// The freed memory that is kept for the next pages, unless the budget has been claimed.
inline constexpr uint64_t kKeptPageBytes = 4 * kMaxPageBytes;
// The working memory for a batch of entries that are listed, and for the pages that it is merged
// into, is at most this many times the larger of the two, with room for gaps.
inline constexpr uint64_t kListWorkFactor = 12;

// What the pool of working memory keeps between calls, besides a partition's.
inline constexpr uint64_t kKeptWorkingBytes = 256 << 20;

// Working memory that a worker reserves besides its tiles and upload buffers. Fills and reads take
// more if the GPU has it. Without working memory, a fill is only slower, and a read fails.
inline constexpr size_t kFillBytes = 64 << 20;
// Enough for one read of any kind: a likelihood of sums holds four windows of five words a cell.
inline constexpr size_t kReadBytes = 352 << 20;
// Checkpoints copy tiles through a buffer of this size.
inline constexpr size_t kCopyBytes = 8 << 20;
// A word for each of a million histograms, in which kernels report a tile that was not reserved.
inline constexpr size_t kFlagBytes = 4 << 20;
// A default budget leaves this much free, for the driver's rounding and page tables.
inline constexpr size_t kSpareBytes = 64 << 20;

// Host input travels through this many pairs of pinned and device buffers.
inline constexpr size_t kUploadSlots = 4;
inline constexpr size_t kUploadBytes = 16 << 20;
// The driver takes a table this small along with the commands, which spares it those buffers.
inline constexpr size_t kMaxInlineCopyBytes = 16 << 10;
// Smaller arrays are copied to a pinned buffer without asking whether they are pinned already.
inline constexpr size_t kMinDirectCopyBytes = 1 << 20;
// One core copies at a fraction of the bus's speed, so a few share an array, in parts this large.
inline constexpr size_t kCopyThreads = 4;
inline constexpr size_t kMinCopyPartBytes = 1 << 20;
// Rows whose offsets are held in working memory at once.
inline constexpr size_t kMaxBinnedRows = 1 << 22;

}  // namespace binfleet::cuda::tuning

#endif  // BINFLEET_KERNELS_CUDA_TUNING_H_
