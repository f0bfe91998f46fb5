#ifndef BINFLEET_CLIENT_CHUNK_THREADS_H_
#define BINFLEET_CLIENT_CHUNK_THREADS_H_

#include <algorithm>
#include <new>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/host.h"

namespace binfleet {

// Several cores for the chunks of a large result or file, to sort, compress or inflate them.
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

#endif  // BINFLEET_CLIENT_CHUNK_THREADS_H_
