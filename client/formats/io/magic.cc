#include "client/formats/io/magic.h"

#include <array>
#include <filesystem>

#include "absl/strings/match.h"
#include "client/formats/io/file.h"

namespace binfleet {

Magic FindMagic(absl::string_view start) {
  // Where the magic is letters, the bytes after it tell it from the name of a CSV column.
  if (absl::StartsWith(start, absl::string_view("root\0", 5))) return Magic::kRoot;
  if (absl::StartsWith(start, "PAR1\x15")) return Magic::kParquet;
  if (absl::StartsWith(start, "BZh") && absl::StrContains(start, "1AY&SY")) return Magic::kBzip2;
  if (absl::StartsWith(start, "\x1f\x8b")) return Magic::kGzip;
  if (absl::StartsWith(start, "\xfd\x37zXZ")) return Magic::kXz;
  if (absl::StartsWith(start, "\x28\xb5\x2f\xfd")) return Magic::kZstd;
  return Magic::kOther;
}

const char* MagicName(Magic magic) {
  constexpr std::array kNames = {"", "gzip", "bzip2", "xz", "zstd", "root", "parquet"};
  return kNames[static_cast<size_t>(magic)];
}

bool IsRootFile(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  absl::StatusOr<BufferedFile> file = BufferedFile::Open(path);
  return file.ok() && FindMagic(file->Read(kMagicBytes).value_or("")) == Magic::kRoot;
}

}  // namespace binfleet
