// The zlib format, in which HDF5's deflate filter keeps a chunk. Thread-safe.
#ifndef BINFLEET_CLIENT_FORMATS_HDF5_DEFLATE_H_
#define BINFLEET_CLIENT_FORMATS_HDF5_DEFLATE_H_

#include <cstdint>
#include <span>
#include <string>

namespace binfleet::h5 {

// Higher levels take several times as long, and save a few percent.
inline constexpr int kDeflateLevel = 1;

// Takes shuffled numbers: their lowest bytes, which make a plane of `plane_bytes`, then the next.
std::string Deflate(std::span<const char> planes, size_t plane_bytes);

// Returns false unless the bytes have exactly that length, and pass the format's checksum.
bool Inflate(const std::string& encoded, std::span<uint8_t> bytes);

}  // namespace binfleet::h5

#endif  // BINFLEET_CLIENT_FORMATS_HDF5_DEFLATE_H_
