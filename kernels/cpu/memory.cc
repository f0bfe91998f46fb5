#include "kernels/cpu/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "core/bytes.h"
#include "kernels/cpu/tuning.h"

namespace binfleet::cpu {
namespace {

bool IsMapped(size_t words) { return words >= kMinMappedBytes / sizeof(Word); }

// Linux aligns a mapping of whole huge pages, so that none of it has to stay on small ones.
size_t MappedBytes(size_t words) {
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  const size_t bytes = words * sizeof(Word);
  return bytes < kHugePageBytes ? bytes
                                : (bytes - 1) / kHugePageBytes * kHugePageBytes + kHugePageBytes;
}

}  // namespace

absl::StatusOr<ZeroedWords> ZeroedWords::Allocate(size_t count) {
  const uint64_t bytes = count * sizeof(Word);
  // calloc would write zeros over a large block that it recycles.
  void* data = IsMapped(count) ? mmap(nullptr, MappedBytes(count), PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                               : calloc(std::max<size_t>(count, 1), sizeof(Word));
  if (data == nullptr || data == MAP_FAILED) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the system refused ", FormatBytes(bytes), " of memory"));
  }
  return ZeroedWords(data, count);
}

void ZeroedWords::PreferHugePages() {
  // A system without them refuses, and loses only speed.
  if (IsMapped(words().size())) madvise(data_.get(), MappedBytes(words().size()), MADV_HUGEPAGE);
}

void ZeroedWords::Release::operator()(Word* data) const {
  if (IsMapped(count)) {
    munmap(data, MappedBytes(count));
  } else {
    free(data);
  }
}

}  // namespace binfleet::cpu
