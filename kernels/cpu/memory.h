#ifndef BINFLEET_KERNELS_CPU_MEMORY_H_
#define BINFLEET_KERNELS_CPU_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "core/storage.h"

namespace binfleet::cpu {

// Words that start as zeros. The pages of a large array take memory only once they are written.
class ZeroedWords {
 public:
  static absl::StatusOr<ZeroedWords> Allocate(size_t count);

  std::span<Word> words() const { return {data_.get(), data_.get_deleter().count}; }

  // Asks for huge pages, which avoid most TLB misses of a scatter.
  void PreferHugePages();

 private:
  struct Release {
    void operator()(Word* data) const;
    size_t count;
  };

  ZeroedWords(void* data, size_t count) : data_(static_cast<Word*>(data), Release{count}) {}

  std::unique_ptr<Word, Release> data_;
};

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_MEMORY_H_
