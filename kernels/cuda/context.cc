#include "kernels/cuda/context.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/bytes.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

absl::Status CopyToHost(void* host, const void* device, size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return absl::OkStatus();
  BF_RETURN_IF_CUDA_ERROR(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDefault, stream));
  return BF_CUDA_STATUS(cudaStreamSynchronize(stream));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Context>> Context::Open(int ordinal, const BackendOptions& options) {
  BF_ASSIGN_OR_RETURN(const DeviceScope scope, DeviceScope::Enter(ordinal));
  std::unique_ptr<Context> context(new Context(ordinal));
  BF_RETURN_IF_ERROR(context->Describe(options));
  BF_RETURN_IF_ERROR(context->MakeResources(options.claim_memory));
  return context;
}

absl::Status Context::Describe(const BackendOptions& options) {
  cudaDeviceProp properties;
  BF_RETURN_IF_CUDA_ERROR(cudaGetDeviceProperties(&properties, ordinal_));
  model_ = properties.name;
  gpu_.multiprocessors = properties.multiProcessorCount;
  gpu_.shared_bytes = properties.sharedMemPerBlockOptin;
  gpu_.cache_bytes = properties.l2CacheSize;
  size_t free = 0;
  size_t total = 0;
  BF_RETURN_IF_CUDA_ERROR(cudaMemGetInfo(&free, &total));
  budget_ = options.memory_bytes != 0
                ? options.memory_bytes
                : static_cast<uint64_t>(static_cast<double>(free) * options.memory_share);
  if (options.claim_memory && budget_ > free) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot claim ", FormatBytes(budget_),
                                                     " of memory: cuda:", ordinal_, " has ",
                                                     FormatBytes(free), " free"));
  }
  return absl::OkStatus();
}

absl::Status Context::MakeResources(bool claim_memory) {
  // A blocking stream, so that kernels wait for what CuPy and PyTorch queue on the default one.
  BF_ASSIGN_OR_RETURN(kernel_stream_, NewStream(cudaStreamDefault));
  gpu_.stream = kernel_stream_.get();
  BF_ASSIGN_OR_RETURN(download_stream_, NewStream(cudaStreamNonBlocking));
  BF_ASSIGN_OR_RETURN(tiles_, Pool::Create(ordinal_, gpu_.stream, claim_memory ? UINT64_MAX : 0));
  BF_ASSIGN_OR_RETURN(
      working_, Pool::Create(ordinal_, gpu_.stream, partition_bytes() + tuning::kKeptWorkingBytes));
  BF_ASSIGN_OR_RETURN(Stream copy_stream, NewStream(cudaStreamNonBlocking));
  staging_.emplace(working_, gpu_.stream, std::move(copy_stream));
  if (!claim_memory || budget_ == 0) return absl::OkStatus();
  return tiles_.Allocate<char>(budget_).status();  // The pool keeps it.
}

Context::~Context() {
  if (auto scope = DeviceScope::Enter(ordinal_); scope.ok()) closing_.emplace(*std::move(scope));
  staging_.reset();
  // The pools return their memory to the driver only once the frees have run.
  if (kernel_stream_ != nullptr) Synchronize().IgnoreError();
}

absl::StatusOr<DeviceScope> Context::Enter() {
  BF_ASSIGN_OR_RETURN(DeviceScope scope, DeviceScope::Enter(ordinal_));
  BF_RETURN_IF_ERROR(ReleaseOwners());
  return scope;
}

uint64_t Context::partition_bytes() const {
  return std::clamp(budget_ / tuning::kBudgetPerPartitionByte, tuning::kMinPartitionBytes,
                    tuning::kMaxPartitionBytes);
}

absl::StatusOr<DeviceArray<Word>> Context::AllocateTiles(uint64_t bytes) {
  {
    const absl::MutexLock lock(&mutex_);
    if (bytes > budget_ - tile_bytes_) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the cells need ", FormatBytes(bytes), " more, but cuda:", ordinal_, " has ",
                       FormatBytes(budget_ - tile_bytes_), " left of its memory budget of ",
                       FormatBytes(budget_)));
    }
    tile_bytes_ += bytes;
  }
  auto words = tiles_.AllocateZeros<Word>(bytes / sizeof(Word));
  if (!words.ok()) Refund(bytes);
  return words;
}

void Context::Refund(uint64_t bytes) {
  const absl::MutexLock lock(&mutex_);
  tile_bytes_ -= bytes;
}

absl::Status Context::CopyToDevice(void* device, const void* host, size_t bytes) {
  const size_t chunk = Staging::RowsPerChunk(1);
  for (size_t done = 0; done < bytes; done += chunk) {
    const void* from = static_cast<const char*>(host) + done;
    const Staging::Array array = {&from, std::min(chunk, bytes - done)};
    BF_RETURN_IF_ERROR(staging_->Send({&array, 1}, [&] {
      return BF_CUDA_STATUS(cudaMemcpyAsync(static_cast<char*>(device) + done, from, array.bytes,
                                            cudaMemcpyDeviceToDevice, gpu_.stream));
    }));
  }
  return absl::OkStatus();
}

absl::Status Context::Download(void* host, const void* device, size_t bytes) const {
  return CopyToHost(host, device, bytes, gpu_.stream);
}

absl::Status Context::DownloadNow(void* host, const void* device, size_t bytes) const {
  return CopyToHost(host, device, bytes, download_stream_.get());
}

absl::Status Context::Hold(std::shared_ptr<const void> owner) {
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
