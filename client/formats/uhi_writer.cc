#include "client/formats/uhi_writer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "client/formats/placement_name.h"
#include "client/formats/uhi_cells.h"
#include "client/formats/uhi_names.h"
#include "nlohmann/json.hpp"

namespace binfleet {
namespace {

using Json = nlohmann::json;

template <typename... Types>
Json ToJson(const std::variant<Types...>& choice) {
  return std::visit([](const auto& value) { return Json(value); }, choice);
}

Json DescribeBins(const Axis& axis) {
  if (axis.kind == AxisKind::kBoolean) return {{"type", "boolean"}};
  if (axis.is_category()) {
    Json uhi = {{"type", axis.kind == AxisKind::kIntCategory ? "category_int" : "category_str"},
                {"flow", axis.overflow}};
    Json& labels = uhi["categories"] = Json::array();
    for (const Label& label : axis.labels) labels.push_back(ToJson(label));
    return uhi;
  }
  Json uhi = {
      {"underflow", axis.underflow}, {"overflow", axis.overflow}, {"circular", axis.circular}};
  if (axis.kind == AxisKind::kVariable || axis.transform != Transform::kNone) {
    uhi["type"] = "variable";
    for (int64_t i = 0; i <= axis.size(); ++i) uhi["edges"].push_back(axis.Edge(i));
    return uhi;
  }
  const bool integer = axis.kind == AxisKind::kInteger;
  uhi["type"] = "regular";
  uhi["lower"] = integer ? Json(axis.integer_start) : Json(axis.start);
  uhi["upper"] = integer ? Json(axis.integer_stop) : Json(axis.stop);
  uhi["bins"] = axis.size();
  return uhi;
}

std::string EncodeWords(std::span<const Word> words) {
  return absl::Base64Escape({reinterpret_cast<const char*>(words.data()), words.size_bytes()});
}

std::string EncodeThresholds(const Axis& axis) {
  std::vector<Word> words;
  for (const Step& step : axis.thresholds) {
    words.push_back(AsWord(FromOrderedKey(step.from)));
    words.push_back(step.index);
  }
  return EncodeWords(words);
}

// What UHI cannot say goes into writer_info, in boost-histogram's words where it has any.
Json DescribeAxis(const Axis& axis) {
  Json uhi = DescribeBins(axis);
  for (const auto& [key, value] : axis.metadata) uhi["metadata"][key] = ToJson(value);
  if (!axis.name.empty()) uhi["metadata"]["name"] = axis.name;
  if (!axis.label.empty()) uhi["metadata"]["label"] = axis.label;
  if (axis.kind == AxisKind::kInteger) uhi["writer_info"][kBoostSection]["orig_type"] = "Integer";
  if (axis.growth) uhi["writer_info"][kBoostSection]["growth"] = true;
  if (axis.nanflow) uhi["writer_info"][kBinfleetSection]["nanflow"] = true;
  if (axis.transform != Transform::kNone) {
    Json& boost = uhi["writer_info"][kBoostSection];
    boost = {{"transform", kUhiTransforms[static_cast<size_t>(axis.transform)]},
             {"bins", axis.bins},
             {"lower", axis.start},
             {"upper", axis.stop}};
    if (axis.transform == Transform::kPow) boost["power"] = axis.power;
    uhi["writer_info"][kBinfleetSection]["thresholds"] = EncodeThresholds(axis);
  }
  return uhi;
}

Json DescribeSpec(const Spec& spec) {
  Json uhi = {{"uhi_schema", kUhiSchema}, {"axes", Json::array()}};
  for (const auto& [key, value] : spec.metadata) uhi["metadata"][key] = ToJson(value);
  for (const Axis& axis : spec.axes) uhi["axes"].push_back(DescribeAxis(axis));
  uhi["storage"]["type"] = kUhiStorages[static_cast<size_t>(RoundedStorage(spec.storage))];
  return uhi;
}

// The labels that an axis was booked with come first, unless sorting has moved them.
void DescribeBooked(const Axis& axis, const std::vector<Label>& booked, Json& own) {
  if (std::ranges::mismatch(booked, axis.labels).in1 == booked.end()) {
    own["booked_labels"] = booked.size();
    return;
  }
  const Numbering<Label> numbers(axis.labels);
  std::vector<Word> bins;
  bins.reserve(booked.size());
  for (const Label& label : booked) bins.push_back(*numbers.Find(label));
  own["booked_bins"] = EncodeWords(bins);
}

std::string LedgerText(std::span<const TaskKey> tasks) {
  std::string text;
  JsonWriter json([&](absl::string_view piece) {
    absl::StrAppend(&text, piece);
    return absl::OkStatus();
  });
  WriteLedger(tasks, json);
  json.Flush().IgnoreError();  // The sink cannot fail.
  return text;
}

void WriteValue(const Json& value, const MemberWriter& add, JsonWriter& json,
                absl::string_view key = "") {
  if (value.is_boolean()) return json.Value(value.get<bool>());
  if (value.is_number_integer()) return json.Value(value.get<int64_t>());
  if (value.is_number()) return json.Value(value.get<double>());
  if (value.is_string()) return json.Value(value.get_ref<const std::string&>());
  if (value.is_array()) {
    json.BeginArray();
    for (const Json& item : value) WriteValue(item, {}, json);
    return json.EndArray();
  }
  json.BeginObject();
  for (const auto& item : value.items()) {
    WriteValue(item.value(), add, json.Key(item.key()), item.key());
  }
  if (add) add(key);
  json.EndObject();
}

// Removes the NaN bins, in place.
void FoldNan(Histogram& histogram) {
  std::vector<Word>& words = histogram.words;
  size_t inner = CellWords(histogram.spec.storage);
  for (auto axis = histogram.spec.axes.rbegin(); axis != histogram.spec.axes.rend(); ++axis) {
    if (std::exchange(axis->nanflow, false)) {
      const size_t kept = axis->extent() * inner;
      size_t end = 0;
      for (size_t from = 0; from < words.size(); from += kept + inner, end += kept) {
        if (axis->overflow) {
          AddCells(histogram.spec.storage, {&words[from + kept - inner], inner},
                   {&words[from + kept], inner});
        }
        if (end != from) std::copy_n(&words[from], kept, &words[end]);
      }
      words.resize(end);
    }
    inner *= axis->extent();
  }
}

void WriteNested(std::span<const Axis> axes, const std::function<void()>& write_next_cell,
                 JsonWriter& json) {
  if (axes.empty()) return write_next_cell();
  json.BeginArray();
  for (uint64_t bin = axes[0].extent(); bin > 0 && json.status().ok(); --bin) {
    WriteNested(axes.subspan(1), write_next_cell, json);
  }
  json.EndArray();
}

}  // namespace

Json Describe(const Contents& contents, size_t position) {
  const StoredHistogram& histogram = contents.histograms[position];
  Json uhi = DescribeSpec(histogram.spec());
  for (const size_t axis : histogram.layout->growing_axes()) {
    DescribeBooked(histogram.spec().axes[axis], histogram.booked_labels[axis],
                   uhi["axes"][axis]["writer_info"][kBinfleetSection]);
  }
  Json& own = uhi["writer_info"][kBinfleetSection];
  own = {{"snapshot_version", kSnapshotVersion},
         {"placement", PlacementName(histogram.placement)},
         {"book", contents.book},
         {"position", position},
         {"histograms", contents.histograms.size()}};
  if (histogram.spec().reproducible) own["reproducible"] = true;
  if (IsFixed(histogram.spec().storage)) own["max_weight"] = histogram.spec().max_weight;
  // UHI has no place for what belongs to the book, and allows only flat values here.
  if (position == 0) own["ledger"] = LedgerText(contents.ledger);
  return uhi;
}

void WriteDescription(const Contents& contents, size_t position, const MemberWriter& add,
                      JsonWriter& json) {
  WriteValue(Describe(contents, position), add, json);
}

void WriteField(Storage storage, size_t field, std::span<const Word> cell, JsonWriter& json) {
  Word number = 0;
  ExtractField(storage, field, cell, {&number, 1});
  if (storage == Storage::kInt64) return json.Value(BitCast<int64_t>(number));
  json.Value(AsDouble(number));
}

void WriteDenseArrays(const Histogram& histogram, JsonWriter& json) {
  const Spec& spec = histogram.spec;
  const size_t words = CellWords(spec.storage);
  for (size_t field = 0; field < FieldsOf(spec.storage).size(); ++field) {
    const Word* next = histogram.words.data();
    const auto write_next_cell = [&] {
      WriteField(spec.storage, field, {std::exchange(next, next + words), words}, json);
    };
    json.Key(FieldsOf(spec.storage)[field].key);
    if (histogram.cells() > 0 && !spec.axes.empty()) {
      WriteNested(spec.axes, write_next_cell, json);
    } else {
      json.BeginArray();
      if (spec.axes.empty()) write_next_cell();
      json.EndArray();
    }
  }
}

void WriteUhi(Histogram histogram, JsonWriter& json) {
  const Json description = DescribeSpec(histogram.spec);
  FoldNan(histogram);
  histogram.Round();
  const auto add = [&](absl::string_view object) {
    if (object == "storage") WriteDenseArrays(histogram, json);
  };
  WriteValue(description, add, json);
}

void WriteLedger(std::span<const TaskKey> tasks, JsonWriter& json) {
  json.BeginArray();
  for (const TaskKey& task : tasks) {
    json.BeginObject();
    json.Key("name").Value(task.name);
    if (task.range) {
      json.Key("start").Value(task.range->start);
      json.Key("stop").Value(task.range->stop);
    }
    json.EndObject();
  }
  json.EndArray();
}

}  // namespace binfleet
