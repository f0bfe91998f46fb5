#include <dlfcn.h>
#include <fcntl.h>
#include <nccl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "kernels/cuda/communicator.h"
#include "kernels/cuda/pool.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

constexpr char kLibrary[] = "libnccl.so.2";
constexpr int kStreamPriority = -1;  // Above fills, since other GPUs wait for this one.
constexpr absl::Duration kFirstPause = absl::Microseconds(20);
constexpr absl::Duration kLongestPause = absl::Milliseconds(1);

// The library is loaded when it is first needed, and stays, since it starts threads.
struct Nccl {
  absl::Status Check(ncclResult_t result, const char* what) const {
    if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
    return absl::UnavailableError(
        absl::StrCat("NCCL cannot ", what, ": ", error_string(result), "; ", last_error(nullptr)));
  }

  decltype(&ncclGetUniqueId) get_unique_id;
  decltype(&ncclCommInitRankConfig) init_rank;
  decltype(&ncclCommGetAsyncError) async_error;
  decltype(&ncclCommAbort) abort;
  decltype(&ncclAllReduce) all_reduce;
  decltype(&ncclGetErrorString) error_string;
  decltype(&ncclGetLastError) last_error;
};

absl::StatusOr<Nccl> Load() {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  const auto find = [library]<typename Function>(const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
  };
  Nccl nccl = {};
  if (library != nullptr && find("ncclGetUniqueId", nccl.get_unique_id) &&
      find("ncclCommInitRankConfig", nccl.init_rank) &&
      find("ncclCommGetAsyncError", nccl.async_error) && find("ncclCommAbort", nccl.abort) &&
      find("ncclAllReduce", nccl.all_reduce) && find("ncclGetErrorString", nccl.error_string) &&
      find("ncclGetLastError", nccl.last_error)) {
    return nccl;
  }
  return absl::FailedPreconditionError(absl::StrCat("cannot load NCCL (", dlerror(),
                                                    "); install it, or put the folder of ",
                                                    kLibrary, " in LD_LIBRARY_PATH"));
}

absl::StatusOr<const Nccl*> Library() {
  static const auto& nccl = *new absl::StatusOr<Nccl>(Load());
  BF_RETURN_IF_ERROR(nccl.status());
  return &*nccl;
}

// A copy of the descriptor on which this process listens at the address in an id, or -1.
int CopyListener(const std::string& id) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    int file = -1;
    sockaddr_storage address = {};
    socklen_t size = sizeof(address);
    if (absl::SimpleAtoi(entry->path().filename().string(), &file) &&
        getsockname(file, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
        (address.ss_family == AF_INET || address.ss_family == AF_INET6) &&
        absl::StrContains(id, {reinterpret_cast<const char*>(&address), size})) {
      return fcntl(file, F_DUPFD_CLOEXEC, 0);
    }
  }
  return -1;
}

// ncclGetUniqueId starts a thread that accepts connections until every rank has come, and NCCL has
// no call to stop it. Shutting its socket down makes accept fail, and the thread then cleans up.
class BootstrapRoot {
 public:
  static BootstrapRoot& Latest() {
    static auto& root = *new BootstrapRoot;
    return root;
  }

  // A process starts one communicator at a time, so nobody needs the root of an earlier id.
  void Replace(const std::string& id) {
    const absl::MutexLock lock(&mutex_);
    Close();
    id_ = id;
    listener_ = CopyListener(id);
  }

  void Stop(const std::string& id) {
    const absl::MutexLock lock(&mutex_);
    if (id == id_) Close();
  }

 private:
  void Close() {
    if (listener_ < 0) return;
    shutdown(listener_, SHUT_RDWR);
    close(std::exchange(listener_, -1));
  }

  absl::Mutex mutex_;
  std::string id_;
  int listener_ = -1;  // A copy, since NCCL may close its own at any time.
};

// Non-blocking, so that a rank which has died or never comes cannot hang the others.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const Nccl& nccl, const Context& context, Stream stream, Pool pool)
      : nccl_(nccl),
        ordinal_(context.ordinal()),
        gpu_(context.gpu()),
        stream_(std::move(stream)),
        pool_(std::move(pool)) {
    gpu_.stream = stream_.get();
  }

  // An orderly shutdown would wait for the other ranks.
  ~NcclCommunicator() override {
    const auto scope = DeviceScope::Enter(ordinal_);
    Abort().IgnoreError();
    pool_ = {};
    stream_.reset();
  }

  absl::Status Join(const ncclUniqueId& id, int rank, int ranks, const CancelCheck& wait) {
    ranks_ = ranks;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    BF_RETURN_IF_ERROR(nccl_.Check(nccl_.init_rank(&comm_, ranks, id, rank, &config), "join"));
    return Poll("join", wait);
  }

  absl::Status AllReduce(Scratch& scratch, const CancelCheck& wait) override {
    if (comm_ == nullptr) return absl::FailedPreconditionError("the communicator was aborted");
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, DeviceScope::Enter(ordinal_));
    absl::Status status = Sum(scratch, wait);
    if (!status.ok()) status.Update(Abort());
    return status;
  }

 private:
  absl::Status Sum(Scratch& scratch, const CancelCheck& wait) {
    const CellFormat format = scratch.format();
    if (IsMean(format.storage)) return Invalid("an all-reduce cannot sum means");
    if (scratch.words() == 0) return absl::OkStatus();
    if (format.compensated) return SumCompensated(scratch, wait);
    if (IsFixed(format.storage)) return SumFixed(scratch, wait);
    const ncclDataType_t type = format.storage == Storage::kInt64 ? ncclInt64 : ncclFloat64;
    return Reduce(scratch.data(), scratch.words(), type, ncclSum, wait);
  }

  // NCCL rounds as it adds. So the ranks agree on the size of each number, and split it on common
  // grids into three parts, of which the upper two add exactly in any order.
  absl::Status SumCompensated(Scratch& scratch, const CancelCheck& wait) {
    const size_t count = scratch.words() / 2;
    BF_ASSIGN_OR_RETURN(const auto exponents, pool_.Allocate<int32_t>(count));
    BF_ASSIGN_OR_RETURN(const auto parts, pool_.Allocate<LongSum>(count));
    const SplitView view = {scratch.data(), count, exponents.get(), parts.get()};
    BF_RETURN_IF_CUDA_ERROR(LaunchFindExponents(gpu_, view));
    BF_RETURN_IF_ERROR(Reduce(view.exponents, count, ncclInt32, ncclMax, wait));
    BF_RETURN_IF_CUDA_ERROR(LaunchSplit(gpu_, view, ranks_));
    BF_RETURN_IF_ERROR(
        Reduce(view.parts, count * sizeof(LongSum) / sizeof(double), ncclFloat64, ncclSum, wait));
    BF_RETURN_IF_CUDA_ERROR(LaunchJoin(gpu_, view));
    return BF_CUDA_STATUS(cudaStreamSynchronize(gpu_.stream));
  }

  // NCCL passes no carry from word to word, so it adds half words, which leave room for them.
  absl::Status SumFixed(Scratch& scratch, const CancelCheck& wait) {
    const ReducedCells cells = {scratch.format().storage, scratch.data(), scratch.cells()};
    BF_ASSIGN_OR_RETURN(const auto halves, pool_.Allocate<uint64_t>(2 * scratch.words()));
    BF_RETURN_IF_CUDA_ERROR(LaunchSplitCells(gpu_, cells, halves.get()));
    BF_RETURN_IF_ERROR(Reduce(halves.get(), 2 * scratch.words(), ncclUint64, ncclSum, wait));
    BF_RETURN_IF_CUDA_ERROR(LaunchJoinCells(gpu_, halves.get(), cells));
    return BF_CUDA_STATUS(cudaStreamSynchronize(gpu_.stream));
  }

  // It aborts at once if it fails, since NCCL may yet use the data, which the caller will free.
  absl::Status Reduce(void* data, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                      const CancelCheck& wait) {
    absl::Status status = nccl_.Check(
        nccl_.all_reduce(data, data, count, type, operation, comm_, gpu_.stream), "all-reduce");
    if (status.ok()) status = Poll("all-reduce", wait);
    if (!status.ok()) status.Update(Abort());
    return status;
  }

  // Waits until NCCL has queued what was asked of it, and the stream has run it.
  absl::Status Poll(const char* what, const CancelCheck& wait) {
    for (absl::Duration pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
      BF_ASSIGN_OR_RETURN(const bool queued, IsQueued(what));
      BF_ASSIGN_OR_RETURN(const bool done, IsDone(stream_.get()));
      // A kernel also ends when a peer fails, so NCCL's status decides whether the call succeeded.
      if (queued && done) return IsQueued(what).status();
      if (wait != nullptr) BF_RETURN_IF_ERROR(wait());
      absl::SleepFor(pause);
    }
  }

  absl::StatusOr<bool> IsQueued(const char* what) {
    ncclResult_t state = ncclSuccess;
    BF_RETURN_IF_ERROR(nccl_.Check(nccl_.async_error(comm_, &state), what));
    BF_RETURN_IF_ERROR(nccl_.Check(state, what));
    return state == ncclSuccess;
  }

  // Once it returns, no kernel uses the scratch.
  absl::Status Abort() {
    if (comm_ == nullptr) return absl::OkStatus();
    BF_RETURN_IF_ERROR(nccl_.Check(nccl_.abort(std::exchange(comm_, nullptr)), "abort"));
    return BF_CUDA_STATUS(cudaStreamSynchronize(stream_.get()));
  }

  const Nccl& nccl_;
  int ordinal_;
  Gpu gpu_;
  Stream stream_;
  Pool pool_;
  int ranks_ = 0;
  ncclComm_t comm_ = nullptr;
};

}  // namespace

absl::StatusOr<std::string> NewNcclId() {
  BF_ASSIGN_OR_RETURN(const Nccl* nccl, Library());
  ncclUniqueId id;
  BF_RETURN_IF_ERROR(nccl->Check(nccl->get_unique_id(&id), "make an id"));
  std::string bytes(id.internal, sizeof(id.internal));
  BootstrapRoot::Latest().Replace(bytes);
  return bytes;
}

absl::StatusOr<std::unique_ptr<Communicator>> JoinNccl(const Context& context,
                                                       const std::string& id, int rank, int ranks,
                                                       const CancelCheck& wait) {
  // A join succeeds only after all ranks have been to the root.
  const absl::Cleanup stop_root = [&id] { BootstrapRoot::Latest().Stop(id); };
  ncclUniqueId unique_id;
  if (id.size() != sizeof(unique_id.internal)) {
    return Invalid("an NCCL id has ", sizeof(unique_id.internal), " bytes, not ", id.size());
  }
  if (rank < 0 || rank >= ranks) return Invalid("there is no rank ", rank, " among ", ranks);
  std::memcpy(unique_id.internal, id.data(), id.size());
  BF_ASSIGN_OR_RETURN(const Nccl* nccl, Library());
  BF_ASSIGN_OR_RETURN(Stream stream, NewStream(cudaStreamNonBlocking, kStreamPriority));
  BF_ASSIGN_OR_RETURN(Pool pool,
                      Pool::Create(context.ordinal(), stream.get(), tuning::kKeptWorkingBytes));
  auto communicator =
      std::make_unique<NcclCommunicator>(*nccl, context, std::move(stream), std::move(pool));
  BF_RETURN_IF_ERROR(communicator->Join(unique_id, rank, ranks, wait));
  return communicator;
}

}  // namespace binfleet::cuda
