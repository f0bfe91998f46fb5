// Columns and cells, to and from their messages. A view lives as long as its message.
#ifndef BINFLEET_PROTO_COLUMN_CODEC_H_
#define BINFLEET_PROTO_COLUMN_CODEC_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "binfleet/v1/batch.pb.h"
#include "core/fill.h"
#include "core/layout.h"

namespace binfleet {

// The size at which gRPC moves messages fastest.
inline constexpr size_t kBatchBytes = size_t{1} << 20;

absl::StatusOr<Column> ViewArray(const v1::Array& message);

// Refuses strings. A message with no values gives an absent column.
absl::StatusOr<Column> ViewNumbers(const v1::Column& message);

absl::StatusOr<Fill> ViewFill(const v1::Events& message);

// Refuses bytes that are not a whole number of the layout's cells.
absl::StatusOr<std::span<const Word>> ViewCells(const std::string& bytes, const Layout& layout);

// Protobuf's strings are aligned for any of our types.
template <typename T>
std::span<const T> ViewAs(const std::string& bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

template <typename T>
void AppendBytes(std::span<T> values, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

// Makes room for `count` more values, and returns where they go.
void* GrowArray(ColumnType type, size_t count, v1::Array& message);

// Copies a host column. An absent one leaves the message with no values.
void SetColumn(const Column& column, v1::Column& message);

}  // namespace binfleet

#endif  // BINFLEET_PROTO_COLUMN_CODEC_H_
