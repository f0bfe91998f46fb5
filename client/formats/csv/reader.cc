#include "client/formats/csv/reader.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/formats/io/number.h"
#include "core/label.h"
#include "core/status.h"

namespace binfleet {

using Type = CsvRequest::Type;

CsvReader::CsvReader(const std::string& name, const CsvHeader& header,
                     std::span<const CsvRequest> requests, char decimal)
    : name_(name),
      header_(header),
      decimal_mark_({header.separator, decimal}),
      parser_(name, header.separator, header.comments, header.line,
              [this](const CsvRow& row) { return AddRow(row); }) {
  for (size_t i = 0; i < requests.size(); ++i) {
    buffers_.push_back({.request = requests[i], .position = header.positions[i]});
  }
}

absl::Status CsvReader::Finish() {
  BF_RETURN_IF_ERROR(parser_.Finish());
  return decimal_mark_.Finish(name_);
}

Coordinate CsvReader::Values(size_t request) const {
  const Buffer& buffer = buffers_[request];
  if (buffer.request.type == Type::kReal) return buffer.reals;
  if (buffer.request.type == Type::kText) return {buffer.labels, buffer.integers};
  return buffer.integers;
}

void CsvReader::Clear() {
  for (Buffer& buffer : buffers_) {
    buffer.reals.clear();
    buffer.integers.clear();
    buffer.labels.clear();
    buffer.codes.clear();
  }
  rows_ = 0;
}

absl::Status CsvReader::AddRow(const CsvRow& row) {
  // In a file of one column, "" is how a missing value is written, and not an empty row.
  const bool missing_value = header_.names.size() == 1 && row.fields.size() == 1;
  if (row.comment) return CheckComment(row.fields[0]);
  const bool is_header =
      row.line == header_.line &&
      (!header_.comments || std::equal(row.fields.begin(), row.fields.end(), header_.names.begin(),
                                       header_.names.end()));
  if (is_header || (row.empty() && !missing_value)) return absl::OkStatus();
  BF_RETURN_IF_ERROR(CheckShape(row));
  for (Buffer& buffer : buffers_) {
    const absl::Status status =
        buffer.request.type == Type::kText ? AddLabel(row, buffer) : AddNumber(row, buffer);
    if (status.ok()) continue;
    return Invalid("column '", header_.names[buffer.position], "', for ", buffer.request.purpose,
                   ": ", QuoteField(row.fields[buffer.position]), " ", status.message());
  }
  ++rows_;
  return absl::OkStatus();
}

// Joined files bring their headers along as comments.
absl::Status CsvReader::CheckComment(absl::string_view text) const {
  const std::vector<std::string> words =
      absl::StrSplit(text, absl::ByAnyChar(" \t,;|"), absl::SkipEmpty());
  if (words == header_.names || !std::ranges::is_permutation(words, header_.names)) {
    return absl::OkStatus();
  }
  return Invalid("the comment names the columns in another order; fill joined files one by one");
}

absl::Status CsvReader::CheckShape(const CsvRow& row) const {
  const auto is_first_label = [](const Buffer& buffer) {
    return buffer.position == 0 && buffer.request.type == Type::kText;
  };
  if (header_.comments && absl::StartsWith(row.fields[0], "#") &&
      std::ranges::none_of(buffers_, is_first_label)) {
    return Invalid("the line could be a row or a comment; start a comment with '# '");
  }
  const size_t fields = row.fields.size();
  if (fields != header_.names.size()) {
    const bool commas = fields > header_.names.size() && header_.separator == ',';
    const char* advice = header_.names.size() == 1 ? "; for decimal commas, pass --decimal comma"
                                                   : "; a value with a comma needs quotes";
    const std::string header =
        header_.comments ? "the first row" : absl::StrCat("the header on line ", header_.line);
    return Invalid("the row has ", fields, fields == 1 ? " field" : " fields", ", but ", header,
                   " has ", header_.names.size(), commas ? advice : "");
  }
  if (std::equal(row.fields.begin(), row.fields.end(), header_.names.begin())) {
    return Invalid("the row repeats the header; fill joined files one by one");
  }
  return absl::OkStatus();
}

absl::Status CsvReader::AddNumber(const CsvRow& row, Buffer& buffer) {
  absl::string_view field = row.fields[buffer.position];
  if (field.empty()) return Invalid("is empty, and not a number");
  if (buffer.request.type == Type::kBoolean) {
    if (absl::EqualsIgnoreCase(field, "true")) field = "1";
    if (absl::EqualsIgnoreCase(field, "false")) field = "0";
    if (absl::ascii_isalpha(field[0])) return Invalid("is not true, false or an integer");
  }
  BF_ASSIGN_OR_RETURN(field, decimal_mark_.Normalize(field, row));
  if (buffer.request.type != Type::kReal) {
    BF_ASSIGN_OR_RETURN(buffer.integers.emplace_back(), ParseInteger(field));
    return absl::OkStatus();
  }
  const std::optional<double> value = ParseReal(field);
  if (!value) return Invalid("is not a number");
  buffer.reals.push_back(*value);
  return absl::OkStatus();
}

absl::Status CsvReader::AddLabel(const CsvRow& row, Buffer& buffer) {
  const absl::string_view field = row.fields[buffer.position];
  const auto [entry, added] = buffer.codes.try_emplace(field, buffer.labels.size());
  if (added) {
    BF_RETURN_IF_ERROR(CheckText("is a label that", field));
    buffer.labels.emplace_back(field);
  }
  buffer.integers.push_back(entry->second);
  return absl::OkStatus();
}

}  // namespace binfleet
