#include "proto/column_codec.h"

#include <utility>
#include <vector>

#include "core/status.h"

namespace binfleet {
namespace {

template <typename T>
Column ViewRepeated(const google::protobuf::RepeatedField<T>& values) {
  return std::span(values.data(), values.size());
}

absl::StatusOr<Coordinate> ViewValues(const v1::Column& message) {
  if (message.has_text()) return Coordinate(message.text());
  if (!message.has_strings()) {
    BF_ASSIGN_OR_RETURN(const Column numbers, ViewNumbers(message));
    return Coordinate(numbers);
  }
  const v1::Strings& strings = message.strings();
  Column codes;
  if (strings.has_codes()) {
    BF_ASSIGN_OR_RETURN(codes, ViewArray(strings.codes()));
  }
  return Coordinate({strings.values().begin(), strings.values().end()}, codes);
}

}  // namespace

absl::StatusOr<Column> ViewArray(const v1::Array& message) {
  if (message.type() == v1::Array::TYPE_UNSPECIFIED || !v1::Array::Type_IsValid(message.type())) {
    return Invalid("an array's type is unset or unknown");
  }
  const auto type = static_cast<ColumnType>(message.type());
  const std::string& data = message.data();
  if (data.size() % SizeOf(type) != 0) {
    return Invalid("an array is truncated: ", data.size(), " bytes are not a whole number of ",
                   SizeOf(type), "-byte values");
  }
  return Column(type, data.data(), data.size() / SizeOf(type));
}

absl::StatusOr<Column> ViewNumbers(const v1::Column& message) {
  switch (message.values_case()) {
    case v1::Column::kArray:
      return ViewArray(message.array());
    case v1::Column::kNumbers:
      return ViewRepeated(message.numbers().values());
    case v1::Column::kIntegers:
      return ViewRepeated(message.integers().values());
    case v1::Column::kNumber:
      return Column(message.number());
    case v1::Column::kInteger:
      return Column(message.integer());
    case v1::Column::VALUES_NOT_SET:
      return Column();
    default:
      return Invalid("weights and samples must be numbers, not strings");
  }
}

absl::StatusOr<Fill> ViewFill(const v1::Events& message) {
  Fill fill;
  for (const v1::Column& column : message.columns()) {
    absl::StatusOr<Coordinate> coordinate = ViewValues(column);
    if (!coordinate.ok()) return Annotate(coordinate.status(), "column ", fill.coordinates.size());
    coordinate->axis = column.axis();
    coordinate->each = column.each();
    fill.coordinates.push_back(*std::move(coordinate));
  }
  BF_ASSIGN_OR_RETURN(fill.weight, ViewNumbers(message.weight()));
  BF_ASSIGN_OR_RETURN(fill.sample, ViewNumbers(message.sample()));
  return fill;
}

absl::StatusOr<std::span<const Word>> ViewCells(const std::string& bytes, const Layout& layout) {
  if (bytes.size() % layout.cell_bytes() != 0) {
    return Invalid("cells are truncated: ", bytes.size(), " bytes are not a whole number of ",
                   layout.cell_bytes(), "-byte cells");
  }
  return ViewAs<Word>(bytes);
}

void* GrowArray(ColumnType type, size_t count, v1::Array& message) {
  message.set_type(static_cast<v1::Array::Type>(type));
  std::string& data = *message.mutable_data();
  const size_t before = data.size();
  data.resize(before + count * SizeOf(type));
  return data.data() + before;
}

void SetColumn(const Column& column, v1::Column& message) {
  if (column.is_array()) {
    message.mutable_array()->set_type(static_cast<v1::Array::Type>(column.type));
    message.mutable_array()->mutable_data()->assign(static_cast<const char*>(column.data),
                                                    column.bytes());
  } else if (column.is_float()) {
    message.set_number(column.At<double>(0));
  } else if (column.type == ColumnType::kUint64 && column.bits > INT64_MAX) {
    message.set_number(column.At<double>(0));  // Only weights and samples get this large.
  } else if (column.present()) {
    message.set_integer(column.At<int64_t>(0));
  }
}

}  // namespace binfleet
