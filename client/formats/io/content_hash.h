#ifndef BINFLEET_CLIENT_FORMATS_IO_CONTENT_HASH_H_
#define BINFLEET_CLIENT_FORMATS_IO_CONTENT_HASH_H_

#define XXH_STATIC_LINKING_ONLY  // For a hash state that needs no allocation.
#include <xxhash.h>

#include <string>

#include "absl/strings/str_format.h"

namespace binfleet {

class ContentHash {
 public:
  ContentHash() { XXH3_128bits_reset(&state_); }

  void Add(absl::string_view bytes) { XXH3_128bits_update(&state_, bytes.data(), bytes.size()); }

  // As `xxh128sum` prints it.
  std::string Hex() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
  }

 private:
  XXH3_state_t state_ = {};
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_CONTENT_HASH_H_
