#include "client/formats/hdf5/array.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "client/formats/hdf5/deflate.h"
#include "core/status.h"

namespace binfleet::h5 {
namespace {

// HDF5 1.10 finds a dataset's nth chunk by walking its index from the start. These weigh listing
// the stored chunks that way against looking up every position.
constexpr double kLookupsPerChunk = 64;
constexpr double kStepsPerLookup = 100;

std::vector<hsize_t> Sizes(std::span<const uint64_t> sizes) { return {sizes.begin(), sizes.end()}; }

hid_t NativeType(NumberType type, size_t width = sizeof(Word)) {
  if (type == NumberType::kFloat64) return H5T_NATIVE_DOUBLE;
  if (width <= 2) return width == 1 ? H5T_NATIVE_INT8 : H5T_NATIVE_INT16;
  return width == 4 ? H5T_NATIVE_INT32 : H5T_NATIVE_INT64;
}

template <typename Signed>
void Unshuffle(const uint8_t* planes, size_t count, std::span<Word> numbers) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    Word number = 0;
#pragma GCC unroll 8
    for (size_t byte = 0; byte < sizeof(Signed); ++byte) {
      number |= Word{planes[byte * count + i]} << (8 * byte);
    }
    numbers[i] = static_cast<Word>(int64_t{static_cast<Signed>(number)});
  }
}

// Gives the first of the chunk's numbers.
absl::Status DecodeChunk(const std::string& encoded, size_t count, size_t width,
                         std::span<Word> numbers) {
  thread_local std::vector<uint8_t> planes;
  planes.resize(std::max(planes.size(), count * width));
  if (!Inflate(encoded, {planes.data(), count * width})) {
    return Invalid("damaged: a chunk of cells fails its checksum");
  }
  const auto unshuffle = width == 1   ? Unshuffle<int8_t>
                         : width == 2 ? Unshuffle<int16_t>
                         : width == 4 ? Unshuffle<int32_t>
                                      : Unshuffle<int64_t>;
  unshuffle(planes.data(), count, numbers);
  return absl::OkStatus();
}

class Dataset : public StoredArray {
 public:
  Dataset(Id id, Id type) : id_(std::move(id)), type_(std::move(type)) {}

  absl::Status Inspect() {
    BF_ASSIGN_OR_RETURN(const Id space, Id::Of(H5Dget_space(*id_)));
    std::array<hsize_t, H5S_MAX_RANK> sizes;
    const int rank = H5Sget_simple_extent_dims(*space, sizes.data(), nullptr);
    BF_RETURN_IF_ERROR(Check(rank));
    shape_.assign(sizes.begin(), sizes.begin() + rank);
    BF_ASSIGN_OR_RETURN(const Id creation, Id::Of(H5Dget_create_plist(*id_)));
    H5D_fill_value_t fill = H5D_FILL_VALUE_ERROR;
    BF_RETURN_IF_ERROR(Check(H5Pfill_value_defined(*creation, &fill)));
    double fill_value = 0;
    if (fill == H5D_FILL_VALUE_USER_DEFINED) {
      BF_RETURN_IF_ERROR(Check(H5Pget_fill_value(*creation, H5T_NATIVE_DOUBLE, &fill_value)));
    }
    absent_is_zero_ = fill_value == 0;
    if (H5Pget_layout(*creation) != H5D_CHUNKED) {
      // HDF5 allocates such a dataset at its first write.
      if (H5Dget_storage_size(*id_) == 0) unstored_ = CountCells(shape_);
      return absl::OkStatus();
    }
    BF_RETURN_IF_ERROR(Check(H5Pget_chunk(*creation, rank, sizes.data())));
    chunk_.assign(sizes.begin(), sizes.begin() + rank);
    // This walks the whole index, so a chunk that cannot be found later is absent, not damaged.
    BF_RETURN_IF_ERROR(Check(H5Dget_num_chunks(*id_, *space, &stored_chunks_)));
    unstored_ = std::max(
        0.0, CountCells(shape_) - static_cast<double>(stored_chunks_) * CountCells(chunk_));
    const auto filter = [&](unsigned i) {
      return H5Pget_filter2(*creation, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    };
    our_filters_ = H5Pget_nfilters(*creation) == 2 && filter(0) == H5Z_FILTER_SHUFFLE &&
                   filter(1) == H5Z_FILTER_DEFLATE;
    return absl::OkStatus();
  }

  const std::vector<uint64_t>& shape() const override { return shape_; }
  std::vector<uint64_t> ChunkShape() const override { return chunk_; }

  double CountUnstored() const override { return unstored_; }
  bool UnstoredAreZero() const override { return absent_is_zero_; }

  bool IsMostlyUnstored() const override {
    if (!absent_is_zero_ || unstored_ == 0) return false;
    const auto stored = static_cast<double>(stored_chunks_);
    return unstored_ / CountCells(chunk_) > stored * (kLookupsPerChunk + stored / kStepsPerLookup);
  }

  absl::Status VisitStored(const std::function<absl::Status(const Box&)>& visit) const override {
    if (!IsMostlyUnstored()) return StoredArray::VisitStored(visit);
    BF_ASSIGN_OR_RETURN(const Id space, Id::Of(H5Dget_space(*id_)));
    std::set<std::vector<hsize_t>> found;
    std::vector<hsize_t> start(shape_.size());
    for (hsize_t i = 0; i < stored_chunks_; ++i) {
      BF_RETURN_IF_ERROR(
          Check(H5Dget_chunk_info(*id_, *space, i, start.data(), nullptr, nullptr, nullptr)));
      // Some releases of HDF5 give wrong positions for some kinds of index.
      hsize_t bytes = 0;
      if (!std::ranges::equal(start, shape_, std::less<>()) || !found.insert(start).second ||
          H5Dget_chunk_storage_size(*id_, start.data(), &bytes) < 0 || bytes == 0) {
        return Invalid("damaged or unsupported HDF5: the chunks of a dataset cannot be listed");
      }
      BF_RETURN_IF_ERROR(visit(Box::Clipped({start.begin(), start.end()}, chunk_, shape_)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Decoder> Fetch(const Box& box, NumberType type) override {
    if (!IsChunk(box)) return ReadThroughLibrary(box, type);
    const std::vector<hsize_t> start = Sizes(box.start);
    hsize_t bytes = 0;
    if (H5Dget_chunk_storage_size(*id_, start.data(), &bytes) < 0 || bytes == 0) {
      return absent_is_zero_ ? Decoder() : ReadThroughLibrary(box, type);
    }
    const uint64_t count = Box{{}, chunk_}.cells();
    const size_t width = H5Tget_size(*type_);
    if (!our_filters_ || H5Tequal(*type_, NativeType(type, width)) <= 0 || !IsPrefixOfChunk(box) ||
        bytes > (count + 1024) * 2 * sizeof(Word)) {
      return ReadThroughLibrary(box, type);
    }
    std::string encoded(bytes, '\0');
    uint32_t skipped_filters = 0;
    BF_RETURN_IF_ERROR(
        Check(H5Dread_chunk(*id_, H5P_DEFAULT, start.data(), &skipped_filters, encoded.data())));
    if (skipped_filters != 0) return ReadThroughLibrary(box, type);
    return [encoded = std::move(encoded), count, width](std::span<Word> numbers) {
      return DecodeChunk(encoded, count, width, numbers);
    };
  }

 private:
  bool IsChunk(const Box& box) const {
    for (size_t i = 0; i < chunk_.size(); ++i) {
      if (box.start[i] % chunk_[i] != 0) return false;
    }
    return !chunk_.empty() && box.shape == Box::Clipped(box.start, chunk_, shape_).shape;
  }

  // Whether the padding of a chunk at the array's edge all comes after its numbers.
  bool IsPrefixOfChunk(const Box& box) const {
    size_t outer = 0;
    while (outer + 1 < chunk_.size() && box.shape[outer] == 1) ++outer;
    return std::equal(chunk_.begin() + outer + 1, chunk_.end(), box.shape.begin() + outer + 1);
  }

  absl::StatusOr<Decoder> ReadThroughLibrary(const Box& box, NumberType type) const {
    BF_ASSIGN_OR_RETURN(const Id from, Id::Of(H5Dget_space(*id_)));
    const std::vector<hsize_t> shape = Sizes(box.shape);
    if (!shape.empty()) {
      BF_RETURN_IF_ERROR(Check(H5Sselect_hyperslab(*from, H5S_SELECT_SET, Sizes(box.start).data(),
                                                   nullptr, shape.data(), nullptr)));
    }
    BF_ASSIGN_OR_RETURN(const Id to, Id::Of(H5Screate_simple(shape.size(), shape.data(), nullptr)));
    BF_ASSIGN_OR_RETURN(const Id transfer, Id::Of(H5Pcreate(H5P_DATASET_XFER)));
    // Left alone, HDF5 would clip or truncate a number that does not fit.
    bool misfit = false;
    const H5T_conv_except_func_t note = [](H5T_conv_except_t, hid_t, hid_t, void*, void*,
                                           void* out) {
      *static_cast<bool*>(out) = true;
      return H5T_CONV_UNHANDLED;
    };
    BF_RETURN_IF_ERROR(Check(H5Pset_type_conv_cb(*transfer, note, &misfit)));
    std::vector<Word> numbers(box.cells());
    BF_RETURN_IF_ERROR(
        Check(H5Dread(*id_, NativeType(type), *to, *from, *transfer, numbers.data())));
    if (misfit && type == NumberType::kInt64) return Invalid("a number is not a 64-bit integer");
    return [numbers = std::move(numbers)](std::span<Word> out) {
      std::ranges::copy(numbers, out.begin());
      return absl::OkStatus();
    };
  }

  const Id id_;
  const Id type_;
  std::vector<uint64_t> shape_;
  std::vector<uint64_t> chunk_;
  hsize_t stored_chunks_ = 0;
  double unstored_ = 0;
  bool absent_is_zero_ = false;
  bool our_filters_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<StoredArray>> OpenArray(hid_t group, const std::string& name) {
  BF_ASSIGN_OR_RETURN(Id id, OpenMember(group, name));
  BF_ASSIGN_OR_RETURN(Id type, Id::Of(H5Dget_type(*id)));
  const H5T_class_t kind = H5Tget_class(*type);
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) return Invalid("'", name, "' must hold numbers");
  auto dataset = std::make_unique<Dataset>(std::move(id), std::move(type));
  BF_RETURN_IF_ERROR(dataset->Inspect());
  return dataset;
}

absl::StatusOr<Id> CreateArray(hid_t group, const std::string& name, NumberType type,
                               std::span<const uint64_t> shape,
                               std::span<const uint64_t> chunk_shape, size_t width) {
  BF_ASSIGN_OR_RETURN(const Id space,
                      Id::Of(H5Screate_simple(shape.size(), Sizes(shape).data(), nullptr)));
  BF_ASSIGN_OR_RETURN(const Id creation, Id::Of(H5Pcreate(H5P_DATASET_CREATE)));
  if (std::ranges::count(shape, 0) == 0) {
    BF_RETURN_IF_ERROR(Check(H5Pset_chunk(*creation, shape.size(), Sizes(chunk_shape).data())));
    BF_RETURN_IF_ERROR(Check(H5Pset_shuffle(*creation)));
    BF_RETURN_IF_ERROR(Check(H5Pset_deflate(*creation, kDeflateLevel)));
  }
  return Id::Of(H5Dcreate2(group, name.c_str(), NativeType(type, width), *space, H5P_DEFAULT,
                           *creation, H5P_DEFAULT));
}

std::string EncodeChunk(std::span<const Word> numbers, size_t width) {
  const size_t count = numbers.size();
  thread_local std::vector<char> buffer;
  buffer.resize(std::max(buffer.size(), count * width));
  char* planes = buffer.data();
  for (size_t byte = 0; byte < width; ++byte) {
    for (size_t i = 0; i < count; ++i) {
      planes[byte * count + i] = static_cast<char>(numbers[i] >> (8 * byte));
    }
  }
  return Deflate({planes, count * width}, count);
}

absl::Status WriteChunk(hid_t array, std::span<const uint64_t> start, const std::string& encoded) {
  return Check(
      H5Dwrite_chunk(array, H5P_DEFAULT, 0, Sizes(start).data(), encoded.size(), encoded.data()));
}

}  // namespace binfleet::h5
