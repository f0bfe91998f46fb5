#include "client/formats/zip/file_reader.h"

#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/strip.h"
#include "client/formats/io/file.h"
#include "client/formats/json/file_reader.h"
#include "client/formats/zip/archive.h"
#include "client/formats/zip/npy_array.h"
#include "core/status.h"

namespace binfleet {
namespace {

absl::Status ReadZipEntries(const std::string& path, const std::string& folder,
                            const Watcher& watcher, std::vector<StoredEntry>& entries) {
  BF_ASSIGN_OR_RETURN(const ZipArchive archive, ZipArchive::Open(path));
  const ArrayOpener open_array =
      [archive, folder](const std::string& name) -> absl::StatusOr<std::unique_ptr<StoredArray>> {
    BF_ASSIGN_OR_RETURN(ZipMember member, archive.OpenMember(name));
    return OpenNpyArray(std::move(member), folder);
  };
  const auto spilled = std::make_shared<SpillBuffer>(folder);
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> members, archive.ListMembers());
  std::set<std::string> seen;
  for (const std::string& file : members) {
    // Python's zipfile appends a second member where it is asked to replace one.
    if (!seen.insert(file).second) return Invalid("two members are named '", file, "'");
    absl::string_view name = file;
    if (!absl::ConsumeSuffix(&name, ".json")) continue;
    BF_ASSIGN_OR_RETURN(ZipMember member, archive.OpenMember(file));
    absl::StatusOr<StoredEntry> entry =
        ReadJsonHistogram(std::string(name), std::bind_front(&ZipMember::Read, &member), open_array,
                          spilled, watcher);
    BF_RETURN_IF_ERROR(Annotate(entry.status(), "histogram '", name, "'"));
    entries.push_back(*std::move(entry));
  }
  return absl::OkStatus();
}

}  // namespace

bool IsZipFile(const std::string& path) {
  // Probing a pipe would consume its bytes.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return false;
  absl::StatusOr<BufferedFile> file = BufferedFile::Open(path);
  return file.ok() && file->Read(2).value_or("") == "PK";
}

absl::StatusOr<std::vector<StoredEntry>> OpenZipFile(const std::string& path,
                                                     const std::string& folder,
                                                     const Watcher& watcher) {
  std::vector<StoredEntry> entries;
  BF_RETURN_IF_ERROR(Annotate(ReadZipEntries(path, folder, watcher, entries), path));
  return entries;
}

}  // namespace binfleet
