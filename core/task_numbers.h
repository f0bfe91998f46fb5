// Named numbers that a ledger keeps with a task, such as its cutflow or its sum of weights.
#ifndef BINFLEET_CORE_TASK_NUMBERS_H_
#define BINFLEET_CORE_TASK_NUMBERS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

// A single number, or an array of them in C order.
struct NamedNumber {
  std::string name;
  std::variant<std::vector<int64_t>, std::vector<double>> values;
  std::vector<uint32_t> shape;  // Empty for a single number.

  bool operator==(const NamedNumber&) const = default;
};

// A NamedNumber without its values.
struct NumberField {
  std::string name;
  bool integer = false;
  std::vector<uint32_t> shape;

  auto operator<=>(const NumberField&) const = default;
};

using NumberFields = std::vector<NumberField>;  // Sorted by name.

// The numbers of one ledger entry. Most tasks of a book have the same fields, and share them.
struct TaskNumbers {
  bool empty() const { return fields == nullptr; }
  bool Has(const std::string& name) const;

  std::shared_ptr<const NumberFields> fields;
  std::string values;  // 8 little-endian bytes for each, field by field.
};

// Refuses a name that comes twice, a shape that does not match, and what passes the limits.
absl::StatusOr<TaskNumbers> PackNumbers(std::vector<NamedNumber> numbers);
// Makes the same checks of numbers that come packed from a file or a client.
absl::Status CheckNumbers(const TaskNumbers& numbers);

// The functions below take checked numbers.

std::vector<NamedNumber> UnpackNumbers(const TaskNumbers& numbers);

// Says how a number that both have differs, if one does. Integers must be equal. Doubles may differ
// by a few float32 roundings of the largest in their array.
std::optional<std::string> FindDifference(const TaskNumbers& counted, const TaskNumbers& repeat);

// Those of `repeat` whose names `counted` lacks.
TaskNumbers WithoutNamesOf(const TaskNumbers& repeat, const TaskNumbers& counted);

}  // namespace binfleet

#endif  // BINFLEET_CORE_TASK_NUMBERS_H_
