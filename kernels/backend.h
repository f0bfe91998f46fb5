// What a device does for binfleet: bin, scatter and reduce. cpu/ and cuda/ implement it.
#ifndef BINFLEET_KERNELS_BACKEND_H_
#define BINFLEET_KERNELS_BACKEND_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/batch.h"
#include "core/cancel_check.h"
#include "core/cell_function.h"
#include "core/compensated.h"
#include "core/layout.h"
#include "core/likelihood.h"
#include "core/projection.h"
#include "core/resolve.h"
#include "core/status.h"
#include "kernels/cell_list.h"
#include "kernels/restriding.h"

namespace binfleet {

// What the choice and the shape of kernels follow.
struct GpuLimits {
  int multiprocessors = 0;
  size_t shared_bytes = 0;  // For one block.
  size_t cache_bytes = 0;   // L2
};

struct BackendOptions {
  // For cells. 0 means `memory_share` of the memory that is free on a GPU, or of a host's memory.
  uint64_t memory_bytes = 0;
  double memory_share = 0.8;
  // Allocates the budget and the working memory on a GPU at the start. Together with
  // LoadKernelsEagerly, this means that a GPU with no free memory can fail only reads, and fills
  // from GPU arrays.
  bool claim_memory = false;
  // For the CPU backend, the caller's included. 0 means one for each core that it may run on.
  int threads = 0;
  // For tests, which make one GPU work as others would.
  std::optional<GpuLimits> gpu_limits = std::nullopt;
};

// Cells in device memory, apart from any histogram. They are complete when the scratch is returned.
class Scratch {
 public:
  virtual ~Scratch() = default;

  virtual Word* data() = 0;
  virtual size_t words() const = 0;
  virtual CellFormat format() const = 0;
  size_t cells() const { return words() / format().words(); }

  // Copies words [first, first + out.size()) to the host.
  virtual absl::Status Read(size_t first, std::span<Word> out) = 0;
  // Copies all its words from the host.
  virtual absl::Status Write(std::span<const Word> words) = 0;
};

// Scratch that holds the cells of a larger whole from `first` on.
struct CellRun {
  Scratch& cells;
  uint64_t first = 0;
};

// A window of a projection that may have factors, or reduce otherwise than by a sum. Its source has
// no means. Its result is in Double cells, or in Weight cells for a sum of cells with squares.
struct ScaledProjection {
  const Projection& projection;
  Run window;
  Factors factors;
  Reduction reduction = Reduction::kSum;
};

// A run of ComputedCells, with as much of their operands as it needs.
struct Computation {
  struct Operand {
    Scratch* cells;  // Reduced.
    uint64_t first;
    const Projection* lookup;
    VarianceSource variance;
  };

  CellFunction function;
  Run cells;
  std::span<const Operand> operands;
};

// Checks the operands of Backend::AddMultiple and Backend::SumNll.
inline absl::Status CheckOperands(const Scratch& a, const Scratch& b) {
  const auto reduced = [](CellFormat format) {
    return format.compensated == CellFormat::Reduced(format.storage).compensated;
  };
  if (reduced(a.format()) && reduced(b.format()) && a.cells() == b.cells()) return absl::OkStatus();
  return absl::InternalError("two operands do not hold as many reduced cells");
}

// Checks the scratch that AddProjection adds cells of `source` to.
inline absl::Status CheckTarget(const ScaledProjection& scaled, Storage source,
                                const Scratch& into) {
  const bool has_variances = scaled.reduction == Reduction::kSum && HasSquares(source);
  const CellFormat format = into.format();
  if (!IsMean(source) && format.compensated && HasSquares(format.storage) == has_variances &&
      into.cells() == scaled.window.count) {
    return absl::OkStatus();
  }
  return absl::InternalError("a projection does not fit the cells that it is added to");
}

// What a projection reads: ascending tiles, of which it skips those that are not reserved, and
// lists that have each cell once.
struct SourceCells {
  std::span<const uint64_t> tiles;
  std::span<const CellList> lists = {};
};

// The dense tiles of one histogram on one device. One thread at a time may use it.
//
// Fill, Scatter and Add may return before the device has finished, but have then done with their
// host memory. Every cell that they touch must be in a reserved tile. One that is not writes
// nothing, and makes that call or the store's next read fail with INTERNAL.
class CellStore {
 public:
  virtual ~CellStore() = default;

  // Allocates and zeroes those of the ascending `tiles` that are not reserved yet: all of them or,
  // with RESOURCE_EXHAUSTED, none. Filling is fastest after a single call that reserves 0..n-1.
  virtual absl::Status Reserve(std::span<const uint64_t> tiles) = 0;

  virtual absl::Status Fill(const Events& events) = 0;
  virtual absl::Status Scatter(const Entries& entries) = 0;
  virtual absl::Status Add(const Sums& sums) = 0;

  // These add what lies in reserved tiles, and return each other entry as a cell of its own. They
  // take at least one entry, and at most a few times ListKernels::batch_cells(). The list of the
  // last is working memory.
  virtual absl::StatusOr<OwnedList> FillOrList(const Events& events) = 0;
  virtual absl::StatusOr<OwnedList> ScatterOrList(const Entries& entries) = 0;
  virtual absl::StatusOr<OwnedList> AddOrList(CellList list) = 0;

  // Like Add, but overwrites the cells. The runs do not overlap.
  virtual absl::Status Set(const Sums& sums) = 0;

  // Overwrites cells with Reduced ones of the same storage, each at the place that `order`
  // transposes it to. Returns their MagnitudeOfCells, and may leave the scratch changed.
  virtual absl::StatusOr<uint64_t> SetRounded(CellRun from, const Restriding& order) = 0;

  // Copies tiles, one after another, as Plain cells. Those that were never reserved are zeros.
  virtual absl::StatusOr<std::unique_ptr<Scratch>> Gather(std::span<const uint64_t> tiles) = 0;

  // As Gather, but copies to the host, and does not use the memory pool of reads.
  virtual absl::Status CopyTiles(std::span<const uint64_t> tiles, std::span<Word> out) = 0;

  // The cells `window` of the projection's result, as Reduced cells.
  virtual absl::StatusOr<std::unique_ptr<Scratch>> Project(const Projection& projection, Run window,
                                                           SourceCells source) = 0;

  // Adds to `into`, which has the window's Reduced cells.
  virtual absl::Status AddProjection(const ScaledProjection& projection, SourceCells source,
                                     Scratch& into) = 0;
};

// One rank among devices that sum their scratch together. One thread at a time may use it, while
// others go on filling. After an error it has been aborted, and all ranks must join a new one.
class Communicator {
 public:
  virtual ~Communicator() = default;

  // Replaces every rank's scratch by the sum, which stays compensated if the cells are, even where
  // the ranks cancel, and exact if they are fixed. Not for means, whose words do not simply add.
  virtual absl::Status AllReduce(Scratch& scratch, const CancelCheck& wait) = 0;
};

// One device. Thread-safe: different stores may be used concurrently. The backend must outlive its
// stores, scratches and communicators.
class Backend {
 public:
  virtual ~Backend() = default;

  // The name of the processor, for people.
  virtual std::string model() const = 0;

  // How many bytes of tiles and pages its stores can hold together.
  virtual uint64_t memory_budget() const = 0;

  // Fails with RESOURCE_EXHAUSTED unless they could now grow by this much.
  virtual absl::Status CheckRoom(uint64_t bytes) = 0;

  virtual absl::StatusOr<std::unique_ptr<CellStore>> NewStore(
      std::shared_ptr<const Layout> layout) = 0;

  virtual std::unique_ptr<ListKernels> NewListKernels(Storage storage) = 0;

  // Whoever has working lists holds this, unless it is null, so that they fit their reservation.
  virtual absl::Mutex* list_mutex() { return nullptr; }

  // Writes each row's offset within its block, or kDropped, to `offsets` on the host. Of the events
  // it reads only `rows` and `coordinates`.
  virtual absl::Status Bin(const Layout& layout, const Events& events,
                           std::span<uint64_t> offsets) = 0;

  // Its cells are all zero.
  virtual absl::StatusOr<std::unique_ptr<Scratch>> AllocateScratch(CellFormat format,
                                                                   uint64_t cells) = 0;
  absl::StatusOr<std::unique_ptr<Scratch>> NewScratch(Storage storage, uint64_t cells) {
    return AllocateScratch(CellFormat::Reduced(storage), cells);
  }

  // Writes the cells to their places in `into`, as Plain Double or Weight cells.
  virtual absl::Status Compute(const Computation& computation, CellRun into) = 0;

  // As CellStore::AddProjection, from Plain cells that are whole tiles of kComputedTileShift.
  virtual absl::Status AddProjection(const ScaledProjection& projection, CellRun from,
                                     Scratch& into) = 0;

  // AddMultiple, cell by cell. Both hold as many Reduced cells. It is complete when this returns.
  virtual absl::Status AddMultiple(Scratch& into, Scratch& from, Factors factors) = 0;

  // The sum of CellNll. Both hold as many Reduced cells: those of a result from `first` on.
  virtual absl::StatusOr<Compensated> SumNll(Scratch& observed, Scratch& expected,
                                             std::span<const CountedBins> axes, uint64_t first) = 0;

  // Copies an array, wherever it is, to host memory of its size.
  virtual absl::Status Fetch(const Column& column, void* host) = 0;

  // MagnitudeOfWeights for an array on this device. On nullopt, the caller fetches the array and
  // checks it on the host. A bad weight also gives nullopt, so that the host words the error.
  virtual absl::StatusOr<std::optional<uint64_t>> Weigh(const Layout& /*layout*/,
                                                        const Column& /*weight*/) {
    return std::nullopt;
  }

  // For arrays of one length above zero on this device. On nullopt, the caller fetches them.
  virtual absl::StatusOr<std::optional<RowClasses>> Classify(
      std::span<const ClassColumn> /*columns*/) {
    return std::nullopt;
  }

  // Checks a fill whose columns may be on this device. The groups of its rows are on the host,
  // unless the fill is for a store of this device.
  absl::StatusOr<ResolvedFill> Resolve(const Layout& layout, const Fill& fill,
                                       bool stays_on_device = false) {
    DeviceColumns device = {
        .fetch = [this](const Column& column, void* host) { return Fetch(column, host); },
        .weigh = [&](const Column& weight) { return Weigh(layout, weight); }};
    if (stays_on_device) device.classify = [this](auto columns) { return Classify(columns); };
    return ResolvedFill::Create(layout, fill, device);
  }

  // Waits until all work has finished, and reports what went wrong in it.
  virtual absl::Status Synchronize() { return absl::OkStatus(); }

  // The cudaStream_t on which device columns are read, or 0 for a CPU.
  virtual uintptr_t stream() const { return 0; }

  // One rank makes the id, and all ranks then join at the same time.
  virtual absl::StatusOr<std::string> NewCommunicatorId() { return NoCommunicator(); }
  virtual absl::StatusOr<std::unique_ptr<Communicator>> JoinCommunicator(
      const std::string& /*id*/, int /*rank*/, int /*ranks*/, const CancelCheck& /*wait*/) {
    return NoCommunicator();
  }

 private:
  static absl::Status NoCommunicator() { return absl::UnimplementedError("NCCL needs a GPU"); }
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_BACKEND_H_
