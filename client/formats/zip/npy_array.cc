#include "client/formats/zip/npy_array.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/formats/io/spill_buffer.h"
#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr absl::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kMaxNpyHeaderBytes = 10000;  // As in numpy.load.
constexpr size_t kNpyPieceBytes = size_t{256} << 10;

struct NpyType {
  absl::string_view name;
  size_t bytes;
  AnyNumber (*load)(const std::byte*);
};

template <typename T>
constexpr NpyType NpyTypeFor(absl::string_view name) {
  return {name, sizeof(T), [](const std::byte* bytes) {
            T number;
            std::memcpy(&number, bytes, sizeof(T));
            return static_cast<AnyNumber>(number);
          }};
}

constexpr std::array kNpyTypes = {NpyTypeFor<double>("f8"),   NpyTypeFor<float>("f4"),
                                  NpyTypeFor<int64_t>("i8"),  NpyTypeFor<int32_t>("i4"),
                                  NpyTypeFor<int16_t>("i2"),  NpyTypeFor<int8_t>("i1"),
                                  NpyTypeFor<uint64_t>("u8"), NpyTypeFor<uint32_t>("u4"),
                                  NpyTypeFor<uint16_t>("u2"), NpyTypeFor<uint8_t>("u1")};

struct NpyHeader {
  NpyType type;
  bool big_endian;
  bool fortran_order;
  std::vector<uint64_t> shape;
};

std::optional<absl::string_view> FindBetween(absl::string_view text, absl::string_view before,
                                             char after) {
  const size_t start = text.find(before);
  if (start == absl::string_view::npos) return std::nullopt;
  text.remove_prefix(start + before.size());
  return text.substr(0, text.find(after));
}

// It reads as {'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), }.
absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view text) {
  const auto descr = FindBetween(text, "'descr': '", '\'');
  const auto order = FindBetween(text, "'fortran_order': ", ',');
  const auto shape = FindBetween(text, "'shape': (", ')');
  if (!descr || descr->empty() || !order || !shape) return Invalid("it is no array of numbers");
  const auto* type = std::ranges::find(kNpyTypes, descr->substr(1), &NpyType::name);
  if (type == kNpyTypes.end()) return Invalid("it must hold numbers, and has type '", *descr, "'");
  NpyHeader header = {*type, (*descr)[0] == '>', absl::StartsWith(*order, "True")};
  for (const absl::string_view size : absl::StrSplit(*shape, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &header.shape.emplace_back()) || header.shape.size() > kMaxAxes) {
      return Invalid("its shape is damaged");
    }
  }
  return header;
}

absl::StatusOr<NpyHeader> ReadNpyHeader(ZipMember& member) {
  BF_ASSIGN_OR_RETURN(const std::string start, member.Read(kNpyMagic.size() + 2));
  if (start.size() < kNpyMagic.size() + 2 || !absl::StartsWith(start, kNpyMagic)) {
    return Invalid("it is not in the .npy format");
  }
  const bool version_1 = start[kNpyMagic.size()] == 1;
  BF_ASSIGN_OR_RETURN(const std::string length_bytes, member.Read(version_1 ? 2 : 4));
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMaxNpyHeaderBytes) return Invalid("its header is too long");
  BF_ASSIGN_OR_RETURN(const std::string text, member.Read(length));
  return ParseNpyHeader(text);
}

class NpyArray : public StoredArray {
 public:
  NpyArray(ZipMember member, NpyHeader header, const std::string& folder)
      : member_(std::move(member)), header_(std::move(header)), spilled_(folder) {}

  const std::vector<uint64_t>& shape() const override { return header_.shape; }

  std::vector<uint64_t> ChunkShape() const override {
    return InFileOrder(CellOrder(InFileOrder(shape())).BoxShape(kChunkCells));
  }

  absl::StatusOr<Decoder> Fetch(const Box& box, NumberType type) override {
    if (!std::exchange(copied_, true)) BF_RETURN_IF_ERROR(CopyMember());
    return std::bind_front(&NpyArray::Decode, this, box, type);
  }

 private:
  // From the slowest axis of the file to its fastest, and back again.
  std::vector<uint64_t> InFileOrder(std::vector<uint64_t> sizes) const {
    if (header_.fortran_order) std::ranges::reverse(sizes);
    return sizes;
  }

  absl::Status CopyMember() {
    const double bytes = CountCells(shape()) * static_cast<double>(header_.type.bytes);
    for (bool more = true; more && static_cast<double>(spilled_.size()) <= bytes;) {
      BF_ASSIGN_OR_RETURN(const std::string piece, member_.Read(kNpyPieceBytes));
      BF_RETURN_IF_ERROR(spilled_.Append(std::as_bytes(std::span(piece))));
      more = piece.size() == kNpyPieceBytes;
    }
    if (static_cast<double>(spilled_.size()) == bytes) return absl::OkStatus();
    return Invalid("damaged: the size of ", member_.name(), " does not fit its shape");
  }

  // In the file's order.
  absl::StatusOr<std::vector<std::byte>> ReadBytes(const Box& box) const {
    const CellOrder order(InFileOrder(shape()));
    const std::vector<uint64_t> start = InFileOrder(box.start);
    const std::vector<uint64_t> sizes = InFileOrder(box.shape);
    std::vector<uint64_t> run_shape(sizes.size(), 1);  // What lies together in the file.
    for (size_t i = sizes.size(); i-- > 0;) {
      run_shape[i] = sizes[i];
      if (sizes[i] != order.extents()[i]) break;
    }
    const size_t run_bytes = Box{{}, run_shape}.cells() * header_.type.bytes;
    std::vector<std::byte> bytes(box.cells() * header_.type.bytes);
    std::vector<uint64_t> inside(sizes.size());
    for (size_t at = 0; at < bytes.size(); at += run_bytes) {
      const auto first = static_cast<uint64_t>(order.Key(start) + order.Key(inside));
      BF_RETURN_IF_ERROR(spilled_.Read(first * header_.type.bytes, {&bytes[at], run_bytes}));
      NextBins(inside, run_shape, sizes);
    }
    return bytes;
  }

  absl::Status Decode(const Box& box, NumberType type, std::span<Word> words) const {
    BF_ASSIGN_OR_RETURN(std::vector<std::byte> bytes, ReadBytes(box));
    std::vector<size_t> axes(box.shape.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i] = header_.fortran_order ? axes.size() - 1 - i : i;
    }
    const CellOrder order(box.shape, axes);
    const std::vector<uint64_t> steps(axes.size(), 1);
    std::vector<uint64_t> bins(axes.size());
    for (Word& word : words) {
      std::byte* number = &bytes[static_cast<size_t>(order.Key(bins)) * header_.type.bytes];
      if (header_.big_endian) std::reverse(number, number + header_.type.bytes);
      BF_ASSIGN_OR_RETURN(word, ToWord(header_.type.load(number), type));
      NextBins(bins, steps, box.shape);
    }
    return absl::OkStatus();
  }

  ZipMember member_;
  const NpyHeader header_;
  SpillBuffer spilled_;
  bool copied_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<StoredArray>> OpenNpyArray(ZipMember member,
                                                          const std::string& folder) {
  absl::StatusOr<NpyHeader> header = ReadNpyHeader(member);
  BF_RETURN_IF_ERROR(Annotate(header.status(), member.name()));
  return std::make_unique<NpyArray>(std::move(member), *std::move(header), folder);
}

}  // namespace binfleet
