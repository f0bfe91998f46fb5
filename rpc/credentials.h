// What a caller needs to reach a secured fleet.
#ifndef BINFLEET_RPC_CREDENTIALS_H_
#define BINFLEET_RPC_CREDENTIALS_H_

#include <string>

#include "absl/status/statusor.h"

namespace binfleet {

// A fleet has an authority of its own, whose certificates name a role and not a host. So they hold
// wherever a daemon comes to run, and no worker can pass for the coordinator.
inline constexpr char kCoordinatorName[] = "coordinator.binfleet";
inline constexpr char kWorkerName[] = "worker.binfleet";

// The files in a daemon's folder of credentials.
inline constexpr char kAuthorityFile[] = "ca.crt";
inline constexpr char kCertificateFile[] = "tls.crt";
inline constexpr char kKeyFile[] = "tls.key";
inline constexpr char kOwnTokenFile[] = "token";
inline constexpr char kGrantsFile[] = "grants";

struct Credentials {
  // An empty argument is taken from the environment, if it is there: BINFLEET_TLS_CA, and
  // BINFLEET_TOKEN or else BINFLEET_TOKEN_FILE.
  static absl::StatusOr<Credentials> Load(const std::string& tls_ca_file = "",
                                          const std::string& token_file = "");

  // Fails for a malformed token, and for one that would leave this host unencrypted.
  absl::Status CheckFor(const std::string& address) const;

  std::string authority;  // The fleet's ca.crt, as PEM text. Empty means no TLS.
  std::string token;
  bool insecure = false;  // Without TLS, call whichever user listens on loopback.
};

// These give a file's content, without a byte order mark or blank space around it.
absl::StatusOr<std::string> ReadCredential(const std::string& path);
absl::StatusOr<std::string> ReadAuthority(const std::string& path);
absl::StatusOr<std::string> ReadToken(const std::string& path);

// From the file, or if that is empty from the environment. Empty if there is none.
absl::StatusOr<std::string> FindToken(const std::string& token_file);

}  // namespace binfleet

#endif  // BINFLEET_RPC_CREDENTIALS_H_
