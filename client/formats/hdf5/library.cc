#include "client/formats/hdf5/library.h"

#include "absl/strings/str_replace.h"
#include "core/status.h"

namespace binfleet::h5 {
namespace {

constexpr absl::string_view kNul("\0", 1);

}  // namespace

void SilenceErrors() {
  H5dont_atexit();  // It fails, harmlessly, once it has been called.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

absl::Status LastError() {
  std::string cause = "unknown error";
  const H5E_walk2_t take_deepest = [](unsigned depth, const H5E_error2_t* error, void* out) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(out) = error->desc;
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_deepest, &cause);
  // The system's reason comes amid a dump of the call's arguments.
  constexpr absl::string_view kReason = "error message = '";
  if (const size_t at = absl::string_view(cause).find(kReason); at != std::string::npos) {
    cause.erase(0, at + kReason.size());
    return absl::UnknownError(cause.substr(0, cause.find('\'')));
  }
  return Invalid("damaged or unsupported HDF5: ", cause);
}

absl::StatusOr<Id> FileAccess() {
  BF_ASSIGN_OR_RETURN(Id access, Id::Of(H5Pcreate(H5P_FILE_ACCESS)));
  BF_RETURN_IF_ERROR(Check(H5Pset_libver_bounds(*access, H5F_LIBVER_V110, H5F_LIBVER_LATEST)));
  BF_RETURN_IF_ERROR(Check(H5Pset_file_locking(*access, false, true)));
  return access;
}

absl::StatusOr<Id> CreateGroup(hid_t parent, const std::string& name) {
  BF_ASSIGN_OR_RETURN(const Id link, Id::Of(H5Pcreate(H5P_LINK_CREATE)));
  BF_RETURN_IF_ERROR(Check(H5Pset_char_encoding(*link, H5T_CSET_UTF8)));
  return Id::Of(H5Gcreate2(parent, name.c_str(), *link, H5P_DEFAULT, H5P_DEFAULT));
}

absl::StatusOr<Id> OpenMember(hid_t group, const std::string& name) {
  H5L_info_t link;
  BF_RETURN_IF_ERROR(Check(H5Lget_info(group, name.c_str(), &link, H5P_DEFAULT)));
  if (link.type != H5L_TYPE_HARD) return Invalid("'", name, "' is a link, which is not followed");
  BF_ASSIGN_OR_RETURN(Id member, Id::Of(H5Oopen(group, name.c_str(), H5P_DEFAULT)));
  if (H5Iget_type(*member) != H5I_DATASET) return member;
  BF_ASSIGN_OR_RETURN(const Id creation, Id::Of(H5Dget_create_plist(*member)));
  if (H5Pget_layout(*creation) == H5D_VIRTUAL || H5Pget_external_count(*creation) != 0) {
    return Invalid("'", name, "' keeps its data in other files");
  }
  return member;
}

absl::StatusOr<std::vector<std::string>> ListMembers(hid_t group) {
  std::vector<std::string> names;
  const H5L_iterate_t add = [](hid_t, const char* name, const H5L_info_t*, void* out) {
    static_cast<std::vector<std::string>*>(out)->emplace_back(name);
    return herr_t{0};
  };
  BF_RETURN_IF_ERROR(Check(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names)));
  return names;
}

std::string EscapeName(const std::string& name) {
  if (name == ".") return "%2E";
  return absl::StrReplaceAll(name, {{"%", "%25"}, {"/", "%2F"}, {kNul, "%00"}});
}

std::string UnescapeName(const std::string& name) {
  return absl::StrReplaceAll(name, {{"%25", "%"}, {"%2F", "/"}, {"%00", kNul}, {"%2E", "."}});
}

}  // namespace binfleet::h5
