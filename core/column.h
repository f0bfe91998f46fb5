#ifndef BINFLEET_CORE_COLUMN_H_
#define BINFLEET_CORE_COLUMN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "core/portable.h"

namespace binfleet {

// The numbers are those of binfleet.v1.Array.Type.
enum class ColumnType : uint8_t {
  kNone = 0,
  kFloat64 = 1,
  kFloat32 = 2,
  kInt64 = 3,
  kInt32 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kUint64 = 7,
  kUint32 = 8,
  kUint16 = 9,
  kUint8 = 10,
};

// Calls `visit` with a zero of the C++ type that `type` names.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <typename Visitor>
BF_HOST_DEVICE inline auto VisitType(ColumnType type, const Visitor& visit) {
  // clang-format off
  switch (type) {
    case ColumnType::kFloat64: return visit(double{});
    case ColumnType::kFloat32: return visit(float{});
    case ColumnType::kInt64:   return visit(int64_t{});
    case ColumnType::kInt32:   return visit(int32_t{});
    case ColumnType::kInt16:   return visit(int16_t{});
    case ColumnType::kInt8:    return visit(int8_t{});
    case ColumnType::kUint64:  return visit(uint64_t{});
    case ColumnType::kUint32:  return visit(uint32_t{});
    case ColumnType::kUint16:  return visit(uint16_t{});
    default:                   return visit(uint8_t{});
  }
  // clang-format on
}

template <typename T>
concept Number = std::is_arithmetic_v<T> && sizeof(T) <= 8;

template <Number T>
constexpr ColumnType TypeOf() {
  const ColumnType widest = std::is_floating_point_v<T> ? ColumnType::kFloat64
                            : std::is_signed_v<T>       ? ColumnType::kInt64
                                                        : ColumnType::kUint64;
  return static_cast<ColumnType>(static_cast<int>(widest) + std::countr_zero(8 / sizeof(T)));
}

BF_HOST_DEVICE inline size_t SizeOf(ColumnType type) {
  return VisitType(type, [](auto zero) { return sizeof(zero); });
}

// A view of contiguous, aligned numbers; or one number that stands for every row; or nothing.
struct Column {
  // NOLINTBEGIN(google-explicit-constructor): a fill reads best as a list of plain values.
  Column() = default;
  Column(ColumnType type, const void* data, size_t size, bool on_device = false)
      : type(type), on_device(on_device), data(data), size(size) {}
  template <Number T>
  Column(std::span<T> values) : Column(TypeOf<T>(), values.data(), values.size()) {}
  template <Number T>
  Column(const std::vector<T>& values) : Column(TypeOf<T>(), values.data(), values.size()) {}
  template <Number T>
  Column(T value) : scalar(true) {
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double,
                                    std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;
    type = TypeOf<Wide>();
    bits = BitCast<uint64_t>(static_cast<Wide>(value));
  }
  // NOLINTEND(google-explicit-constructor)

  BF_HOST_DEVICE bool present() const { return type != ColumnType::kNone; }
  BF_HOST_DEVICE bool is_array() const { return present() && !scalar; }
  BF_HOST_DEVICE bool is_float() const {
    return type == ColumnType::kFloat64 || type == ColumnType::kFloat32;
  }
  size_t bytes() const { return is_array() ? size * SizeOf(type) : 0; }

  // The value in `row`, converted as static_cast does. The column must be present.
  template <typename T>
  BF_HOST_DEVICE T At(size_t row) const {
    if (scalar) {
      if (type == ColumnType::kFloat64) return static_cast<T>(BitCast<double>(bits));
      if (type == ColumnType::kInt64) return static_cast<T>(BitCast<int64_t>(bits));
      return static_cast<T>(bits);
    }
    return VisitType(type, [this, row](auto zero) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 values are numbers.
      return static_cast<T>(static_cast<const decltype(zero)*>(data)[row]);
    });
  }

  // Values [first, first + count) of an array. Anything else is returned as it is.
  Column Slice(size_t first, size_t count) const {
    if (!is_array()) return *this;
    return {type, static_cast<const char*>(data) + first * SizeOf(type), count, on_device};
  }

  ColumnType type = ColumnType::kNone;
  bool scalar = false;     // Then `bits` holds a float64, an int64 or a uint64.
  bool on_device = false;  // `data` points to GPU memory.
  const void* data = nullptr;
  size_t size = 0;
  uint64_t bits = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_COLUMN_H_
