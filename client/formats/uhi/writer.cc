#include "client/formats/uhi/writer.h"

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "client/formats/uhi/fields.h"
#include "client/formats/uhi/json_fields.h"
#include "client/formats/uhi/ledger_text.h"
#include "client/formats/uhi/names.h"
#include "core/numbering.h"
#include "core/spec.h"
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

// The labels that an axis was booked with come first, unless sorting has moved them.
void DescribeBooked(const Axis& axis, const std::vector<Label>& booked, Json& own) {
  if (axis.grows_range()) {
    own["grown_below"] = axis.grown.below;
    own["grown_above"] = axis.grown.above;
    if (axis.kind != AxisKind::kRegular) return;
    own["booked_lower"] = axis.AsBooked().start;
    own["booked_upper"] = axis.AsBooked().stop;
    return;
  }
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

}  // namespace

Json DescribeSpec(const Spec& spec) {
  Json uhi = {{"uhi_schema", kUhiSchema}, {"axes", Json::array()}};
  for (const auto& [key, value] : spec.metadata) uhi["metadata"][key] = ToJson(value);
  for (const Axis& axis : spec.axes) uhi["axes"].push_back(DescribeAxis(axis));
  uhi["storage"]["type"] = kUhiStorages[static_cast<size_t>(RoundedStorage(spec.storage))];
  return uhi;
}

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
  const Checksums checksums = histogram.checksums.value_or(Checksums());
  own["arrays_checksum"] = HashText(checksums.arrays);
  if (contents.unfinished) own["unfinished"] = true;
  if (NeedsExactCells(histogram.spec())) own["cells_checksum"] = HashText(checksums.exact);
  if (position != 0) return uhi;
  // UHI has no place for what belongs to the book.
  LedgerText text = EncodeLedgerText(contents.ledger, ScopeOfAll(contents));
  own["ledger"] = std::move(text.ledger);
  own["sources"] = std::move(text.sources);
  own["filled"] = std::move(text.filled);
  if (text.number_fields != "[]") own["number_fields"] = std::move(text.number_fields);
  if (text.scopes != "[]") own["scopes"] = std::move(text.scopes);
  return uhi;
}

}  // namespace binfleet
