// The CPU backend's tuning constants. They change speed and scratch memory, and no bin.
#ifndef BINFLEET_KERNELS_CPU_TUNING_H_
#define BINFLEET_KERNELS_CPU_TUNING_H_

#include <cstddef>

namespace binfleet::cpu {

inline constexpr size_t kCacheLineBytes = 64;

// Entries that are indexed before they are scattered. Their buffers stay in cache.
inline constexpr size_t kChunkEntries = 2048;

// Runs need more, or binning a few rows at a time would cost as much as adding their weights.
inline constexpr size_t kRunChunkEntries = 16384;

// The number of slots in a variable axis's EdgeGuide.
inline constexpr size_t kSlotsPerEdge = 8;
inline constexpr size_t kMaxSlots = size_t{16} << 10;

// The pipeline takes entries in groups, and adds a group so many groups after it has binned it.
inline constexpr size_t kGroupEntries = 16;
inline constexpr size_t kLagGroups = 4;

// How far ahead a loop prefetches its input.
inline constexpr size_t kReadAheadBytes = 3072;

// How many entries ahead a scatter prefetches its cell.
inline constexpr size_t kPrefetchDistance = 32;
// Cells up to this size stay in cache, so that prefetching them only costs time.
inline constexpr size_t kCachedBytes = size_t{256} << 10;

// A weight vector of at least this length is added as a run, where its cells are consecutive.
inline constexpr size_t kMinRunWidth = 8;

// Less work than this, in entries or cells, does not pay for waking a thread.
inline constexpr size_t kMinWorkPerThread = size_t{32} << 10;
// A fill's buckets grow with the square of its threads, so a caller gets no more than this.
inline constexpr size_t kMaxAskedThreads = 256;

// Each thread gets its own copy of cells up to this size, given this much work for each cell.
inline constexpr size_t kMaxPrivateBytes = size_t{1} << 20;
inline constexpr size_t kMinWorkPerPrivateCell = 2;

// A fill of one block works on a contiguous copy of it, if that takes up to kMaxPrivateBytes and
// has up to this many words for each row.
inline constexpr size_t kMaxCopiedWordsPerRow = 8;

// Entries that a thread sorts by owner before the owners scatter them.
inline constexpr size_t kRoundEntries = size_t{32} << 10;
// An owner takes stripes of 2^this bytes: few cache lines are shared, and a peak is still spread.
inline constexpr int kStripeShift = 10;

// A page of listed cells is merged within the L2 cache.
inline constexpr size_t kPageCells = size_t{16} << 10;
// Entries that are listed and sorted at once. Each page should get several, and each thread a
// share.
inline constexpr size_t kMinListedBatch = size_t{64} << 10;
inline constexpr size_t kMaxListedBatch = size_t{512} << 10;

// Freed pages go back to the system once they are this share of the cells, and this large.
inline constexpr uint64_t kUsedBytesPerUntrimmed = 16;
inline constexpr uint64_t kMinTrimBytes = uint64_t{32} << 20;

// Less memory than this comes from the heap, where a tiny histogram does not cost a page.
inline constexpr size_t kMinMappedBytes = size_t{64} << 10;
// A store's slabs double up to this size, so that many small reservations make few mappings.
inline constexpr size_t kMaxSlabBytes = size_t{64} << 20;
// A store switches to huge pages at a batch with at least one entry for this many of its bytes.
// Such a batch could touch every small page too, so memory use stays proportional to the input.
inline constexpr size_t kHugePageBytesPerEntry = 4096;

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_TUNING_H_
