#include "kernels/cuda/context.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/bytes.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

constexpr uint64_t kWorkingBytes = tuning::kUploadSlots * tuning::kUploadBytes +
                                   tuning::kFillBytes + tuning::kReadBytes + tuning::kCopyBytes +
                                   tuning::kFlagBytes;

uint64_t PageBytes(uint64_t budget) {
  return std::clamp(budget / tuning::kBudgetPerPageByte, tuning::kMinPageBytes,
                    tuning::kMaxPageBytes);
}

absl::Status CopyToHost(void* host, const void* device, size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return absl::OkStatus();
  BF_RETURN_IF_CUDA_ERROR(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDefault, stream));
  return BF_CUDA_STATUS(cudaStreamSynchronize(stream));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Context>> Context::Open(int ordinal, const BackendOptions& options) {
  BF_ASSIGN_OR_RETURN(const DeviceScope scope, DeviceScope::Enter(ordinal));
  std::unique_ptr<Context> context(new Context(ordinal));
  BF_RETURN_IF_ERROR(context->Describe(options.gpu_limits));
  // A blocking stream, so that kernels wait for what CuPy and PyTorch queue on the default one.
  BF_ASSIGN_OR_RETURN(context->kernel_stream_, NewStream(cudaStreamDefault));
  context->gpu_.stream = context->kernel_stream_.get();
  BF_ASSIGN_OR_RETURN(context->download_stream_, NewStream(cudaStreamNonBlocking));
  BF_RETURN_IF_ERROR(context->SelfTest());
  BF_RETURN_IF_ERROR(context->Synchronize());  // Returns the test's memory to the driver.
  BF_ASSIGN_OR_RETURN(const uint64_t budget, context->ChooseBudget(options));
  BF_RETURN_IF_ERROR(context->MakePools(budget));
  if (options.claim_memory) BF_RETURN_IF_ERROR(context->ClaimMemory());
  return context;
}

absl::Status Context::Describe(const std::optional<GpuLimits>& limits) {
  cudaDeviceProp properties;
  BF_RETURN_IF_CUDA_ERROR(cudaGetDeviceProperties(&properties, ordinal_));
  model_ = properties.name;
  gpu_.multiprocessors = properties.multiProcessorCount;
  gpu_.shared_bytes = properties.sharedMemPerBlockOptin;
  gpu_.cache_bytes = properties.l2CacheSize;
  if (limits) {
    gpu_.multiprocessors = limits->multiprocessors;
    gpu_.shared_bytes = std::min(gpu_.shared_bytes, limits->shared_bytes);
    gpu_.cache_bytes = limits->cache_bytes;
  }
  return absl::OkStatus();
}

// All kernels are built for the same GPUs, so one shows whether the driver can load them.
absl::Status Context::SelfTest() const {
  constexpr uint32_t kCount = 1000;
  constexpr double kExpected = kCount * (kCount - 1.0) / 2;
  BF_ASSIGN_OR_RETURN(const Pool pool, Pool::Create(ordinal_, gpu_.stream, 0));
  BF_ASSIGN_OR_RETURN(const auto sum, pool.AllocateZeros<double>(1));
  BF_RETURN_IF_CUDA_ERROR(LaunchSelfTest(gpu_, kCount, sum.get()));
  double found = 0;
  BF_RETURN_IF_ERROR(Download(&found, sum.get(), sizeof(found)));
  if (found == kExpected) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("a test kernel gave ", found, " and not ", kExpected));
}

absl::StatusOr<uint64_t> Context::ChooseBudget(const BackendOptions& options) const {
  size_t free = 0;
  size_t total = 0;
  BF_RETURN_IF_CUDA_ERROR(cudaMemGetInfo(&free, &total));
  const auto share = static_cast<uint64_t>(static_cast<double>(free) * options.memory_share);
  if (!options.claim_memory) return options.memory_bytes != 0 ? options.memory_bytes : share;
  const uint64_t others =
      kWorkingBytes + tuning::kListWorkFactor * PageBytes(free) + tuning::kSpareBytes;
  const uint64_t largest = TileMemory::LargestBudget(free - std::min<uint64_t>(free, others));
  if (largest == 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot claim ", FormatBytes(others), " of working memory, since ",
                     FormatBytes(free), " is free; end other programs on the GPU"));
  }
  if (options.memory_bytes > largest) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "cannot claim ", FormatBytes(options.memory_bytes), " for cells: ", FormatBytes(free),
        " is free, which leaves ", FormatBytes(largest), " beside working memory; lower --memory"));
  }
  return options.memory_bytes != 0 ? options.memory_bytes : std::min(share, largest);
}

absl::Status Context::MakePools(uint64_t budget) {
  BF_ASSIGN_OR_RETURN(Pool tile_pool, Pool::Create(ordinal_, gpu_.stream, 0));
  tiles_.emplace(ordinal_, gpu_.stream, std::move(tile_pool), budget);
  BF_ASSIGN_OR_RETURN(working_pool_, Pool::Create(ordinal_, gpu_.stream,
                                                  partition_bytes() + tuning::kKeptWorkingBytes));
  fill_pool_ = read_pool_ = flag_pool_ = copy_pool_ = list_pool_ = working_pool_;
  BF_ASSIGN_OR_RETURN(Stream copy_stream, NewStream(cudaStreamNonBlocking));
  uploader_.emplace(working_pool_, gpu_.stream, std::move(copy_stream));
  return absl::OkStatus();
}

absl::Status Context::ClaimMemory() {
  BF_RETURN_IF_ERROR(tiles_->Claim());
  BF_RETURN_IF_ERROR(uploader_->AllocateBuffers());
  BF_ASSIGN_OR_RETURN(fill_pool_, working_pool_.WithReservation(tuning::kFillBytes));
  BF_ASSIGN_OR_RETURN(read_pool_, working_pool_.WithReservation(tuning::kReadBytes));
  BF_ASSIGN_OR_RETURN(copy_pool_, working_pool_.WithReservation(tuning::kCopyBytes));
  BF_ASSIGN_OR_RETURN(list_pool_,
                      working_pool_.WithReservation(tuning::kListWorkFactor * page_bytes()));
  BF_ASSIGN_OR_RETURN(flag_pool_,
                      working_pool_.WithReservation(tuning::kFlagBytes, sizeof(uint32_t)));
  return Synchronize();
}

Context::~Context() {
  if (auto scope = DeviceScope::Enter(ordinal_); scope.ok()) closing_.emplace(*std::move(scope));
  uploader_.reset();
  // The pools return their memory to the driver only once the frees have run.
  if (kernel_stream_ != nullptr) Synchronize().IgnoreError();
}

absl::StatusOr<DeviceScope> Context::Enter() {
  BF_ASSIGN_OR_RETURN(DeviceScope scope, DeviceScope::Enter(ordinal_));
  BF_RETURN_IF_ERROR(ReleaseOwners());
  return scope;
}

uint64_t Context::partition_bytes() const {
  return std::clamp(tiles_->budget() / tuning::kBudgetPerPartitionByte, tuning::kMinPartitionBytes,
                    tuning::kMaxPartitionBytes);
}

uint64_t Context::page_bytes() const { return PageBytes(tiles_->budget()); }

// A larger batch rewrites the pages fewer times, but needs memory that a worker has not reserved.
uint64_t Context::listed_batch_bytes() const {
  return tiles_->is_claimed() ? page_bytes() : partition_bytes() / (tuning::kListWorkFactor / 2);
}

absl::Status Context::CheckRoom(uint64_t bytes) {
  BF_RETURN_IF_ERROR(tiles_->Check(bytes));
  if (tiles_->is_claimed()) return absl::OkStatus();
  // Other programs may have taken what the budget counts on.
  const uint64_t wanted =
      bytes + std::min(tuning::kListWorkFactor * (bytes + page_bytes()), partition_bytes());
  size_t free = 0;
  size_t total = 0;
  BF_RETURN_IF_CUDA_ERROR(cudaMemGetInfo(&free, &total));
  // The pool may hold some that the driver counts as used.
  return wanted <= free ? absl::OkStatus() : working_pool_.Allocate<char>(wanted).status();
}

absl::Status Context::Download(void* host, const void* device, size_t bytes) const {
  return CopyToHost(host, device, bytes, gpu_.stream);
}

absl::Status Context::DownloadNow(void* host, const void* device, size_t bytes) const {
  return CopyToHost(host, device, bytes, download_stream_.get());
}

absl::Status Context::KeepAlive(std::shared_ptr<const void> owner) {
  if (owner == nullptr) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(Event done, NewEvent());
  BF_RETURN_IF_CUDA_ERROR(cudaEventRecord(done.get(), gpu_.stream));
  const absl::MutexLock lock(&mutex_);
  held_.push_back({std::move(done), std::move(owner)});
  return absl::OkStatus();
}

absl::Status Context::ReleaseOwners() {
  std::vector<Held> released;  // It outlives the lock, since an owner may take locks of its own.
  const absl::MutexLock lock(&mutex_);
  while (!held_.empty()) {
    BF_ASSIGN_OR_RETURN(const bool done, IsDone(held_.front().done.get()));
    if (!done) break;
    released.push_back(std::move(held_.front()));
    held_.pop_front();
  }
  return absl::OkStatus();
}

absl::Status Context::Synchronize() {
  BF_RETURN_IF_CUDA_ERROR(cudaStreamSynchronize(gpu_.stream));
  return ReleaseOwners();
}

}  // namespace binfleet::cuda
