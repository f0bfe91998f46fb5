#include "client/formats/rows/plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/status.h"

namespace binfleet {
namespace {

using Type = CsvRequest::Type;

Type TypeFor(const Axis& axis) {
  if (axis.is_continuous()) return Type::kReal;
  if (axis.kind == AxisKind::kStrCategory) return Type::kText;
  return axis.kind == AxisKind::kBoolean ? Type::kBoolean : Type::kInteger;
}

}  // namespace

absl::StatusOr<FillPlan> FillPlan::Create(const Book& book, const FillColumns& columns) {
  const std::set<std::string> chosen(columns.histograms.begin(), columns.histograms.end());
  for (const std::string& name : chosen) BF_RETURN_IF_ERROR(book.FindLayout(name).status());
  FillPlan plan;
  for (const Booking& booking : book.histograms()) {
    if (chosen.empty() || chosen.contains(booking.name)) {
      BF_RETURN_IF_ERROR(plan.AddTarget(booking, columns));
    } else {
      plan.whole_book_ = false;
    }
  }
  const auto takes_sample = [](const Target& target) { return target.sample.has_value(); };
  if (columns.sample && std::ranges::none_of(plan.targets_, takes_sample)) {
    return Invalid("--sample is for mean storages, and none of the histograms has one");
  }
  return plan;
}

absl::Status FillPlan::AddTarget(const Booking& booking, const FillColumns& columns) {
  const std::string histogram = absl::StrCat("histogram '", booking.name, "'");
  Target target = {.histogram = booking.name};
  for (const Axis& axis : booking.spec.axes) {
    if (axis.name.empty()) {
      return Invalid("axis ", target.axes.size(), " of ", histogram,
                     " has no name, so no column can match it");
    }
    target.axes.push_back(Request({axis.name, TypeFor(axis), "an axis of " + histogram}));
  }
  if (columns.weight && booking.spec.storage == Storage::kInt64) {
    target.weight = Request({*columns.weight, Type::kInteger, "the weight of int64 " + histogram});
  } else if (columns.weight) {
    target.weight = Request({*columns.weight, Type::kReal, "the weight"});
  }
  if (IsMean(booking.spec.storage)) {
    if (!columns.sample) return Invalid(histogram, " holds means, so it needs --sample COLUMN");
    target.sample = Request({*columns.sample, Type::kReal, "the sample"});
  }
  targets_.push_back(std::move(target));
  return absl::OkStatus();
}

size_t FillPlan::Request(CsvRequest request) {
  for (size_t i = 0; i < requests_.size(); ++i) {
    if (requests_[i].name == request.name && requests_[i].type == request.type) return i;
  }
  requests_.push_back(std::move(request));
  return requests_.size() - 1;
}

std::vector<std::string> FillPlan::histograms() const {
  std::vector<std::string> names;
  names.reserve(targets_.size());
  for (const Target& target : targets_) names.push_back(target.histogram);
  return names;
}

std::string FillPlan::DescribeColumns(const CsvHeader& header, bool with_histograms) const {
  std::set<std::string> parts;
  for (const Target& target : targets_) {
    if (with_histograms && !whole_book_) parts.insert("hist=" + target.histogram);
    if (target.weight) parts.insert(absl::StrCat("weight=", header.positions[*target.weight]));
    if (target.sample) parts.insert(absl::StrCat("sample=", header.positions[*target.sample]));
  }
  std::string text;
  for (const std::string& part : parts) absl::StrAppend(&text, part.size(), ":", part);
  return text;
}

absl::Status FillPlan::AddRows(const CsvReader& reader, Task& task) const {
  for (size_t i = 0; i < targets_.size(); ++i) {
    std::vector<Coordinate> columns;
    for (const size_t request : RequestsOf(i)) columns.push_back(reader.Values(request));
    BF_RETURN_IF_ERROR(AddRows(i, reader.rows(), std::move(columns), task));
  }
  return absl::OkStatus();
}

std::vector<size_t> FillPlan::RequestsOf(size_t histogram) const {
  const Target& target = targets_[histogram];
  std::vector<size_t> requests = target.axes;
  if (target.weight) requests.push_back(*target.weight);
  if (target.sample) requests.push_back(*target.sample);
  return requests;
}

absl::Status FillPlan::AddRows(size_t histogram, size_t rows, std::vector<Coordinate> columns,
                               Task& task) const {
  if (rows == 0) return absl::OkStatus();
  const Target& target = targets_[histogram];
  std::vector<uint8_t> ones;
  Fill fill;
  if (target.sample) fill.sample = columns.back().values;
  if (target.weight) {
    fill.weight = columns[target.axes.size()].values;
  } else if (target.axes.empty()) {
    ones.resize(rows, 1);  // Nothing else says how many rows there are.
    fill.weight = ones;
  }
  columns.resize(target.axes.size());
  fill.coordinates = std::move(columns);
  return task.Add(target.histogram, fill);
}

}  // namespace binfleet
