// Tells a file's format by its first bytes.
#ifndef BINFLEET_CLIENT_FORMATS_IO_MAGIC_H_
#define BINFLEET_CLIENT_FORMATS_IO_MAGIC_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace binfleet {

enum class Magic : uint8_t { kOther, kGzip, kBzip2, kXz, kZstd, kRoot, kParquet };

inline constexpr size_t kMagicBytes = 10;

Magic FindMagic(absl::string_view start);

// "gzip", "bzip2", "xz", "zstd", "root" or "parquet". Ledgers keep the last two in their keys.
const char* MagicName(Magic magic);

// False for a pipe, which is left unread.
bool IsRootFile(const std::string& path);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_MAGIC_H_
