#include "client/formats/rows/columnar_reader.h"

#include <cstring>
#include <utility>
#include <vector>

#include "core/status.h"

namespace binfleet {
namespace {

const char* WireType(CsvRequest::Type type) {
  if (type == CsvRequest::Type::kReal) return "real";
  return type == CsvRequest::Type::kText ? "text" : "integer";
}

template <typename Number>
std::vector<Number> ToNumbers(const std::string& bytes) {
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  std::memcpy(numbers.data(), bytes.data(), numbers.size() * sizeof(Number));
  return numbers;
}

}  // namespace

absl::StatusOr<ColumnarReader> ColumnarReader::Open(PythonHelper& python, Magic format,
                                                    const std::string& path,
                                                    const std::optional<std::string>& tree,
                                                    const FillPlan& plan) {
  const char* subject = format == Magic::kRoot ? "a ROOT file" : "Parquet";
  BF_ASSIGN_OR_RETURN(const PythonHelper::Message table,
                      python.Ask(subject, {"open", MagicName(format), path, tree.value_or("")}));
  ColumnarReader reader(python, plan);
  reader.tree_ = table.at(1);
  reader.entries_ = std::stoull(table.at(2));
  reader.header_.names.assign(table.begin() + 3, table.end());
  BF_RETURN_IF_ERROR(PlaceColumns(plan.requests(), reader.header_));
  return reader;
}

absl::Status ColumnarReader::AddAll(Task& task, const std::function<void(uint64_t)>& progress) {
  PythonHelper::Message request = {"read"};
  const size_t histograms = plan_.histograms().size();
  for (size_t i = 0; i < histograms; ++i) {
    std::string& columns = request.emplace_back();
    for (const size_t one : plan_.RequestsOf(i)) {
      absl::StrAppend(&columns, header_.positions[one], ":", WireType(plan_.requests()[one].type),
                      " ");
    }
  }
  BF_ASSIGN_OR_RETURN(PythonHelper::Message answer, python_.Ask("the file", request));
  while (answer[0] != "done") {
    if (answer[0] == "progress") {
      progress(std::stoull(answer.at(1)));
    } else {
      BF_RETURN_IF_ERROR(AddRows(answer, task));
    }
    BF_ASSIGN_OR_RETURN(answer, python_.Receive());
  }
  return absl::OkStatus();
}

absl::Status ColumnarReader::AddRows(const PythonHelper::Message& message, Task& task) const {
  const size_t histogram = std::stoull(message.at(1));
  const size_t rows = std::stoull(message.at(2));
  // The columns view these. An inner vector's numbers stay in place as the outer one grows.
  std::vector<std::vector<double>> reals;
  std::vector<std::vector<int64_t>> integers;
  std::vector<Coordinate> columns;
  size_t next = 3;
  for (const size_t request : plan_.RequestsOf(histogram)) {
    const CsvRequest::Type type = plan_.requests()[request].type;
    if (type == CsvRequest::Type::kReal) {
      columns.emplace_back(reals.emplace_back(ToNumbers<double>(message.at(next++))));
      continue;
    }
    columns.emplace_back(integers.emplace_back(ToNumbers<int64_t>(message.at(next++))));
    if (type != CsvRequest::Type::kText) continue;
    for (std::string& label : columns.back().strings.emplace(std::stoull(message.at(next++)))) {
      label = message.at(next++);
    }
  }
  return plan_.AddRows(histogram, rows, std::move(columns), task);
}

}  // namespace binfleet
