#include "kernels/cuda/cuda_backend.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "core/computed_runs.h"
#include "core/reproducible.h"
#include "kernels/computing.h"
#include "kernels/cuda/classes.h"
#include "kernels/cuda/communicator.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/cuda_lists.h"
#include "kernels/cuda/cuda_store.h"
#include "kernels/cuda/project.h"
#include "kernels/cuda/rows.h"
#include "kernels/cuda/scratch.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(std::unique_ptr<Context> context) : context_(std::move(context)) {}

  std::string model() const override { return context_->model(); }
  uint64_t memory_budget() const override { return context_->tiles().budget(); }
  uintptr_t stream() const override { return reinterpret_cast<uintptr_t>(context_->gpu().stream); }

  absl::StatusOr<std::unique_ptr<CellStore>> NewStore(
      std::shared_ptr<const Layout> layout) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    return NewCudaStore(*context_, std::move(layout));
  }

  absl::Status CheckRoom(uint64_t bytes) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    return context_->CheckRoom(bytes);
  }

  std::unique_ptr<ListKernels> NewListKernels(Storage storage) override {
    return cuda::NewListKernels(*context_, storage);
  }

  absl::Mutex* list_mutex() override { return &context_->list_mutex(); }

  absl::Status Bin(const Layout& layout, const Events& events,
                   std::span<uint64_t> offsets) override {
    if (events.rows == 0) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    BF_ASSIGN_OR_RETURN(const DeviceAxes axes, DeviceAxes::Upload(*context_, layout));
    BF_ASSIGN_OR_RETURN(const auto binned, AllocateOffsets(*context_, events.rows));
    const auto bin = [&](const RowsView& chunk, size_t first_row) -> absl::Status {
      BF_RETURN_IF_ERROR(BinChunk(context_->gpu(), chunk, binned.get()));
      return context_->Download(&offsets[first_row], binned.get(), chunk.end * sizeof(uint64_t));
    };
    return ForEachChunk(*context_, axes.View(events.coordinates), events.rows,
                        tuning::kMaxBinnedRows, bin);
  }

  absl::StatusOr<std::unique_ptr<Scratch>> AllocateScratch(CellFormat format,
                                                           uint64_t cells) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    BF_ASSIGN_OR_RETURN(auto scratch, DeviceScratch::Zeros(*context_, format, cells));
    BF_RETURN_IF_ERROR(context_->Synchronize());
    return scratch;
  }

  absl::Status Compute(const Computation& computation, CellRun into) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    ComputationView view = ViewComputation(computation, into);
    std::array<DeviceArray<LookupAxis>, 2> axes;
    std::array<DeviceArray<uint64_t>, 2> bases;
    for (size_t i = 0; i < computation.operands.size(); ++i) {
      const LookupTables tables(*computation.operands[i].lookup, computation.cells);
      BF_ASSIGN_OR_RETURN(axes[i],
                          context_->Upload<LookupAxis>(context_->read_pool(), tables.axes));
      BF_ASSIGN_OR_RETURN(bases[i], context_->Upload(context_->read_pool(), tables.bases));
      view.operands[i] = tables.View(computation.operands[i], axes[i].get(), bases[i].get());
    }
    BF_RETURN_IF_CUDA_ERROR(LaunchCompute(context_->gpu(), view));
    return context_->Synchronize();
  }

  absl::Status AddProjection(const ScaledProjection& scaled, CellRun from, Scratch& into) override {
    const CellFormat format = from.cells.format();
    BF_RETURN_IF_ERROR(CheckTarget(scaled, format.storage, into));
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    const CellMap map = {.storage = format.storage,
                         .cell_words = static_cast<uint32_t>(format.words()),
                         .tile_shift = kComputedTileShift,
                         .flat = from.cells.data(),
                         .flat_first = from.first,
                         .flat_cells = from.cells.cells()};
    BF_RETURN_IF_ERROR(AddScaledCells(
        *context_, map, {TilesOfRun({from.first, map.flat_cells}, kComputedTileShift)}, scaled,
        into.data()));
    return context_->Synchronize();
  }

  absl::Status AddMultiple(Scratch& into, Scratch& from, Factors factors) override {
    BF_RETURN_IF_ERROR(CheckOperands(into, from));
    if (into.cells() == 0) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    BF_RETURN_IF_CUDA_ERROR(
        LaunchAddMultiple(context_->gpu(), CellsOf(into), CellsOf(from), factors));
    return context_->Synchronize();
  }

  absl::StatusOr<Compensated> SumNll(Scratch& observed, Scratch& expected,
                                     std::span<const CountedBins> axes, uint64_t first) override {
    BF_RETURN_IF_ERROR(CheckOperands(observed, expected));
    if (observed.cells() == 0) return Compensated();
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    BF_ASSIGN_OR_RETURN(const auto uploaded, context_->Upload(context_->read_pool(), axes));
    BF_ASSIGN_OR_RETURN(const auto total, context_->read_pool().AllocateZeros<LongSum>(1));
    const NllView view = {CellsOf(observed), CellsOf(expected), uploaded.get(), axes.size(), first};
    BF_RETURN_IF_CUDA_ERROR(LaunchNll(context_->gpu(), view, total.get()));
    LongSum sum;
    BF_RETURN_IF_ERROR(context_->Download(&sum, total.get(), sizeof(sum)));
    return sum.Folded();
  }

  absl::Status Fetch(const Column& column, void* host) override {
    if (column.bytes() == 0) return absl::OkStatus();
    if (!column.on_device) {
      std::memcpy(host, column.data, column.bytes());
      return absl::OkStatus();
    }
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    return context_->Download(host, column.data, column.bytes());
  }

  absl::StatusOr<std::optional<uint64_t>> Weigh(const Layout& layout,
                                                const Column& weight) override {
    if (weight.size == 0) return 0;
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    BF_ASSIGN_OR_RETURN(const auto out, context_->fill_pool().AllocateZeros<Weighed>(1));
    if (IsFixed(layout.storage())) {
      BF_RETURN_IF_CUDA_ERROR(LaunchWeighFixed(context_->gpu(), weight, layout.spec().max_weight,
                                               WeightScale(layout.spec()), out.get()));
    } else {
      BF_RETURN_IF_CUDA_ERROR(LaunchWeighWhole(context_->gpu(), weight, out.get()));
    }
    Weighed found;
    BF_RETURN_IF_ERROR(context_->Download(&found, out.get(), sizeof(found)));
    if (found.refused) return std::nullopt;
    return found.magnitude;
  }

  absl::StatusOr<std::optional<RowClasses>> Classify(
      std::span<const ClassColumn> columns) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    return ClassifyRows(*context_, columns);
  }

  absl::Status Synchronize() override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    return context_->Synchronize();
  }

  absl::StatusOr<std::string> NewCommunicatorId() override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    return NewNcclId();
  }

  absl::StatusOr<std::unique_ptr<Communicator>> JoinCommunicator(const std::string& id, int rank,
                                                                 int ranks,
                                                                 const CancelCheck& wait) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_->Enter());
    return JoinNccl(*context_, id, rank, ranks, wait);
  }

 private:
  std::unique_ptr<Context> context_;
};

// 0 where there is no driver.
int DriverVersion() {
  int version = 0;
  return BF_CUDA_STATUS(cudaDriverGetVersion(&version)).ok() ? version : 0;
}

std::string DescribeGpu(int ordinal) {
  cudaDeviceProp gpu;
  std::string driver = "a driver for CUDA " + FormatVersion(DriverVersion());
  if (!BF_CUDA_STATUS(cudaGetDeviceProperties(&gpu, ordinal)).ok()) return driver;
  return absl::StrCat(gpu.name, ", compute capability ", gpu.major, ".", gpu.minor, ", ", driver);
}

}  // namespace

absl::StatusOr<int> CountDevices() {
  if (DriverVersion() == 0) return absl::NotFoundError("this host has no NVIDIA driver");
  int count = 0;
  const absl::Status counted = BF_CUDA_STATUS(cudaGetDeviceCount(&count));
  if (counted.ok() && count > 0) return count;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return absl::FailedPreconditionError(absl::StrCat(
      "the driver, for CUDA ", FormatVersion(DriverVersion()), ", offers no GPU",
      visible == nullptr ? "" : absl::StrCat(" with CUDA_VISIBLE_DEVICES='", visible, "'"),
      counted.ok() ? "" : ": ", counted.message()));
}

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(int ordinal, const BackendOptions& options) {
  const absl::StatusOr<int> count = CountDevices();
  if (!count.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "cuda:", ordinal, " needs an NVIDIA GPU and its driver (", count.status().message(), ")"));
  }
  if (ordinal >= *count) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no cuda:", ordinal, "; the last GPU is cuda:", *count - 1));
  }
  auto context = Context::Open(ordinal, options);
  if (context.ok()) return std::make_unique<CudaBackend>(*std::move(context));
  return Annotate(context.status(), "cannot use cuda:", ordinal, " (", DescribeGpu(ordinal), ")");
}

void ReleaseDevice(int ordinal) {
  // Without a context there is nothing to release.
  if (BF_CUDA_STATUS(cudaSetDevice(ordinal)).ok()) BF_CUDA_STATUS(cudaDeviceReset()).IgnoreError();
}

}  // namespace binfleet::cuda
