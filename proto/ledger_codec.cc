#include "proto/ledger_codec.h"

#include <memory>
#include <utility>

#include "core/status.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

absl::StatusOr<FilledHistogram> DecodeFilled(const v1::FilledHistogram& message) {
  BF_RETURN_IF_ERROR(CheckText("a histogram's name", message.name()));
  FilledHistogram filled = {.name = message.name()};
  for (const v1::FilledHistogram::Labels& axis : message.axes()) {
    std::vector<Label>& labels = filled.labels.emplace_back();
    labels.assign(axis.integers().begin(), axis.integers().end());
    labels.insert(labels.end(), axis.texts().begin(), axis.texts().end());
  }
  return filled;
}

void EncodeFilled(const FilledHistogram& filled, v1::FilledHistogram& message) {
  message.set_name(filled.name);
  for (const std::vector<Label>& labels : filled.labels) {
    v1::FilledHistogram::Labels& axis = *message.add_axes();
    for (const Label& label : labels) {
      if (const auto* text = std::get_if<std::string>(&label)) {
        axis.add_texts(*text);
      } else {
        axis.add_integers(std::get<int64_t>(label));
      }
    }
  }
}

void EncodeField(const NumberField& field, v1::NamedNumber& message) {
  message.set_name(field.name);
  message.mutable_shape()->Add(field.shape.begin(), field.shape.end());
  message.set_integer(field.integer);
}

NumberFields DecodeFields(const v1::NumberFields& message) {
  NumberFields fields;
  for (const v1::NamedNumber& field : message.fields()) {
    fields.push_back({field.name(), field.integer(), {field.shape().begin(), field.shape().end()}});
  }
  return fields;
}

size_t AppendNumbers(const TaskNumbers& numbers, LedgerTables& declared, v1::LedgerPart& part,
                     v1::LedgerEntry::Contents& contents) {
  if (numbers.empty()) return 0;
  const size_t known = declared.number_fields.size();
  contents.set_number_fields(declared.number_fields.Number(numbers.fields) + 1);
  contents.set_numbers(numbers.values);
  if (contents.number_fields() <= known) return 0;
  v1::NumberFields& declaration = *part.add_new_number_fields();
  for (const NumberField& field : *numbers.fields) EncodeField(field, *declaration.add_fields());
  return declaration.ByteSizeLong();
}

// False if the table has it already.
template <typename Value>
bool Declare(Value value, SharedTable<Value>& table) {
  const size_t known = table.size();
  return table.Number(std::make_shared<const Value>(std::move(value))) == known;
}

absl::Status DeclareAll(const v1::LedgerPart& part, LedgerTables& declared) {
  for (const v1::FilledHistogram& message : part.new_histograms()) {
    BF_ASSIGN_OR_RETURN(FilledHistogram filled, DecodeFilled(message));
    if (!Declare(std::move(filled), declared.histograms)) {
      return Invalid("a ledger declares histogram '", message.name(), "' twice");
    }
  }
  for (const v1::NumberFields& message : part.new_number_fields()) {
    if (!Declare(DecodeFields(message), declared.number_fields)) {
      return Invalid("a ledger declares the same fields of numbers twice");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TaskContents> DecodeContents(const v1::LedgerEntry::Contents& message,
                                            const LedgerTables& declared) {
  TaskContents contents = {
      .summary = message.summary(), .fingerprint = message.fingerprint(), .run = message.run()};
  for (const uint32_t number : message.histograms()) {
    if (number >= declared.histograms.size()) {
      return Invalid("a ledger has no histogram number ", number);
    }
    contents.histograms.push_back(declared.histograms[number]);
  }
  const uint32_t fields = message.number_fields();
  if (fields > declared.number_fields.size()) {
    return Invalid("a ledger has no fields of numbers ", fields);
  }
  if (fields != 0) contents.numbers = {declared.number_fields[fields - 1], message.numbers()};
  return contents;
}

}  // namespace

v1::NamedNumber ToProto(const NamedNumber& number) {
  v1::NamedNumber message;
  const auto* integers = std::get_if<std::vector<int64_t>>(&number.values);
  EncodeField({number.name, integers != nullptr, number.shape}, message);
  if (integers != nullptr) {
    message.mutable_integers()->Add(integers->begin(), integers->end());
  } else {
    const auto& doubles = std::get<std::vector<double>>(number.values);
    message.mutable_doubles()->Add(doubles.begin(), doubles.end());
  }
  return message;
}

absl::StatusOr<NamedNumber> FromProto(const v1::NamedNumber& message) {
  NamedNumber number = {.name = message.name(),
                        .shape = {message.shape().begin(), message.shape().end()}};
  if (!message.integer() && message.integers().empty()) {
    number.values = std::vector<double>(message.doubles().begin(), message.doubles().end());
  } else if (message.doubles().empty()) {
    number.values = std::vector<int64_t>(message.integers().begin(), message.integers().end());
  } else {
    return Invalid("the number '", message.name(), "' has both integers and doubles");
  }
  return number;
}

v1::TaskOptions ToProto(const TaskOptions& options) {
  v1::TaskOptions message;
  message.set_allow_changes(options.allow_changes);
  message.set_fingerprint(options.fingerprint);
  message.set_run(options.run);
  message.set_location(options.location);
  message.set_partial(options.partial);
  message.set_former_name(options.former_name);
  return message;
}

TaskOptions FromProto(const v1::TaskOptions& message) {
  return {.allow_changes = message.allow_changes(),
          .fingerprint = message.fingerprint(),
          .run = message.run(),
          .location = message.location(),
          .partial = message.partial(),
          .former_name = message.former_name()};
}

size_t AppendDeclaration(const std::shared_ptr<const FilledHistogram>& filled,
                         LedgerTables& declared, v1::LedgerPart& part) {
  const size_t known = declared.histograms.size();
  if (declared.histograms.Number(filled) < known) return 0;
  v1::FilledHistogram& declaration = *part.add_new_histograms();
  EncodeFilled(*filled, declaration);
  return declaration.ByteSizeLong();
}

size_t AppendEntry(const LedgerEntry& entry, LedgerTables& declared, v1::LedgerPart& part) {
  v1::LedgerEntry& message = *part.add_entries();
  *message.mutable_key() = ToProto(entry.key);
  message.set_location(entry.location);
  message.set_source(entry.source);
  size_t bytes = 0;
  if (entry.contents) {
    v1::LedgerEntry::Contents& contents = *message.mutable_contents();
    for (const auto& filled : entry.contents->histograms) {
      bytes += AppendDeclaration(filled, declared, part);
      contents.add_histograms(declared.histograms.Number(filled));
    }
    contents.set_summary(entry.contents->summary);
    contents.set_fingerprint(entry.contents->fingerprint);
    contents.set_run(entry.contents->run);
    bytes += AppendNumbers(entry.contents->numbers, declared, part, contents);
  }
  return bytes + message.ByteSizeLong();
}

absl::StatusOr<std::vector<LedgerEntry>> FromProto(const v1::LedgerPart& part,
                                                   LedgerTables& declared) {
  BF_RETURN_IF_ERROR(DeclareAll(part, declared));
  std::vector<LedgerEntry> entries;
  for (const v1::LedgerEntry& message : part.entries()) {
    LedgerEntry& entry = entries.emplace_back();
    entry = {.key = FromProto(message.key()),
             .location = message.location(),
             .source = message.source()};
    if (!message.has_contents()) continue;
    BF_ASSIGN_OR_RETURN(entry.contents, DecodeContents(message.contents(), declared));
  }
  return entries;
}

}  // namespace binfleet
