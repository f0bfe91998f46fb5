#include "rpc/data_dir.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace binfleet {

std::string WorkerFolder(int number) { return absl::StrCat("worker-", number); }

absl::StatusOr<std::string> MakeDefaultDataDir() {
  std::error_code ignored;  // Without a working directory, mkdir fails too.
  const std::string path = std::filesystem::current_path(ignored) / "binfleet-data";
  const auto refuse = [&path](absl::string_view cause) {
    return absl::FailedPreconditionError(absl::StrCat("cannot keep books in ", path, ": ", cause,
                                                      "; give --data-dir DIR, or --in-memory"));
  };
  const auto fail = [&refuse] { return refuse(std::generic_category().message(errno)); };
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) return fail();
  // It may be a link to a larger disk. In a folder such as /tmp, another user can have put either.
  struct stat link {};
  struct stat folder {};
  if (lstat(path.c_str(), &link) != 0 || stat(path.c_str(), &folder) != 0) return fail();
  if (!S_ISDIR(folder.st_mode)) return refuse("it is not a folder");
  if (link.st_uid != geteuid() || folder.st_uid != geteuid()) {
    return refuse("it belongs to another user");
  }
  if ((folder.st_mode & (S_IRWXG | S_IRWXO)) != 0 &&
      chmod(path.c_str(), folder.st_mode & (S_IRWXU | S_ISGID)) != 0) {
    return fail();
  }
  // The folder's name must outlast a power loss, as the books in it do.
  const int parent = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (parent < 0) return fail();
  const absl::Cleanup closer = [parent] { close(parent); };
  if (fdatasync(parent) != 0) return fail();
  return path;
}

}  // namespace binfleet
