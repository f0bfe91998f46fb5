// Datasets of numbers. HDF5 runs its filters on one thread, so chunks that are shuffled and
// deflated bypass them, and are encoded and decoded here on many threads.
#ifndef BINFLEET_CLIENT_FORMATS_HDF5_ARRAY_H_
#define BINFLEET_CLIENT_FORMATS_HDF5_ARRAY_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/formats/hdf5/library.h"
#include "client/formats/uhi/stored_array.h"

namespace binfleet::h5 {

absl::StatusOr<std::unique_ptr<StoredArray>> OpenArray(hid_t group, const std::string& name);

// Integers take `width` bytes each: 1, 2, 4 or 8.
absl::StatusOr<Id> CreateArray(hid_t group, const std::string& name, NumberType type,
                               std::span<const uint64_t> shape,
                               std::span<const uint64_t> chunk_shape, size_t width = sizeof(Word));

// A whole chunk as such an array stores it. Thread-safe.
std::string EncodeChunk(std::span<const Word> numbers, size_t width);
absl::Status WriteChunk(hid_t array, std::span<const uint64_t> start, const std::string& encoded);

}  // namespace binfleet::h5

#endif  // BINFLEET_CLIENT_FORMATS_HDF5_ARRAY_H_
