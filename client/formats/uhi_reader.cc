#include "client/formats/uhi_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "client/formats/file.h"
#include "client/formats/uhi_names.h"
#include "core/status.h"
#include "nlohmann/json.hpp"

namespace binfleet {
namespace {

using Json = nlohmann::ordered_json;

// Python writes three words that JSON lacks. They pass the parser as strings with this prefix.
constexpr absl::string_view kWordMark("\0", 1);
constexpr std::array<std::pair<absl::string_view, double>, 3> kWords = {
    {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}}};

std::string QuoteWords(absl::string_view text) {
  std::string quoted;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto word = std::ranges::find_if(kWords, [&](const auto& entry) {
      return !in_string && absl::StartsWith(text.substr(i), entry.first);
    });
    if (word != kWords.end()) {
      absl::StrAppend(&quoted, "\"\\u0000", word->first, "\"");
      i += word->first.size() - 1;
      continue;
    }
    if (text[i] == '"') in_string = !in_string;
    if (text[i] == '\\' && i + 1 < text.size()) quoted += text[i++];
    quoted += text[i];
  }
  return quoted;
}

void RestoreWord(Json& value) {
  if (!value.is_string()) return;
  for (const auto& [word, number] : kWords) {
    if (value.get_ref<const std::string&>() == absl::StrCat(kWordMark, word)) {
      value = number;
      return;
    }
  }
}

// Watches the parser, and drops the cells as they pass, so that a dense template takes no memory
// beyond its text.
struct CellFilter {
  bool Keep(int depth, Json::parse_event_t event, Json& value) {
    if (event == Json::parse_event_t::key && depth <= 3) {
      path[depth - 1] = value.get<std::string>();
      if (depth == 1 && !names.insert(path[0]).second) repeated = path[0];
    }
    if (event == Json::parse_event_t::value) RestoreWord(value);
    if (depth < 3 || path[1] != "storage" || path[2] == "type") return true;
    if (event != Json::parse_event_t::value || path[2] == "index") return true;
    // The variance of an empty mean is NaN.
    const bool empty = value.is_number() &&
                       (value == 0 || (path[2] == "variances" && std::isnan(value.get<double>())));
    if (!empty) filled.insert(path[0]);
    return false;
  }

  std::array<std::string, 3> path;  // The latest keys: a name, "storage", "values".
  std::set<std::string> names;
  std::set<std::string> filled;
  std::optional<std::string> repeated;
};

// These return null, or what the value should have been.
const char* Convert(const Json& value, bool& out) {
  if (!value.is_boolean()) return "true or false";
  value.get_to(out);
  return nullptr;
}

const char* Convert(const Json& value, double& out) {
  if (!value.is_number()) return "a number";
  value.get_to(out);
  return nullptr;
}

const char* Convert(const Json& value, int64_t& out) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  const bool whole = value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX
                     : value.is_number_float()
                         ? std::abs(number) < 0x1p53 && number == std::trunc(number)
                         : value.is_number();
  if (!whole) return "a 64-bit integer";
  value.get_to(out);
  return nullptr;
}

const char* Convert(const Json& value, std::string& out) {
  if (!value.is_string()) return "a string";
  value.get_to(out);
  return nullptr;
}

// Takes values from a JSON object. It keeps the first error, so that a caller checks once.
class Fields {
 public:
  Fields(const Json& object, absl::Status& status) : object_(object), status_(status) {
    if (!object.is_object()) Fail("expected an object, not ", object.type_name());
  }

  template <typename... Parts>
  void Fail(const Parts&... parts) {
    status_.Update(Invalid(parts...));
  }

  bool Has(const char* key) const { return object_.contains(key); }

  template <typename T>
  T Get(const char* key) {
    T result = {};
    if (const char* wanted = Convert(At(key), result)) Fail("'", key, "' must be ", wanted);
    return result;
  }

  template <typename T>
  T GetOptional(const char* key) {
    return Has(key) ? Get<T>(key) : T{};
  }

  const Json& Array(const char* key) {
    static const Json empty = Json::array();
    if (At(key).is_array()) return At(key);
    Fail("'", key, "' must be a list");
    return empty;
  }

  template <typename T>
  std::vector<T> List(const char* key) {
    std::vector<T> list;
    for (const Json& item : Array(key)) {
      if (const char* wanted = Convert(item, list.emplace_back())) {
        Fail("each of '", key, "' must be ", wanted);
      }
    }
    return list;
  }

  // An object that is missing reads as an empty one.
  Fields Object(const char* key) {
    static const Json empty = Json::object();
    return {Has(key) ? At(key) : empty, status_};
  }

  Metadata GetMetadata() {
    Metadata metadata;
    for (const auto& item : Object("metadata").object_.items()) {
      const Json& value = item.value();
      int64_t integer = 0;
      if (value.is_boolean()) {
        metadata[item.key()] = value.get<bool>();
      } else if (value.is_string()) {
        metadata[item.key()] = value.get<std::string>();
      } else if (value.is_number_integer() && Convert(value, integer) == nullptr) {
        metadata[item.key()] = integer;
      } else if (value.is_number()) {
        metadata[item.key()] = value.get<double>();
      } else {
        Fail("metadata '", item.key(), "' must be a string, a number, true or false");
      }
    }
    return metadata;
  }

  // UHI allows no other keys, and a misspelt one should not go unnoticed.
  void RefuseOtherKeys() {
    if (!status_.ok()) return;
    for (const auto& item : object_.items()) {
      if (!taken_.contains(item.key())) Fail("unknown key '", item.key(), "'");
    }
  }

 private:
  const Json& At(const char* key) {
    static const Json missing;
    taken_.insert(key);
    if (Has(key)) return object_.at(key);
    Fail("'", key, "' is missing");
    return missing;
  }

  const Json& object_;
  absl::Status& status_;
  std::set<std::string> taken_;
};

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

absl::StatusOr<Axis> ReadAxis(const Json& object) {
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
  axis.nanflow = uhi.Object("writer_info").Object(kBinfleetSection).GetOptional<bool>("nanflow");
  axis.name = uhi.Object("metadata").GetOptional<std::string>("name");
  axis.label = uhi.Object("metadata").GetOptional<std::string>("label");
  axis.metadata = uhi.GetMetadata();
  axis.metadata.erase("name");
  axis.metadata.erase("label");
  uhi.RefuseOtherKeys();
  BF_RETURN_IF_ERROR(status);
  return axis;
}

absl::StatusOr<Spec> ReadSpec(const Json& object) {
  absl::Status status;
  Fields uhi(object, status);
  const auto schema = uhi.Get<int64_t>("uhi_schema");
  if (schema != kUhiSchema) uhi.Fail("'uhi_schema' is ", schema, ", and only 1 is known");
  Spec spec = {.metadata = uhi.GetMetadata()};
  for (const Json& entry : uhi.Array("axes")) {
    absl::StatusOr<Axis> axis = ReadAxis(entry);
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
  uhi.Object("writer_info");
  uhi.RefuseOtherKeys();
  BF_RETURN_IF_ERROR(status);
  return spec;
}

absl::StatusOr<std::vector<Booking>> ParseTemplates(const std::string& text) {
  CellFilter filter;
  Json document;
  try {
    document = Json::parse(QuoteWords(text), std::bind_front(&CellFilter::Keep, &filter));
  } catch (const Json::exception& error) {
    const absl::string_view message = error.what();  // Starts with "[json.exception...] ".
    return Invalid("not JSON: ", message.substr(message.find(' ') + 1));
  }
  if (!document.is_object() || document.empty() || document.contains("uhi_schema")) {
    return Invalid("expected histograms by name, as in {\"name\": histogram}");
  }
  if (filter.repeated) return Invalid("two histograms are named '", *filter.repeated, "'");
  std::vector<Booking> bookings;
  for (const auto& item : document.items()) {
    absl::StatusOr<Spec> spec = ReadSpec(item.value());
    BF_RETURN_IF_ERROR(Annotate(spec.status(), "histogram '", item.key(), "'"));
    if (filter.filled.contains(item.key())) {
      return Invalid("histogram '", item.key(), "' is filled, and a template must be empty; ",
                     "keep only the 'type' of its storage");
    }
    bookings.push_back({item.key(), *std::move(spec)});
  }
  return bookings;
}

}  // namespace

absl::StatusOr<std::vector<Booking>> ReadUhiTemplates(const std::string& path) {
  BF_ASSIGN_OR_RETURN(File file, File::Open(path));
  std::string text;
  BF_RETURN_IF_ERROR(file.ReadAll([&](absl::string_view piece) {
    absl::StrAppend(&text, piece);
    return absl::OkStatus();
  }));
  absl::StatusOr<std::vector<Booking>> bookings = ParseTemplates(text);
  BF_RETURN_IF_ERROR(Annotate(bookings.status(), path));
  return bookings;
}

}  // namespace binfleet
