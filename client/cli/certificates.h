// Keys, certificates and random tokens, from OpenSSL.
#ifndef BINFLEET_CLIENT_CLI_CERTIFICATES_H_
#define BINFLEET_CLIENT_CLI_CERTIFICATES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

// All as PEM text. The authority's key is not kept, so nothing else can ever be signed with it.
struct FleetCertificates {
  struct Daemon {
    std::string certificate;
    std::string key;
  };

  std::string authority;
  Daemon coordinator;
  Daemon worker;
};

// The coordinator's certificate also names loopback and `hosts`, which are DNS names or IP
// addresses.
absl::StatusOr<FleetCertificates> MakeCertificates(const std::vector<std::string>& hosts, int days);

absl::StatusOr<std::string> MakeToken();

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_CERTIFICATES_H_
