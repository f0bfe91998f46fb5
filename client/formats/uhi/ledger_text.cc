#include "client/formats/uhi/ledger_text.h"

#include <functional>
#include <memory>
#include <utility>

#include "absl/strings/escaping.h"
#include "client/formats/uhi/json_fields.h"
#include "core/filled_histogram_table.h"
#include "core/ledger.h"
#include "core/status.h"

namespace binfleet {
namespace {

using FilledList = std::vector<std::shared_ptr<const FilledHistogram>>;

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

void WriteEntry(const LedgerEntry& entry, FilledHistogramTable& table, JsonWriter& json) {
  json.BeginObject();
  WriteKeyMembers(entry.key, json);
  if (entry.location != 0) json.Key("location").Value(HashText(entry.location));
  if (entry.contents) {
    json.Key("filled").BeginArray();
    for (const auto& filled : entry.contents->histograms) json.Value(table.Number(filled));
    json.EndArray();
    json.Key("summary").Value(absl::Base64Escape(entry.contents->summary));
    json.Key("fingerprint").Value(HashText(entry.contents->fingerprint));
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

TaskContents ReadTaskContents(Fields& fields, const FilledList& table) {
  TaskContents contents;
  for (const int64_t number : fields.List<int64_t>("filled")) {
    if (number < 0 || number >= std::ssize(table)) {
      fields.Fail("'filled' lists number ", number, ", of ", table.size());
    } else {
      contents.histograms.push_back(table[number]);
    }
  }
  if (!absl::Base64Unescape(fields.Get<std::string>("summary"), &contents.summary)) {
    fields.Fail("'summary' is damaged");
  }
  contents.fingerprint = fields.GetHash("fingerprint");
  return contents;
}

LedgerEntry ReadEntry(const nlohmann::json& object, Fields& fields, const FilledList& table) {
  LedgerEntry entry = {{fields.Get<std::string>("name")}};
  entry.location = fields.GetHash("location");
  if (fields.Has("filled")) entry.contents = ReadTaskContents(fields, table);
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

LedgerText EncodeLedgerText(std::span<const LedgerEntry> entries) {
  FilledHistogramTable table;
  const auto list = [&](bool sources) {
    return JsonText([&](JsonWriter& json) {
      json.BeginArray();
      for (const LedgerEntry& entry : entries) {
        if (entry.source == sources) WriteEntry(entry, table, json);
      }
      json.EndArray();
    });
  };
  LedgerText text = {list(/*sources=*/false), list(/*sources=*/true)};
  text.filled = JsonText([&](JsonWriter& json) {
    json.BeginArray();
    for (size_t i = 0; i < table.size(); ++i) WriteFilled(*table[i], json);
    json.EndArray();
  });
  return text;
}

absl::StatusOr<std::vector<LedgerEntry>> DecodeLedgerText(const LedgerText& text) {
  FilledList table;
  BF_RETURN_IF_ERROR(
      ForEachObject(text.filled, [&](const nlohmann::json& /*object*/, Fields& fields) {
        table.push_back(std::make_shared<const FilledHistogram>(ReadFilled(fields)));
      }));
  std::vector<LedgerEntry> entries;
  for (const bool sources : {false, true}) {
    const auto add = [&](const nlohmann::json& object, Fields& fields) {
      entries.emplace_back(ReadEntry(object, fields, table)).source = sources;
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
