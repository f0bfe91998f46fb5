#include "client/formats/uhi_writer.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "client/formats/uhi_names.h"
#include "core/status.h"

namespace binfleet {
namespace {

void WriteObject(const char* key, const Metadata& members, JsonWriter& json) {
  if (members.empty()) return;
  json.Key(key).BeginObject();
  for (const auto& [name, value] : members) json.Key(name).Value(value);
  json.EndObject();
}

void WriteBins(const Axis& axis, JsonWriter& json) {
  if (axis.kind == AxisKind::kBoolean) return json.Key("type").Value("boolean");
  if (axis.is_category()) {
    json.Key("type").Value(axis.kind == AxisKind::kIntCategory ? "category_int" : "category_str");
    json.Key("categories").BeginArray();
    for (const Label& label : axis.labels) json.Value(label);
    json.EndArray();
    return json.Key("flow").Value(axis.overflow);
  }
  if (axis.kind == AxisKind::kVariable || axis.transform != Transform::kNone) {
    json.Key("type").Value("variable");
    json.Key("edges").BeginArray();
    for (int64_t i = 0; i <= axis.size(); ++i) json.Value(axis.Edge(i));
    json.EndArray();
  } else {
    using Edge = std::variant<int64_t, double>;
    const bool integer = axis.kind == AxisKind::kInteger;
    json.Key("type").Value("regular");
    json.Key("lower").Value(integer ? Edge(axis.integer_start) : Edge(axis.start));
    json.Key("upper").Value(integer ? Edge(axis.integer_stop) : Edge(axis.stop));
    json.Key("bins").Value(axis.size());
  }
  json.Key("underflow").Value(axis.underflow);
  json.Key("overflow").Value(axis.overflow);
  json.Key("circular").Value(axis.circular);
}

std::string EncodeThresholds(const Axis& axis) {
  std::vector<Word> words;
  for (const Step& step : axis.thresholds) {
    words.push_back(AsWord(FromOrderedKey(step.from)));
    words.push_back(step.index);
  }
  return absl::Base64Escape(
      {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Word)});
}

// What UHI cannot say about an axis, in boost-histogram's words where it has any.
void WriteWriterInfo(const Axis& axis, JsonWriter& json) {
  Metadata boost;
  Metadata own;
  if (axis.kind == AxisKind::kInteger) boost["orig_type"] = std::string("Integer");
  if (axis.growth) boost["growth"] = true;
  if (axis.nanflow) own["nanflow"] = true;
  if (axis.transform != Transform::kNone) {
    boost = {{"transform", std::string(kUhiTransforms[static_cast<size_t>(axis.transform)])},
             {"bins", axis.bins},
             {"lower", axis.start},
             {"upper", axis.stop}};
    if (axis.transform == Transform::kPow) boost["power"] = axis.power;
    own["thresholds"] = EncodeThresholds(axis);
  }
  if (boost.empty() && own.empty()) return;
  json.Key("writer_info").BeginObject();
  WriteObject(kBoostSection, boost, json);
  WriteObject(kBinfleetSection, own, json);
  json.EndObject();
}

// One array of a storage.
struct Field {
  const char* key;
  double CellSummary::*member;
};

std::vector<Field> FieldsOf(Storage storage) {
  std::vector<Field> fields = {{"values", &CellSummary::value}};
  if (CellWords(storage) > 1) fields.push_back({"variances", &CellSummary::variance});
  if (storage == Storage::kMean) fields.push_back({"counts", &CellSummary::sum_of_weights});
  if (storage == Storage::kWeightedMean) {
    fields.push_back({"sum_of_weights", &CellSummary::sum_of_weights});
    fields.push_back({"sum_of_weights_squared", &CellSummary::sum_of_weights_squared});
  }
  return fields;
}

void WriteField(Storage storage, const Field& field, const Word* cell, JsonWriter& json) {
  if (storage == Storage::kInt64) return json.Value(BitCast<int64_t>(cell[0]));
  CellSummary summary = Summarize(storage, cell);
  // One sample has no variance. Readers multiply it by zero to get their state, which NaN spoils.
  const double w = summary.sum_of_weights;
  if (IsMean(storage) &&
      (summary.sum_of_deltas_squared == 0 || w - summary.sum_of_weights_squared / w == 0)) {
    summary.variance = 0;
  }
  json.Value(summary.*field.member);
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

using FoldedCells = std::map<std::vector<uint64_t>, std::array<Word, kMaxCellWords>>;

void AddFolded(const Spec& spec, std::span<const uint64_t> bins, const Word* cell,
               FoldedCells& folded) {
  std::vector<uint64_t> key(bins.begin(), bins.end());
  for (size_t i = 0; i < key.size(); ++i) {
    if (!spec.axes[i].nanflow || key[i] + 1 != spec.axes[i].extent()) continue;
    if (!spec.axes[i].overflow) return;
    --key[i];
  }
  AddCell(spec.storage, folded[key].data(), cell);
}

}  // namespace

bool IsFolded(const Spec& spec, std::span<const uint64_t> bins) {
  for (size_t i = 0; i < bins.size(); ++i) {
    const Axis& axis = spec.axes[i];
    if (axis.nanflow && bins[i] + (axis.overflow ? 2 : 1) >= axis.extent()) return true;
  }
  return false;
}

void WriteUhiAxes(const Spec& spec, JsonWriter& json) {
  json.Key("uhi_schema").Value(kUhiSchema);
  WriteObject("metadata", spec.metadata, json);
  json.Key("axes").BeginArray();
  for (const Axis& axis : spec.axes) {
    json.BeginObject();
    WriteBins(axis, json);
    Metadata metadata = axis.metadata;
    if (!axis.name.empty()) metadata["name"] = axis.name;
    if (!axis.label.empty()) metadata["label"] = axis.label;
    WriteObject("metadata", metadata, json);
    WriteWriterInfo(axis, json);
    json.EndObject();
  }
  json.EndArray();
}

void WriteDenseStorage(Histogram histogram, JsonWriter& json) {
  FoldNan(histogram);
  const Spec& spec = histogram.spec;
  json.Key("storage").BeginObject();
  json.Key("type").Value(kUhiStorages[static_cast<size_t>(spec.storage)]);
  for (const Field& field : FieldsOf(spec.storage)) {
    const Word* next = histogram.words.data();
    const auto write_next_cell = [&] {
      WriteField(spec.storage, field, std::exchange(next, next + CellWords(spec.storage)), json);
    };
    json.Key(field.key);
    if (histogram.cells() > 0 && !spec.axes.empty()) {
      WriteNested(spec.axes, write_next_cell, json);
    } else {
      json.BeginArray();
      if (spec.axes.empty()) write_next_cell();
      json.EndArray();
    }
  }
  json.EndObject();
}

absl::Status WriteSparseStorage(const Spec& spec, const CellSource& cells, JsonWriter& json) {
  // An index may not repeat, so the cells that fold are added up first, and listed last.
  FoldedCells folded;
  if (std::ranges::any_of(spec.axes, &Axis::nanflow)) {
    BF_RETURN_IF_ERROR(cells([&](std::span<const uint64_t> bins, const Word* cell) {
      if (IsFolded(spec, bins)) AddFolded(spec, bins, cell, folded);
    }));
  }
  const auto write_array = [&](const CellVisitor& write) {
    json.BeginArray();
    BF_RETURN_IF_ERROR(cells([&](std::span<const uint64_t> bins, const Word* cell) {
      if (!IsFolded(spec, bins)) write(bins, cell);
    }));
    for (const auto& [bins, cell] : folded) write(bins, cell.data());
    json.EndArray();
    return absl::Status(json.status());
  };
  json.Key("storage").BeginObject();
  json.Key("type").Value(kUhiStorages[static_cast<size_t>(spec.storage)]);
  json.Key("index").BeginArray();
  for (size_t axis = 0; axis < spec.axes.size(); ++axis) {
    BF_RETURN_IF_ERROR(write_array(
        [&](std::span<const uint64_t> bins, const Word* /*cell*/) { json.Value(bins[axis]); }));
  }
  json.EndArray();
  for (const Field& field : FieldsOf(spec.storage)) {
    json.Key(field.key);
    BF_RETURN_IF_ERROR(write_array([&](std::span<const uint64_t> /*bins*/, const Word* cell) {
      WriteField(spec.storage, field, cell, json);
    }));
  }
  json.EndObject();
  return absl::OkStatus();
}

void WriteUhi(Histogram histogram, JsonWriter& json) {
  json.BeginObject();
  WriteUhiAxes(histogram.spec, json);
  WriteDenseStorage(std::move(histogram), json);
  json.EndObject();
}

}  // namespace binfleet
