#include "client/formats/uhi/ledger_text.h"

#include <functional>
#include <memory>
#include <utility>

#include "absl/strings/escaping.h"
#include "client/formats/uhi/json_fields.h"
#include "core/ledger.h"
#include "core/ledger_tables.h"
#include "core/status.h"

namespace binfleet {
namespace {

template <typename Value>
using SharedList = std::vector<std::shared_ptr<const Value>>;

// What a file's entries refer to by position.
struct SharedLists {
  SharedList<FilledHistogram> filled;
  SharedList<NumberFields> number_fields;
  SharedList<TaskScope> scopes;
};

std::string JsonText(const std::function<void(JsonWriter&)>& write) {
  std::string text;
  JsonWriter json([&](absl::string_view piece) {
    absl::StrAppend(&text, piece);
    return absl::OkStatus();
  });
  write(json);
  json.Flush().IgnoreError();  // The sink cannot fail.
  return text;
}

void WriteKeyMembers(const TaskKey& key, JsonWriter& json) {
  json.Key("name").Value(key.name);
  if (!key.range) return;
  json.Key("start").Value(key.range->start);
  json.Key("stop").Value(key.range->stop);
}

void WriteFilled(const FilledHistogram& filled, JsonWriter& json) {
  json.BeginObject();
  json.Key("name").Value(filled.name);
  json.Key("labels").BeginArray();
  for (const std::vector<Label>& labels : filled.labels) {
    json.BeginArray();
    for (const Label& label : labels) json.Value(label);
    json.EndArray();
  }
  json.EndArray();
  json.EndObject();
}

void WriteNumberFields(const NumberFields& fields, JsonWriter& json) {
  json.BeginObject();
  json.Key("fields").BeginArray();
  for (const NumberField& field : fields) {
    json.BeginObject();
    json.Key("name").Value(field.name);
    json.Key("integer").Value(field.integer);
    json.Key("shape").BeginArray();
    for (const uint32_t extent : field.shape) json.Value(extent);
    json.EndArray();
    json.EndObject();
  }
  json.EndArray();
  json.EndObject();
}

void WriteScope(const TaskScope& scope, JsonWriter& json) {
  json.BeginObject();
  json.Key("histograms").BeginArray();
  for (const std::string& name : scope.histograms) json.Value(name);
  json.EndArray();
  json.EndObject();
}

template <typename Value>
std::string TableText(const SharedTable<Value>& table, void (*write)(const Value&, JsonWriter&)) {
  return JsonText([&](JsonWriter& json) {
    json.BeginArray();
    for (size_t i = 0; i < table.size(); ++i) write(*table[i], json);
    json.EndArray();
  });
}

void WriteEntry(const LedgerEntry& entry, const TaskScope& whole_file, LedgerTables& tables,
                JsonWriter& json) {
  json.BeginObject();
  WriteKeyMembers(entry.key, json);
  if (entry.location != 0) json.Key("location").Value(HashText(entry.location));
  if (entry.scope != nullptr && entry.scope->histograms != whole_file.histograms) {
    json.Key("scope").Value(tables.scopes.Number(entry.scope));
  }
  const auto write_list = [&](const char* key, const FilledHistograms& histograms) {
    json.Key(key).BeginArray();
    for (const auto& filled : histograms) json.Value(tables.histograms.Number(filled));
    json.EndArray();
  };
  if (entry.contents) {
    write_list("filled", entry.contents->histograms);
    if (!entry.contents->left_empty.empty()) write_list("left_empty", entry.contents->left_empty);
    json.Key("summary").Value(absl::Base64Escape(entry.contents->summary));
    json.Key("fingerprint").Value(HashText(entry.contents->fingerprint));
    if (const TaskNumbers& numbers = entry.contents->numbers; !numbers.empty()) {
      json.Key("number_fields").Value(tables.number_fields.Number(numbers.fields));
      json.Key("numbers").Value(absl::Base64Escape(numbers.values));
    }
  }
  json.EndObject();
}

// Each object is dropped once it is read, since a document takes many times the memory of its text.
absl::Status ForEachObject(const std::string& text,
                           const std::function<void(const nlohmann::json&, Fields&)>& visit) {
  using Json = nlohmann::json;
  absl::Status status;
  const auto take = [&](int depth, Json::parse_event_t event, const Json& object) {
    if (depth != 1 || event != Json::parse_event_t::object_end) return true;
    Fields fields(object, status);
    visit(object, fields);
    return false;
  };
  const Json rest = Json::parse(text, take, /*allow_exceptions=*/false);
  if (!rest.is_array() || !rest.empty()) return Invalid("it is not a list of objects");
  return status;
}

FilledHistogram ReadFilled(Fields& fields) {
  FilledHistogram filled = {fields.Get<std::string>("name")};
  for (const nlohmann::json& axis : fields.Array("labels")) {
    std::vector<Label>& labels = filled.labels.emplace_back();
    if (!axis.is_array()) fields.Fail("each of 'labels' must be a list");
    for (const nlohmann::json& label : axis) {
      int64_t integer = 0;
      if (label.is_string()) {
        labels.emplace_back(label.get<std::string>());
      } else if (Convert(label, integer) == nullptr) {
        labels.emplace_back(integer);
      } else {
        fields.Fail("a label must be a string or a 64-bit integer");
      }
    }
  }
  return filled;
}

NumberFields ReadNumberFields(Fields& fields) {
  NumberFields list;
  for (const nlohmann::json& object : fields.Array("fields")) {
    absl::Status status;
    Fields own(object, status);
    NumberField field = {own.Get<std::string>("name"), own.Get<bool>("integer")};
    for (const int64_t extent : own.List<int64_t>("shape")) {
      if (!std::in_range<uint32_t>(extent)) own.Fail("'shape' has the extent ", extent);
      field.shape.push_back(static_cast<uint32_t>(extent));
    }
    if (!status.ok()) fields.Fail(status.message());
    list.push_back(std::move(field));
  }
  return list;
}

TaskScope ReadScope(Fields& fields) { return {fields.List<std::string>("histograms")}; }

template <typename Value>
absl::StatusOr<SharedList<Value>> ReadList(const std::string& text, Value (*read)(Fields&)) {
  SharedList<Value> list;
  BF_RETURN_IF_ERROR(ForEachObject(text, [&](const nlohmann::json& /*object*/, Fields& fields) {
    list.push_back(std::make_shared<const Value>(read(fields)));
  }));
  return list;
}

// Null, and a failure, if the list has no such position.
template <typename Value>
std::shared_ptr<const Value> LookUp(const SharedList<Value>& list, const char* key, int64_t number,
                                    Fields& fields) {
  if (number >= 0 && number < std::ssize(list)) return list[number];
  fields.Fail("'", key, "' lists number ", number, ", of ", list.size());
  return nullptr;
}

TaskContents ReadTaskContents(Fields& fields, const SharedLists& lists) {
  TaskContents contents;
  const auto read_list = [&](const char* key, FilledHistograms& histograms) {
    for (const int64_t number : fields.List<int64_t>(key)) {
      histograms.push_back(LookUp(lists.filled, key, number, fields));
    }
  };
  read_list("filled", contents.histograms);
  if (fields.Has("left_empty")) read_list("left_empty", contents.left_empty);
  if (!absl::Base64Unescape(fields.Get<std::string>("summary"), &contents.summary)) {
    fields.Fail("'summary' is damaged");
  }
  contents.fingerprint = fields.GetHash("fingerprint");
  if (!fields.Has("number_fields")) return contents;
  contents.numbers.fields =
      LookUp(lists.number_fields, "number_fields", fields.Get<int64_t>("number_fields"), fields);
  if (!absl::Base64Unescape(fields.Get<std::string>("numbers"), &contents.numbers.values)) {
    fields.Fail("'numbers' is damaged");
  }
  return contents;
}

LedgerEntry ReadEntry(const nlohmann::json& object, Fields& fields, const SharedLists& lists) {
  LedgerEntry entry = {{fields.Get<std::string>("name")}};
  entry.location = fields.GetHash("location");
  if (fields.Has("filled")) entry.contents = ReadTaskContents(fields, lists);
  if (fields.Has("scope")) {
    entry.scope = LookUp(lists.scopes, "scope", fields.Get<int64_t>("scope"), fields);
  }
  if (!fields.Has("start")) return entry;
  if (!object["start"].is_number_unsigned() ||
      !object.value("stop", nlohmann::json()).is_number_unsigned()) {
    fields.Fail("'start' and 'stop' must be entry numbers");
  } else {
    entry.key.range = {object["start"].get<uint64_t>(), object["stop"].get<uint64_t>()};
  }
  return entry;
}

}  // namespace

LedgerText EncodeLedgerText(std::span<const LedgerEntry> entries, const TaskScope& whole_file) {
  LedgerTables tables;
  const auto list = [&](bool sources) {
    return JsonText([&](JsonWriter& json) {
      json.BeginArray();
      for (const LedgerEntry& entry : entries) {
        if (entry.source == sources) WriteEntry(entry, whole_file, tables, json);
      }
      json.EndArray();
    });
  };
  LedgerText text = {list(/*sources=*/false), list(/*sources=*/true)};
  text.filled = TableText(tables.histograms, WriteFilled);
  text.number_fields = TableText(tables.number_fields, WriteNumberFields);
  text.scopes = TableText(tables.scopes, WriteScope);
  return text;
}

absl::StatusOr<std::vector<LedgerEntry>> DecodeLedgerText(const LedgerText& text) {
  SharedLists lists;
  BF_ASSIGN_OR_RETURN(lists.filled, ReadList(text.filled, ReadFilled));
  BF_ASSIGN_OR_RETURN(lists.number_fields, ReadList(text.number_fields, ReadNumberFields));
  BF_ASSIGN_OR_RETURN(lists.scopes, ReadList(text.scopes, ReadScope));
  std::vector<LedgerEntry> entries;
  for (const bool sources : {false, true}) {
    const auto add = [&](const nlohmann::json& object, Fields& fields) {
      entries.emplace_back(ReadEntry(object, fields, lists)).source = sources;
    };
    BF_RETURN_IF_ERROR(ForEachObject(sources ? text.sources : text.ledger, add));
  }
  BF_RETURN_IF_ERROR(Ledger().CheckAllNew(entries));
  return entries;
}

void WriteLedger(std::span<const TaskKey> tasks, JsonWriter& json) {
  json.BeginArray();
  for (const TaskKey& task : tasks) {
    json.BeginObject();
    WriteKeyMembers(task, json);
    json.EndObject();
  }
  json.EndArray();
}

}  // namespace binfleet
