#ifndef BINFLEET_CLIENT_FORMATS_CELLS_CHUNK_THREADS_H_
#define BINFLEET_CLIENT_FORMATS_CELLS_CHUNK_THREADS_H_

#include <algorithm>
#include <new>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/host.h"

namespace binfleet {

// Arrays are written, and where possible read, in chunks of up to this many cells.
inline constexpr uint64_t kChunkCells = uint64_t{1} << 15;
// Chunks are compressed or inflated side by side, until they hold this many words.
inline constexpr uint64_t kRoundWords = uint64_t{1} << 22;

// Compression is most of the work on a large file, so it gets several cores.
class ChunkThreads {
 public:
  absl::Status ForEach(size_t chunks, absl::FunctionRef<absl::Status(size_t chunk)> work) {
    std::vector<absl::Status> results(chunks);
    pool_.ForEach(chunks, [&](size_t chunk) {
      try {
        results[chunk] = work(chunk);
      } catch (const std::bad_alloc&) {  // On another thread it would end the process.
        results[chunk] = absl::ResourceExhaustedError("out of memory");
      }
    });
    const auto failed = std::ranges::find_if_not(results, &absl::Status::ok);
    return failed == results.end() ? absl::OkStatus() : *failed;
  }

 private:
  cpu::ThreadPool pool_{std::min<size_t>(CountCores(), 16)};
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CELLS_CHUNK_THREADS_H_
