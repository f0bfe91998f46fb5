#include "core/task_numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/label.h"
#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr size_t kValueBytes = 8;
// Relative to the largest magnitude in an array, as a task's summary has it for a total weight.
constexpr double kNumberTolerance = 2e-6;

// Saturates just past the limit.
uint64_t CountValues(const std::vector<uint32_t>& shape) {
  uint64_t count = 1;
  for (const uint32_t extent : shape) count = std::min<uint64_t>(count * extent, kMaxNumbers + 1);
  return count;
}

struct PackedNumber {
  size_t size() const { return values.size() / kValueBytes; }
  template <typename Value>
  Value At(size_t i) const {
    Value value;
    std::memcpy(&value, &values[i * kValueBytes], kValueBytes);
    return value;
  }
  double DoubleAt(size_t i) const {
    return field->integer ? static_cast<double>(At<int64_t>(i)) : At<double>(i);
  }
  std::string TextAt(size_t i) const {
    return field->integer ? absl::StrCat(At<int64_t>(i)) : absl::StrFormat("%.9g", At<double>(i));
  }
  template <typename Value>
  std::vector<Value> All() const {
    std::vector<Value> all(size());
    for (size_t i = 0; i < all.size(); ++i) all[i] = At<Value>(i);
    return all;
  }

  const NumberField* field;
  std::string_view values;
};

std::vector<PackedNumber> SplitNumbers(const TaskNumbers& numbers) {
  std::vector<PackedNumber> split;
  if (numbers.empty()) return split;
  std::string_view rest = numbers.values;
  for (const NumberField& field : *numbers.fields) {
    split.push_back({&field, rest.substr(0, CountValues(field.shape) * kValueBytes)});
    rest.remove_prefix(split.back().values.size());
  }
  return split;
}

std::optional<std::string> CompareNumber(const PackedNumber& then, const PackedNumber& now) {
  const std::string& name = then.field->name;
  if (then.field->shape != now.field->shape) {
    return absl::StrCat("the number '", name, "' had another shape");
  }
  double largest = 0;
  for (size_t i = 0; i < then.size(); ++i) {
    if (std::isfinite(then.DoubleAt(i))) largest = std::max(largest, std::abs(then.DoubleAt(i)));
  }
  for (size_t i = 0; i < then.size(); ++i) {
    const double a = then.DoubleAt(i);
    const double b = now.DoubleAt(i);
    const bool same = then.field->integer && now.field->integer
                          ? then.At<int64_t>(i) == now.At<int64_t>(i)
                          : a == b || (std::isnan(a) && std::isnan(b)) ||
                                std::abs(a - b) <= kNumberTolerance * largest;
    if (same) continue;
    return absl::StrCat(then.field->shape.empty() ? "" : "an element of ", "the number '", name,
                        "' was ", then.TextAt(i), " then, and is ", now.TextAt(i), " now");
  }
  return std::nullopt;
}

}  // namespace

bool TaskNumbers::Has(const std::string& name) const {
  return !empty() && std::ranges::binary_search(*fields, name, {}, &NumberField::name);
}

absl::StatusOr<TaskNumbers> PackNumbers(std::vector<NamedNumber> numbers) {
  TaskNumbers packed;
  if (numbers.empty()) return packed;
  std::ranges::sort(numbers, {}, &NamedNumber::name);
  NumberFields fields;
  for (NamedNumber& number : numbers) {
    const auto append = [&packed](const auto& values) {
      packed.values.append(reinterpret_cast<const char*>(values.data()),
                           values.size() * kValueBytes);
      return values.size();
    };
    const size_t count = std::visit(append, number.values);
    if (std::min(count, kMaxNumbers + 1) != CountValues(number.shape)) {
      return Invalid("the number '", number.name, "' has ", count,
                     " values, which its shape does not call for");
    }
    fields.push_back({std::move(number.name),
                      std::holds_alternative<std::vector<int64_t>>(number.values),
                      std::move(number.shape)});
  }
  packed.fields = std::make_shared<const NumberFields>(std::move(fields));
  BF_RETURN_IF_ERROR(CheckNumbers(packed));
  return packed;
}

absl::Status CheckNumbers(const TaskNumbers& numbers) {
  if (numbers.empty()) {
    return numbers.values.empty() ? absl::OkStatus() : Invalid("its numbers have no names");
  }
  uint64_t values = 0;
  uint64_t name_bytes = 0;
  const std::string* previous = nullptr;
  for (const NumberField& field : *numbers.fields) {
    if (field.name.empty()) return Invalid("a number's name is empty");
    BF_RETURN_IF_ERROR(CheckText("a number's name", field.name));
    if (previous != nullptr && *previous >= field.name) {
      return Invalid("the number '", field.name, "' comes twice, or out of order");
    }
    if (field.shape.size() > kMaxAxes) {
      return Invalid("the number '", field.name, "' has more dimensions than ", kMaxAxes);
    }
    previous = &field.name;
    values += CountValues(field.shape);
    name_bytes += field.name.size();
    if (values > kMaxNumbers || numbers.fields->size() > kMaxNumbers) {
      return Invalid("with '", field.name, "', a task has more numbers than the limit of ",
                     kMaxNumbers, "; keep a large array in a histogram");
    }
  }
  if (name_bytes > kMaxNumberNameBytes) {
    return Invalid("the names of a task's numbers take ", name_bytes, " bytes; the limit is ",
                   kMaxNumberNameBytes);
  }
  if (numbers.values.size() == values * kValueBytes) return absl::OkStatus();
  return Invalid("its numbers do not match their shapes");
}

std::vector<NamedNumber> UnpackNumbers(const TaskNumbers& numbers) {
  std::vector<NamedNumber> unpacked;
  for (const PackedNumber& number : SplitNumbers(numbers)) {
    NamedNumber& out = unpacked.emplace_back();
    out.name = number.field->name;
    out.shape = number.field->shape;
    if (number.field->integer) {
      out.values = number.All<int64_t>();
    } else {
      out.values = number.All<double>();
    }
  }
  return unpacked;
}

std::optional<std::string> FindDifference(const TaskNumbers& counted, const TaskNumbers& repeat) {
  const std::vector<PackedNumber> before = SplitNumbers(counted);
  auto then = before.begin();
  for (const PackedNumber& now : SplitNumbers(repeat)) {
    while (then != before.end() && then->field->name < now.field->name) ++then;
    if (then == before.end() || then->field->name != now.field->name) continue;
    if (auto difference = CompareNumber(*then, now)) return difference;
  }
  return std::nullopt;
}

TaskNumbers WithoutNamesOf(const TaskNumbers& repeat, const TaskNumbers& counted) {
  if (counted.empty()) return repeat;
  TaskNumbers rest;
  NumberFields fields;
  for (const PackedNumber& number : SplitNumbers(repeat)) {
    if (counted.Has(number.field->name)) continue;
    fields.push_back(*number.field);
    rest.values += number.values;
  }
  if (!fields.empty()) rest.fields = std::make_shared<const NumberFields>(std::move(fields));
  return rest;
}

}  // namespace binfleet
