#include "client/formats/uhi/reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "client/formats/uhi/json_fields.h"
#include "client/formats/uhi/ledger_text.h"
#include "client/formats/uhi/names.h"
#include "core/spec.h"
#include "core/status.h"
#include "nlohmann/json.hpp"

namespace binfleet {
namespace {

using Json = nlohmann::json;

Axis ReadRegular(Fields& uhi, Fields& boost) {
  const auto bins = uhi.Get<int64_t>("bins");
  if (boost.GetOptional<std::string>("orig_type") != "Integer") {
    return Axis::Regular("", bins, uhi.Get<double>("lower"), uhi.Get<double>("upper"));
  }
  Axis axis = Axis::Integer("", uhi.Get<int64_t>("lower"), uhi.Get<int64_t>("upper"));
  int64_t span = 0;
  if (__builtin_sub_overflow(axis.integer_stop, axis.integer_start, &span) || span != bins) {
    uhi.Fail("an integer axis has 'upper' minus 'lower' bins, not ", bins);
  }
  return axis;
}

Axis ReadVariable(Fields& uhi, Fields& boost) {
  Axis axis = Axis::Variable("", uhi.List<double>("edges"));
  const auto name = boost.GetOptional<std::string>("transform");
  const auto found = std::find(kUhiTransforms.begin() + 1, kUhiTransforms.end(), name);
  if (found == kUhiTransforms.end()) return axis;
  axis = Axis::Regular("", boost.Get<int64_t>("bins"), boost.Get<double>("lower"),
                       boost.Get<double>("upper"));
  axis.transform = static_cast<Transform>(found - kUhiTransforms.begin());
  if (axis.transform == Transform::kPow) axis.power = boost.Get<double>("power");
  return axis;
}

std::vector<Word> ReadWords(Fields& own, const char* key, size_t record_words) {
  std::string bytes;
  if (!absl::Base64Unescape(own.GetOptional<std::string>(key), &bytes) ||
      bytes.size() % (record_words * sizeof(Word)) != 0) {
    own.Fail("'", key, "' is damaged");
    return {};
  }
  std::vector<Word> words(bytes.size() / sizeof(Word));
  std::ranges::copy(bytes, reinterpret_cast<char*>(words.data()));
  return words;
}

std::vector<Label> ReadBookedLabels(Fields& own, const std::vector<Label>& labels) {
  const auto count = own.GetOptional<int64_t>("booked_labels");
  if (count < 0 || count > std::ssize(labels)) {
    own.Fail("'booked_labels' is ", count, ", of ", labels.size(), " labels");
    return {};
  }
  std::vector<Label> booked(labels.begin(), labels.begin() + count);
  for (const Word bin : ReadWords(own, "booked_bins", 1)) {
    if (bin >= labels.size()) {
      own.Fail("'booked_bins' lists bin ", bin, ", of ", labels.size(), " labels");
      return {};
    }
    booked.push_back(labels[bin]);
  }
  return booked;
}

std::vector<Step> ReadThresholds(Fields& own) {
  const std::vector<Word> words = ReadWords(own, "thresholds", 2);
  std::vector<Step> steps;
  for (size_t at = 0; at < words.size(); at += 2) {
    steps.push_back({OrderedKey(AsDouble(words[at])), BitCast<int64_t>(words[at + 1])});
  }
  return steps;
}

absl::StatusOr<Axis> ReadAxis(const Json& object, std::vector<Label>& booked_labels) {
  absl::Status status;
  Fields uhi(object, status);
  Fields boost = uhi.Object("writer_info").Object(kBoostSection);
  const auto type = uhi.Get<std::string>("type");
  Axis axis = Axis::Boolean("");
  if (type == "regular" || type == "variable") {
    axis = type == "regular" ? ReadRegular(uhi, boost) : ReadVariable(uhi, boost);
    axis.underflow = uhi.Get<bool>("underflow");
    axis.overflow = uhi.Get<bool>("overflow");
    axis.circular = uhi.Get<bool>("circular");
  } else if (type == "category_int" || type == "category_str") {
    axis = type == "category_int" ? Axis::IntCategory("", uhi.List<int64_t>("categories"))
                                  : Axis::StrCategory("", uhi.List<std::string>("categories"));
    axis.overflow = uhi.Get<bool>("flow");
  } else if (type != "boolean") {
    uhi.Fail("unknown type '", type,
             "'; the types are regular, variable, category_int, category_str and boolean");
  }
  axis.growth = boost.GetOptional<bool>("growth");
  Fields own = uhi.Object("writer_info").Object(kBinfleetSection);
  axis.nanflow = own.GetOptional<bool>("nanflow");
  axis.thresholds = ReadThresholds(own);
  axis.grown = {own.GetOptional<int64_t>("grown_below"), own.GetOptional<int64_t>("grown_above"),
                own.GetOptional<double>("booked_lower"), own.GetOptional<double>("booked_upper")};
  booked_labels = ReadBookedLabels(own, axis.labels);
  axis.name = uhi.Object("metadata").GetOptional<std::string>("name");
  axis.label = uhi.Object("metadata").GetOptional<std::string>("label");
  axis.metadata = uhi.GetMetadata();
  axis.metadata.erase("name");
  axis.metadata.erase("label");
  uhi.RefuseOtherKeys();
  BF_RETURN_IF_ERROR(status);
  return axis;
}

absl::StatusOr<Spec> ReadSpec(const Json& object, std::vector<std::vector<Label>>& booked_labels) {
  absl::Status status;
  Fields uhi(object, status);
  const auto schema = uhi.Get<int64_t>("uhi_schema");
  if (schema != kUhiSchema) uhi.Fail("'uhi_schema' is ", schema, ", and only 1 is known");
  Spec spec = {.metadata = uhi.GetMetadata()};
  for (const Json& entry : uhi.Array("axes")) {
    absl::StatusOr<Axis> axis = ReadAxis(entry, booked_labels.emplace_back());
    BF_RETURN_IF_ERROR(Annotate(axis.status(), "axis ", spec.axes.size()));
    spec.axes.push_back(*std::move(axis));
  }
  if (!uhi.Has("storage")) uhi.Fail("'storage' is missing");
  const auto type = uhi.Object("storage").Get<std::string>("type");
  const auto found = std::find(kUhiStorages.begin(), kUhiStorages.end(), type);
  if (found == kUhiStorages.end()) {
    uhi.Fail("unknown storage '", type,
             "'; the storages are int, double, weighted, mean and weighted_mean");
  }
  spec.storage = static_cast<Storage>(found - kUhiStorages.begin());
  Fields own = uhi.Object("writer_info").Object(kBinfleetSection);
  spec.reproducible = own.GetOptional<bool>("reproducible");
  spec.max_weight = own.GetOptional<double>("max_weight");
  uhi.RefuseOtherKeys();
  BF_RETURN_IF_ERROR(status);
  return spec;
}

LedgerText ReadLedgerText(Fields& own, int64_t version) {
  if (version == 1) return {own.Get<std::string>("ledger")};
  LedgerText text = {own.Get<std::string>("ledger"), own.Get<std::string>("sources"),
                     own.Get<std::string>("filled")};
  if (own.Has("number_fields")) text.number_fields = own.Get<std::string>("number_fields");
  if (own.Has("scopes")) text.scopes = own.Get<std::string>("scopes");
  return text;
}

Placement ReadPlacement(Fields& own) {
  const auto name = own.Get<std::string>("placement");
  for (const Placement one : {Placement::kAuto, Placement::kSharded, Placement::kReplicated}) {
    if (name == PlacementName(one)) return one;
  }
  own.Fail("unknown placement '", name, "'");
  return Placement::kAuto;
}

}  // namespace

absl::StatusOr<Description> ReadDescription(const std::string& name, const Json& object) {
  Description found = {{name}};
  absl::Status status;
  Fields own = Fields(object, status).Object("writer_info").Object(kBinfleetSection);
  if (own.Has("snapshot_version")) {
    found.version = own.Get<int64_t>("snapshot_version");
    if (found.version < 1 || found.version > kSnapshotVersion) {
      own.Fail("'snapshot_version' is ", found.version, ", and this binfleet reads 1 to ",
               kSnapshotVersion);
    }
    if (found.version >= 2) {
      if (!own.Has("arrays_checksum")) own.Fail("'arrays_checksum' is missing");
      found.histogram.checksums = {own.GetHash("arrays_checksum"), own.GetHash("cells_checksum")};
    }
    found.histogram.placement = ReadPlacement(own);
    found.position = own.Get<int64_t>("position");
    found.histograms = own.Get<int64_t>("histograms");
    found.book = own.Get<std::string>("book");
    found.unfinished = own.Has("unfinished") && own.Get<bool>("unfinished");
  }
  BF_RETURN_IF_ERROR(status);
  if (found.position == 0) {
    absl::StatusOr<std::vector<LedgerEntry>> ledger =
        DecodeLedgerText(ReadLedgerText(own, found.version));
    BF_RETURN_IF_ERROR(status);
    BF_RETURN_IF_ERROR(Annotate(ledger.status(), "the ledger"));
    found.ledger = *std::move(ledger);
  }
  BF_ASSIGN_OR_RETURN(Spec spec, ReadSpec(object, found.histogram.booked_labels));
  BF_ASSIGN_OR_RETURN(found.histogram.layout, Layout::Create(std::move(spec)));
  return found;
}

}  // namespace binfleet
