#include "proto/ledger_codec.h"

#include <memory>
#include <set>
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

size_t AppendScope(const std::shared_ptr<const TaskScope>& scope, LedgerTables& declared,
                   v1::LedgerPart& part, v1::LedgerEntry& entry) {
  if (scope == nullptr) return 0;
  const size_t known = declared.scopes.size();
  entry.set_scope(declared.scopes.Number(scope) + 1);
  if (entry.scope() <= known) return 0;
  v1::TaskScope& declaration = *part.add_new_scopes();
  declaration.mutable_histograms()->Add(scope->histograms.begin(), scope->histograms.end());
  declaration.set_booker(scope->booker);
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
  for (const v1::TaskScope& message : part.new_scopes()) {
    TaskScope scope = {{message.histograms().begin(), message.histograms().end()},
                       message.booker()};
    if (!Declare(std::move(scope), declared.scopes))
      return Invalid("a ledger declares a scope twice");
  }
  return absl::OkStatus();
}

absl::StatusOr<FilledHistograms> LookUpHistograms(
    const google::protobuf::RepeatedField<uint32_t>& numbers, const LedgerTables& declared) {
  FilledHistograms histograms;
  histograms.reserve(numbers.size());
  for (const uint32_t number : numbers) {
    if (number >= declared.histograms.size()) {
      return Invalid("a ledger has no histogram number ", number);
    }
    histograms.push_back(declared.histograms[number]);
  }
  return histograms;
}

absl::StatusOr<TaskContents> DecodeContents(const v1::LedgerEntry::Contents& message,
                                            const LedgerTables& declared) {
  TaskContents contents = {
      .summary = message.summary(), .fingerprint = message.fingerprint(), .run = message.run()};
  BF_ASSIGN_OR_RETURN(contents.histograms, LookUpHistograms(message.histograms(), declared));
  BF_ASSIGN_OR_RETURN(contents.left_empty, LookUpHistograms(message.left_empty(), declared));
  const uint32_t fields = message.number_fields();
  if (fields > declared.number_fields.size()) {
    return Invalid("a ledger has no fields of numbers ", fields);
  }
  if (fields != 0) contents.numbers = {declared.number_fields[fields - 1], message.numbers()};
  return contents;
}

}  // namespace

AxisLabelsList ToProto(const LabelSelection& selection) {
  AxisLabelsList axes;
  for (const auto& [name, labels] : selection) {
    v1::AxisLabels& axis = *axes.Add();
    axis.set_axis(name);
    *axis.mutable_labels() = ToProto(BlockLabels(labels.begin(), labels.end())).labels();
  }
  return axes;
}

absl::StatusOr<LabelSelection> FromProto(const AxisLabelsList& axes) {
  LabelSelection selection;
  for (const v1::AxisLabels& axis : axes) {
    if (axis.axis().empty()) return Invalid("an axis's name is empty");
    BF_RETURN_IF_ERROR(CheckText("an axis's name", axis.axis()));
    std::set<Label>& labels = selection[axis.axis()];
    if (!labels.empty()) return Invalid("axis '", axis.axis(), "' is given twice");
    for (const v1::Label& label : axis.labels()) {
      if (label.value_case() == v1::Label::VALUE_NOT_SET) return Invalid("a label has no value");
      BF_RETURN_IF_ERROR(CheckText("a label", label.text()));
      labels.insert(label.has_text() ? Label(label.text()) : Label(label.integer()));
    }
    if (labels.empty()) return Invalid("no label is given for axis '", axis.axis(), "'");
  }
  return selection;
}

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
  message.set_booker(options.booker);
  return message;
}

TaskOptions FromProto(const v1::TaskOptions& message) {
  return {.allow_changes = message.allow_changes(),
          .fingerprint = message.fingerprint(),
          .run = message.run(),
          .location = message.location(),
          .partial = message.partial(),
          .former_name = message.former_name(),
          .booker = message.booker()};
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
  size_t bytes = AppendScope(entry.scope, declared, part, message);
  if (entry.contents) {
    v1::LedgerEntry::Contents& contents = *message.mutable_contents();
    for (const auto& filled : entry.contents->histograms) {
      bytes += AppendDeclaration(filled, declared, part);
      contents.add_histograms(declared.histograms.Number(filled));
    }
    for (const auto& filled : entry.contents->left_empty) {
      bytes += AppendDeclaration(filled, declared, part);
      contents.add_left_empty(declared.histograms.Number(filled));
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
  std::vector<LedgerEntry> entries;
  BF_RETURN_IF_ERROR(ForEachEntry(part, declared, [&entries](LedgerEntry entry) {
    entries.push_back(std::move(entry));
    return absl::OkStatus();
  }));
  return entries;
}

absl::Status ForEachEntry(const v1::LedgerPart& part, LedgerTables& declared,
                          absl::FunctionRef<absl::Status(LedgerEntry)> visit) {
  BF_RETURN_IF_ERROR(DeclareAll(part, declared));
  for (const v1::LedgerEntry& message : part.entries()) {
    LedgerEntry entry = {.key = FromProto(message.key()),
                         .location = message.location(),
                         .source = message.source()};
    if (message.has_contents()) {
      BF_ASSIGN_OR_RETURN(entry.contents, DecodeContents(message.contents(), declared));
    }
    const uint32_t scope = message.scope();
    if (scope > declared.scopes.size()) return Invalid("a ledger has no scope ", scope);
    if (scope != 0) entry.scope = declared.scopes[scope - 1];
    BF_RETURN_IF_ERROR(visit(std::move(entry)));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
