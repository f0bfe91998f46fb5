#include "client/formats/hdf5/deflate.h"

#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>

namespace binfleet::h5 {
namespace {

constexpr size_t kProbeBytes = 1024;
constexpr size_t kMaxStoredBlockBytes = 0xffff;

libdeflate_compressor* ThreadDeflater() {
  thread_local const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)>
      deflater(libdeflate_alloc_compressor(kDeflateLevel), libdeflate_free_compressor);
  if (deflater == nullptr) throw std::bad_alloc();
  return deflater.get();
}

// Whether neither the start nor the end of a plane gets any smaller.
bool IsNoise(std::span<const char> plane) {
  std::array<char, kProbeBytes> room;
  const auto shrinks = [&](std::span<const char> probe) {
    return libdeflate_deflate_compress(ThreadDeflater(), probe.data(), probe.size(), room.data(),
                                       room.size()) > 0;
  };
  return plane.size() >= 8 * kProbeBytes && !shrinks(plane.first(kProbeBytes)) &&
         !shrinks(plane.last(kProbeBytes));
}

// Deflate's blocks without compression, none of which is marked as the last.
void AppendStoredBlocks(std::span<const char> bytes, std::string& encoded) {
  for (size_t at = 0; at < bytes.size(); at += kMaxStoredBlockBytes) {
    const size_t size = std::min(bytes.size() - at, kMaxStoredBlockBytes);
    for (const size_t byte : {size_t{0}, size, size >> 8, ~size, ~size >> 8}) {
      encoded.push_back(static_cast<char>(byte));
    }
    encoded.append(&bytes[at], size);
  }
}

}  // namespace

// The low bytes of sums of weights are noise, on which deflate would spend most of its time.
std::string Deflate(std::span<const char> planes, size_t plane_bytes) {
  size_t noise = 0;
  while (noise + plane_bytes < planes.size() && IsNoise(planes.subspan(noise, plane_bytes))) {
    noise += plane_bytes;
  }
  const std::span<const char> rest = planes.subspan(noise);
  const size_t bound = libdeflate_deflate_compress_bound(ThreadDeflater(), rest.size());
  thread_local std::string encoded;
  encoded = "\x78\x01";  // zlib's header, for a window of 32 KiB.
  AppendStoredBlocks(planes.first(noise), encoded);
  const size_t start = encoded.size();
  encoded.resize(start + bound);
  encoded.resize(start + libdeflate_deflate_compress(ThreadDeflater(), rest.data(), rest.size(),
                                                     &encoded[start], bound));
  const uint32_t checksum = libdeflate_adler32(1, planes.data(), planes.size());
  for (int shift = 24; shift >= 0; shift -= 8)
    encoded.push_back(static_cast<char>(checksum >> shift));
  return encoded;
}

bool Inflate(const std::string& encoded, std::span<uint8_t> bytes) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (inflater == nullptr) throw std::bad_alloc();
  return libdeflate_zlib_decompress(inflater.get(), encoded.data(), encoded.size(), bytes.data(),
                                    bytes.size(), nullptr) == LIBDEFLATE_SUCCESS;
}

}  // namespace binfleet::h5
