#include "client/formats/hdf5/description.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <vector>

#include "client/formats/io/content_hash.h"
#include "client/formats/uhi/names.h"
#include "client/formats/uhi/writer.h"
#include "core/limits.h"
#include "core/status.h"
#include "nlohmann/json.hpp"

namespace binfleet::h5 {
namespace {

using Json = nlohmann::json;
// Moves all values of an attribute or a dataset, given their type in memory.
using Writer = std::function<absl::Status(hid_t type, const void* values)>;
using Reader = std::function<herr_t(hid_t type, void* values)>;

// The deepest group is an axis's writer_info/LIBRARY.
constexpr int kMaxDepth = 2;

// HDF5 has no checksums for strings, nor for datasets that are not compressed.
std::string ChecksumOf(const Json& description) {
  std::string bytes;
  Json::to_cbor(description, bytes);
  ContentHash hash;
  hash.Add(bytes);
  return hash.Hex();
}

absl::StatusOr<Id> StringType() {
  BF_ASSIGN_OR_RETURN(Id type, Id::Of(H5Tcopy(H5T_C_S1)));
  BF_RETURN_IF_ERROR(Check(H5Tset_size(*type, H5T_VARIABLE)));
  BF_RETURN_IF_ERROR(Check(H5Tset_cset(*type, H5T_CSET_UTF8)));
  return type;
}

// As h5py has it.
absl::StatusOr<Id> BooleanType() {
  BF_ASSIGN_OR_RETURN(Id type, Id::Of(H5Tenum_create(H5T_NATIVE_INT8)));
  for (const int8_t value : {0, 1}) {
    BF_RETURN_IF_ERROR(Check(H5Tenum_insert(*type, value == 0 ? "FALSE" : "TRUE", &value)));
  }
  return type;
}

absl::Status CheckNoNul(const std::string& text) {
  if (text.find('\0') == std::string::npos) return absl::OkStatus();
  return Invalid("HDF5 cannot hold the NUL character in '", text, "'; write JSON instead");
}

// The values are all of one kind.
absl::Status WriteValues(const Json& list, const Writer& write) {
  if (list.empty() || list[0].is_number_integer()) {
    return write(H5T_NATIVE_INT64, list.get<std::vector<int64_t>>().data());
  }
  if (list[0].is_number()) return write(H5T_NATIVE_DOUBLE, list.get<std::vector<double>>().data());
  if (list[0].is_boolean()) {
    BF_ASSIGN_OR_RETURN(const Id type, BooleanType());
    const int8_t value = list[0].get<bool>() ? 1 : 0;
    return write(*type, &value);
  }
  std::vector<const char*> texts;
  for (const Json& text : list) {
    BF_RETURN_IF_ERROR(CheckNoNul(text.get_ref<const std::string&>()));
    texts.push_back(text.get_ref<const std::string&>().c_str());
  }
  BF_ASSIGN_OR_RETURN(const Id type, StringType());
  return write(*type, texts.data());
}

absl::Status WriteList(hid_t group, const std::string& name, hsize_t size, hid_t type,
                       const void* values, H5D_layout_t layout) {
  BF_ASSIGN_OR_RETURN(const Id space, Id::Of(H5Screate_simple(1, &size, nullptr)));
  BF_ASSIGN_OR_RETURN(const Id creation, Id::Of(H5Pcreate(H5P_DATASET_CREATE)));
  if (size > 0) BF_RETURN_IF_ERROR(Check(H5Pset_layout(*creation, layout)));
  BF_ASSIGN_OR_RETURN(Id list, Id::Of(H5Dcreate2(group, name.c_str(), type, *space, H5P_DEFAULT,
                                                 *creation, H5P_DEFAULT)));
  if (size > 0) {
    BF_RETURN_IF_ERROR(Check(H5Dwrite(*list, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values)));
  }
  return list.Close();
}

absl::Status WriteAttribute(hid_t group, const std::string& name, hid_t type, const void* value) {
  BF_ASSIGN_OR_RETURN(const Id space, Id::Of(H5Screate(H5S_SCALAR)));
  BF_ASSIGN_OR_RETURN(Id attribute, Id::Of(H5Acreate2(group, name.c_str(), type, *space,
                                                      H5P_DEFAULT, H5P_DEFAULT)));
  BF_RETURN_IF_ERROR(Check(H5Awrite(*attribute, type, value)));
  return attribute.Close();
}

absl::Status WriteObject(hid_t group, const Json& object) {
  for (const auto& item : object.items()) {
    const Json& value = item.value();
    BF_RETURN_IF_ERROR(CheckNoNul(item.key()));
    if (value.is_object()) {
      BF_ASSIGN_OR_RETURN(const Id inner, CreateGroup(group, item.key()));
      BF_RETURN_IF_ERROR(WriteObject(*inner, value));
    } else if (value.is_array()) {
      BF_RETURN_IF_ERROR(WriteValues(value, [&](hid_t type, const void* values) {
        return WriteList(group, item.key(), value.size(), type, values, H5D_CONTIGUOUS);
      }));
    } else {
      BF_RETURN_IF_ERROR(
          WriteValues(Json::array({value}), std::bind_front(WriteAttribute, group, item.key())));
    }
  }
  return absl::OkStatus();
}

template <typename T>
absl::StatusOr<Json> ReadAs(hid_t type, size_t count, const Reader& read) {
  std::vector<T> values(count);
  BF_RETURN_IF_ERROR(Check(read(type, values.data())));
  return Json(values);
}

absl::StatusOr<Json> ReadStrings(hid_t type, size_t count, const Reader& read) {
  Json list = Json::array();
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> texts(count);
    BF_RETURN_IF_ERROR(Check(read(type, texts.data())));
    for (char* text : texts) {
      list.push_back(text == nullptr ? "" : text);
      H5free_memory(text);
    }
    return list;
  }
  const size_t width = H5Tget_size(type);
  if (count > 1 && width > kMaxNameBytes) return Invalid("its labels are too long");
  std::string texts(count * width, '\0');
  BF_RETURN_IF_ERROR(Check(read(type, texts.data())));
  for (size_t at = 0; at < texts.size(); at += width) {
    list.push_back(texts.substr(at, strnlen(&texts[at], width)));
  }
  return list;
}

absl::StatusOr<Json> ReadValues(hid_t type, hid_t space, const Reader& read) {
  const hssize_t count = H5Sget_simple_extent_npoints(space);
  if (count == 0) return Json::array();
  if (count < 0 || static_cast<uint64_t>(count) > kMaxBlocks) return Invalid("a list is too long");
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_STRING) return ReadStrings(type, count, read);
  if (kind == H5T_FLOAT) return ReadAs<double>(H5T_NATIVE_DOUBLE, count, read);
  if (kind == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_NONE) {
    return ReadAs<uint64_t>(H5T_NATIVE_UINT64, count, read);
  }
  if (kind != H5T_INTEGER && kind != H5T_ENUM) return Json::array({nullptr});
  BF_ASSIGN_OR_RETURN(Json list, ReadAs<int64_t>(H5T_NATIVE_INT64, count, read));
  if (kind == H5T_INTEGER) return list;
  for (Json& value : list) value = value != 0;
  return list;
}

absl::StatusOr<Json> ReadAttributes(hid_t group) {
  std::vector<std::string> names;
  const H5A_operator2_t add = [](hid_t, const char* name, const H5A_info_t*, void* out) {
    static_cast<std::vector<std::string>*>(out)->emplace_back(name);
    return herr_t{0};
  };
  BF_RETURN_IF_ERROR(
      Check(H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add, &names)));
  Json object = Json::object();
  for (const std::string& name : names) {
    BF_ASSIGN_OR_RETURN(const Id attribute, Id::Of(H5Aopen(group, name.c_str(), H5P_DEFAULT)));
    BF_ASSIGN_OR_RETURN(const Id type, Id::Of(H5Aget_type(*attribute)));
    BF_ASSIGN_OR_RETURN(const Id space, Id::Of(H5Aget_space(*attribute)));
    BF_ASSIGN_OR_RETURN(Json list, ReadValues(*type, *space, std::bind_front(H5Aread, *attribute)));
    object[name] = std::move(list.size() == 1 ? list[0] : list);
  }
  return object;
}

absl::StatusOr<Json> ReadObject(hid_t group, int depth);

absl::StatusOr<Json> ReadAxes(hid_t list) {
  BF_ASSIGN_OR_RETURN(const Id space, Id::Of(H5Dget_space(list)));
  const auto count = static_cast<uint64_t>(H5Sget_simple_extent_npoints(*space));
  if (count > kMaxAxes) return Invalid("a histogram has at most ", kMaxAxes, " axes");
  std::vector<hobj_ref_t> references(count);
  Json axes = Json::array();
  if (count == 0) return axes;
  BF_RETURN_IF_ERROR(
      Check(H5Dread(list, H5T_STD_REF_OBJ, H5S_ALL, H5S_ALL, H5P_DEFAULT, references.data())));
  for (const hobj_ref_t& reference : references) {
    BF_ASSIGN_OR_RETURN(const Id axis,
                        Id::Of(H5Rdereference2(list, H5P_DEFAULT, H5R_OBJECT, &reference)));
    BF_ASSIGN_OR_RETURN(axes.emplace_back(), ReadObject(*axis, 0));
  }
  return axes;
}

absl::StatusOr<Json> ReadMember(hid_t member, int depth) {
  if (H5Iget_type(member) != H5I_DATASET) return ReadObject(member, depth + 1);
  BF_ASSIGN_OR_RETURN(const Id type, Id::Of(H5Dget_type(member)));
  BF_ASSIGN_OR_RETURN(const Id space, Id::Of(H5Dget_space(member)));
  return ReadValues(*type, *space, [member](hid_t as, void* values) {
    return H5Dread(member, as, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
  });
}

absl::StatusOr<Json> ReadObject(hid_t group, int depth) {
  BF_ASSIGN_OR_RETURN(Json object, ReadAttributes(group));
  if (depth == kMaxDepth) return object;
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListMembers(group));
  for (const std::string& name : names) {
    BF_ASSIGN_OR_RETURN(const Id member, OpenMember(group, name));
    BF_ASSIGN_OR_RETURN(object[name], ReadMember(*member, depth));
  }
  return object;
}

}  // namespace

absl::Status WriteDescription(hid_t group, const Contents& contents, size_t position) {
  Json description = Describe(contents, position);
  const std::string checksum = ChecksumOf(description);
  description["writer_info"][kBinfleetSection]["checksum"] = checksum;
  BF_ASSIGN_OR_RETURN(const Id axes, CreateGroup(group, "ref_axes"));
  std::vector<hobj_ref_t> references;
  for (const Json& axis : description["axes"]) {
    const std::string name = absl::StrCat("axis_", references.size());
    BF_ASSIGN_OR_RETURN(const Id one, CreateGroup(*axes, name));
    BF_RETURN_IF_ERROR(WriteObject(*one, axis));
    BF_RETURN_IF_ERROR(
        Check(H5Rcreate(&references.emplace_back(), *axes, name.c_str(), H5R_OBJECT, -1)));
  }
  description.erase("axes");
  BF_RETURN_IF_ERROR(WriteObject(group, description));
  return WriteList(group, "axes", references.size(), H5T_STD_REF_OBJ, references.data(),
                   H5D_COMPACT);
}

absl::StatusOr<Description> ReadDescription(hid_t group, const std::string& name) {
  BF_ASSIGN_OR_RETURN(Json object, ReadAttributes(group));
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> members, ListMembers(group));
  for (const std::string& key : members) {
    if (key == "ref_axes") continue;
    BF_ASSIGN_OR_RETURN(const Id member, OpenMember(group, key));
    BF_ASSIGN_OR_RETURN(object[key], key == "axes"      ? ReadAxes(*member)
                                     : key == "storage" ? ReadAttributes(*member)
                                                        : ReadMember(*member, 0));
  }
  // It is missing where uhi.io has copied a histogram from JSON.
  const Json::json_pointer where("/writer_info/binfleet/checksum");
  if (object.contains(where)) {
    const Json checksum = object[where];
    object[where.parent_pointer()].erase(where.back());
    if (checksum != ChecksumOf(object)) {
      return Invalid("damaged or edited: its axes, metadata or ledger fail their checksum");
    }
  }
  return binfleet::ReadDescription(name, object);
}

}  // namespace binfleet::h5
