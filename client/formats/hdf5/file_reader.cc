#include "client/formats/hdf5/file_reader.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <utility>

#include "client/formats/hdf5/array.h"
#include "client/formats/hdf5/description.h"
#include "client/formats/uhi/names.h"
#include "core/status.h"

namespace binfleet {
namespace {

using h5::Id;

// h5py makes nested groups of a name with slashes. Groups may also form a cycle.
constexpr int kMaxNesting = 8;

absl::StatusOr<StoredArrays> OpenArrays(hid_t file, const std::string& path, bool has_section) {
  BF_ASSIGN_OR_RETURN(const Id group, Id::Of(H5Gopen2(file, path.c_str(), H5P_DEFAULT)));
  BF_ASSIGN_OR_RETURN(const Id storage, h5::OpenMember(*group, "storage"));
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> keys, h5::ListMembers(*storage));
  StoredArrays arrays;
  for (const std::string& key : keys) {
    BF_ASSIGN_OR_RETURN(arrays.storage[key], h5::OpenArray(*storage, key));
  }
  if (!has_section) return arrays;
  BF_ASSIGN_OR_RETURN(const Id section, Id::Of(H5Gopen2(*group, kSectionPath, H5P_DEFAULT)));
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> members, h5::ListMembers(*section));
  if (std::ranges::count(members, "cells") == 0) return arrays;
  BF_ASSIGN_OR_RETURN(arrays.exact, h5::OpenArray(*section, "cells"));
  return arrays;
}

absl::Status AddEntry(const std::shared_ptr<Id>& file, hid_t group, const std::string& path,
                      std::vector<StoredEntry>& entries) {
  const bool bare = path == "/";
  const std::string name = bare ? kBareName : path.substr(1, path.size() - 2);
  absl::StatusOr<Description> description = h5::ReadDescription(group, name);
  BF_RETURN_IF_ERROR(Annotate(description.status(), "histogram '", name, "'"));
  const bool ours = description->position.has_value();
  if (ours) description->histogram.name = h5::UnescapeName(name);
  entries.push_back({*std::move(description), bare,
                     [file, path, ours] { return OpenArrays(**file, path, ours); }});
  return absl::OkStatus();
}

absl::Status FindHistograms(const std::shared_ptr<Id>& file, hid_t group, const std::string& path,
                            std::vector<StoredEntry>& entries) {
  const htri_t is_histogram = H5Aexists(group, "uhi_schema");
  BF_RETURN_IF_ERROR(h5::Check(is_histogram));
  if (is_histogram > 0) return AddEntry(file, group, path, entries);
  if (H5Iget_type(group) != H5I_GROUP || std::ranges::count(path, '/') > kMaxNesting) {
    return Invalid("'", path.substr(0, path.size() - 1), "' is no part of a UHI histogram");
  }
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, h5::ListMembers(group));
  for (const std::string& name : names) {
    BF_ASSIGN_OR_RETURN(const Id member, h5::OpenMember(group, name));
    BF_RETURN_IF_ERROR(FindHistograms(file, *member, path + name + "/", entries));
  }
  return absl::OkStatus();
}

absl::Status Open(const std::string& path, std::vector<StoredEntry>& entries) {
  BF_ASSIGN_OR_RETURN(const Id access, h5::FileAccess());
  BF_ASSIGN_OR_RETURN(Id file, Id::Of(H5Fopen(path.c_str(), H5F_ACC_RDONLY, *access)));
  BF_ASSIGN_OR_RETURN(const Id root, Id::Of(H5Gopen2(*file, "/", H5P_DEFAULT)));
  return FindHistograms(std::make_shared<Id>(std::move(file)), *root, "/", entries);
}

}  // namespace

bool IsHdf5File(const std::string& path) {
  h5::SilenceErrors();
  // Probing a pipe would consume its bytes.
  std::error_code error;
  return std::filesystem::is_regular_file(path, error) && H5Fis_hdf5(path.c_str()) > 0;
}

absl::StatusOr<std::vector<StoredEntry>> OpenHdf5File(const std::string& path) {
  std::vector<StoredEntry> entries;
  BF_RETURN_IF_ERROR(Annotate(Open(path, entries), path));
  return entries;
}

}  // namespace binfleet
