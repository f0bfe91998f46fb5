#include "server/gate.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

#include "absl/strings/match.h"
#include "core/status.h"
#include "proto/channel.h"

namespace binfleet {
namespace {

// gRPC would only say that it cannot listen, or fail every handshake.
absl::Status CheckPair(const grpc::SslServerCredentialsOptions::PemKeyCertPair& pair) {
  const auto open = [](const std::string& text) {
    return std::unique_ptr<BIO, decltype(&BIO_free)>(BIO_new_mem_buf(text.c_str(), -1), BIO_free);
  };
  std::string no_passphrase;
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(open(pair.cert_chain).get(), nullptr, nullptr, nullptr), X509_free);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(open(pair.private_key).get(), nullptr, nullptr, no_passphrase.data()),
      EVP_PKEY_free);
  if (certificate == nullptr) return Invalid(kCertificateFile, " holds no PEM certificate");
  if (key == nullptr || X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Invalid(kKeyFile, " is not the unencrypted key of ", kCertificateFile);
  }
  if (X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0) {
    return Invalid(kCertificateFile, " has expired");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StreamLimit::Place> StreamLimit::Take() {
  const int before = open_++;
  Place place(this);
  if (before < limit_) return place;
  return absl::UnavailableError(absl::StrCat(limit_, " calls are open, which is ", name_));
}

absl::StatusOr<std::unique_ptr<Gate>> Gate::Open(const ServingOptions& options,
                                                 const std::string& role) {
  BF_ASSIGN_OR_RETURN(const HostPort listen, HostPort::Parse(options.listen));
  std::unique_ptr<Gate> gate(new Gate(options));
  if (!options.credentials.empty()) {
    BF_RETURN_IF_ERROR(gate->Secure(absl::StrCat(options.credentials, "/", role, "/")));
  } else if (!listen.loopback()) {
    if (!options.insecure) {
      return Invalid(options.listen, " is beyond loopback, so it takes --credentials (see ",
                     "`binfleet secure`), or --insecure to let in whoever reaches it");
    }
    spdlog::warn("no TLS and no tokens: whoever reaches {} may do anything", options.listen);
  }
  return gate;
}

absl::Status Gate::Secure(const std::string& folder) {
  grpc::SslServerCredentialsOptions tls;
  auto& pair = tls.pem_key_cert_pairs.emplace_back();
  BF_ASSIGN_OR_RETURN(pair.cert_chain, ReadCredential(folder + kCertificateFile));
  BF_ASSIGN_OR_RETURN(pair.private_key, ReadCredential(folder + kKeyFile));
  BF_RETURN_IF_ERROR(Annotate(CheckPair(pair), "in ", folder));
  listening_ = grpc::SslServerCredentials(tls);
  BF_ASSIGN_OR_RETURN(calling_.authority, ReadAuthority(folder + kAuthorityFile));
  BF_ASSIGN_OR_RETURN(calling_.token, ReadToken(folder + kOwnTokenFile));
  BF_ASSIGN_OR_RETURN(keyring_, Keyring::Open(folder + kGrantsFile));
  return absl::OkStatus();
}

absl::StatusOr<Caller> Gate::Identify(const grpc::ServerContextBase& call) const {
  if (keyring_ == nullptr) return Caller::Trusted();
  const auto header = call.client_metadata().find("authorization");
  if (header == call.client_metadata().end()) {
    return absl::UnauthenticatedError(
        "this fleet takes a token, as in BINFLEET_TOKEN or BINFLEET_TOKEN_FILE");
  }
  constexpr absl::string_view kScheme = "Bearer ";
  const std::string value(header->second.data(), header->second.size());
  if (!absl::StartsWithIgnoreCase(value, kScheme)) {
    return absl::UnauthenticatedError("the authorization header is not of the form 'Bearer TOKEN'");
  }
  return keyring_->Identify(value.substr(kScheme.size()));
}

}  // namespace binfleet
