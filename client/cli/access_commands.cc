#include "client/cli/access_commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "client/cli/certificates.h"
#include "client/cli/text.h"
#include "core/status.h"
#include "rpc/credentials.h"
#include "rpc/fleet_name.h"

namespace binfleet {
namespace {

constexpr int kCreate = O_CREAT | O_EXCL;
constexpr char kGrantsHeading[] = "# NAME RIGHT SHA-256 PREFIX*\n";

// In one write, so that a daemon which reads the file meanwhile sees whole lines.
absl::Status WritePrivate(const std::string& path, int how, const std::string& text) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC | how, S_IRUSR | S_IWUSR);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot write " + path);
  const absl::Cleanup cleanup = [file] { close(file); };
  errno = ENOSPC;  // What a short write means.
  if (write(file, text.data(), text.size()) == std::ssize(text) && fsync(file) == 0) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, "cannot write " + path);
}

absl::Status MakePrivateFolder(const std::string& path) {
  if (mkdir(path.c_str(), S_IRWXU) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot make " + path);
}

struct NewToken {
  std::string file;    // The text of its own file.
  std::string grants;  // Its lines for the daemon that takes it.
};

absl::StatusOr<NewToken> Mint(const std::string& name, Right right,
                              const std::vector<std::string>& prefixes = {""}) {
  BF_ASSIGN_OR_RETURN(const std::string token, MakeToken());
  NewToken made = {.file = token + "\n"};
  for (const std::string& prefix : prefixes) {
    BF_ASSIGN_OR_RETURN(const std::string line,
                        FormatGrant({name, right, HashToken(token), prefix}));
    made.grants += line;
  }
  return made;
}

// By path in the folder.
absl::StatusOr<std::map<std::string, std::string>> MakeFiles(const SecureArguments& arguments) {
  std::vector<std::string> hosts = arguments.hosts;
  std::string name_line;
  if (arguments.name) {
    BF_ASSIGN_OR_RETURN(name_line, FleetNameLine(*arguments.name));
    hosts.push_back(*arguments.name);
  }
  BF_ASSIGN_OR_RETURN(FleetCertificates tls, MakeCertificates(hosts, arguments.days));
  tls.authority.insert(0, name_line);
  std::map<std::string, std::string> files = {{kAuthorityFile, tls.authority}};
  const auto file_of = [&files](Right role, const char* name) -> std::string& {
    return files[absl::StrCat(RightName(role), "/", name)];
  };
  for (const Right role : {Right::kCoordinator, Right::kWorker}) {
    const bool worker = role == Right::kWorker;
    BF_ASSIGN_OR_RETURN(const NewToken token, Mint(RightName(role), role));
    file_of(role, kAuthorityFile) = tls.authority;
    file_of(role, kCertificateFile) = (worker ? tls.worker : tls.coordinator).certificate;
    file_of(role, kKeyFile) = (worker ? tls.worker : tls.coordinator).key;
    file_of(role, kOwnTokenFile) = token.file;
    file_of(worker ? Right::kCoordinator : Right::kWorker, kGrantsFile) =
        kGrantsHeading + token.grants;
  }
  for (const Right right : {Right::kRead, Right::kFill, Right::kAdmin}) {
    BF_ASSIGN_OR_RETURN(const NewToken token, Mint(RightName(right), right));
    files[absl::StrCat(RightName(right), ".token")] = token.file;
    file_of(Right::kCoordinator, kGrantsFile) += token.grants;
  }
  return files;
}

}  // namespace

absl::Status RunSecure(const SecureArguments& arguments) {
  const std::string& folder = arguments.folder;
  BF_ASSIGN_OR_RETURN(const auto files, MakeFiles(arguments));
  std::error_code ignored;  // Making or writing then fails, and says why.
  if (!std::filesystem::exists(folder, ignored)) {
    BF_RETURN_IF_ERROR(MakePrivateFolder(folder));
  } else if (!std::filesystem::is_empty(folder, ignored)) {
    return absl::AlreadyExistsError(folder + " is not an empty folder, and nothing is overwritten");
  }
  BF_RETURN_IF_ERROR(MakePrivateFolder(folder + "/coordinator"));
  BF_RETURN_IF_ERROR(MakePrivateFolder(folder + "/worker"));
  for (const auto& [name, text] : files) {
    BF_RETURN_IF_ERROR(WritePrivate(absl::StrCat(folder, "/", name), kCreate, text));
  }
  const std::string shown = Printable(folder);
  return Print(absl::StrCat("daemons take  --credentials ", shown, "\nclients take  --tls-ca ",
                            shown, "/", kAuthorityFile, " --token-file ", shown,
                            "/{read,fill,admin}.token\n"));
}

absl::Status RunToken(const TokenArguments& arguments) {
  BF_ASSIGN_OR_RETURN(const NewToken token,
                      Mint(arguments.name, arguments.right, arguments.prefixes));
  const std::string grants_path = absl::StrCat(arguments.folder, "/coordinator/", kGrantsFile);
  BF_ASSIGN_OR_RETURN(const std::string text, ReadCredential(grants_path));
  const absl::StatusOr<std::vector<Grant>> grants = ParseGrants(text);
  if (!grants.ok()) return Annotate(grants.status(), grants_path);
  if (std::ranges::count(*grants, arguments.name, &Grant::name) != 0) {
    return absl::AlreadyExistsError(
        absl::StrCat(grants_path, " has a token '", arguments.name, "' already"));
  }
  const std::string path = absl::StrCat(arguments.folder, "/", arguments.name, ".token");
  BF_RETURN_IF_ERROR(WritePrivate(path, kCreate, token.file));
  // An editor may have left the last line without its end.
  absl::Status granted = WritePrivate(grants_path, O_APPEND, "\n" + token.grants);
  if (granted.ok()) return Print(Printable(path) + "\n");
  unlink(path.c_str());
  return granted;
}

}  // namespace binfleet
