#ifndef BINFLEET_CLIENT_FORMATS_UHI_JSON_FIELDS_H_
#define BINFLEET_CLIENT_FORMATS_UHI_JSON_FIELDS_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "core/spec.h"
#include "core/status.h"
#include "nlohmann/json.hpp"

namespace binfleet {

// A 64-bit hash as 16 hexadecimal digits, since many readers of JSON round larger integers.
std::string HashText(uint64_t hash);

// These return null, or what the value should have been.
const char* Convert(const nlohmann::json& value, bool& out);
const char* Convert(const nlohmann::json& value, double& out);
const char* Convert(const nlohmann::json& value, int64_t& out);
const char* Convert(const nlohmann::json& value, std::string& out);

// Takes values from a JSON object. It keeps the first error, so that a caller checks once.
class Fields {
 public:
  using Json = nlohmann::json;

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

  // The inverse of HashText. One that is missing reads as 0.
  uint64_t GetHash(const char* key);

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

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_JSON_FIELDS_H_
