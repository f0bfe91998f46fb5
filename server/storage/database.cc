#include "server/storage/database.h"

#include "core/status.h"

namespace binfleet {

absl::StatusOr<std::optional<uint64_t>> Database::QueryNumber(std::string_view sql, Values values) {
  std::optional<uint64_t> number;
  BF_RETURN_IF_ERROR(Query(sql, values, [&number](const Row& row) {
    number = row.Number(0);
    return absl::OkStatus();
  }));
  return number;
}

absl::Status Database::Parse(const Row& row, int column,
                             google::protobuf::MessageLite& message) const {
  if (message.ParseFromString(row.Bytes(column))) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(name(), " is damaged: a row is malformed"));
}

}  // namespace binfleet
