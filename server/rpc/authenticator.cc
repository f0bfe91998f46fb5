#include "server/rpc/authenticator.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

#include "absl/strings/match.h"
#include "core/status.h"
#include "rpc/host_port.h"
#include "rpc/same_user.h"
#include "rpc/socket_owner.h"
#include "spdlog/spdlog.h"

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

absl::Status CheckExposure(const ServingOptions& options, const std::string& listen) {
  BF_ASSIGN_OR_RETURN(const HostPort address, HostPort::Parse(listen));
  if (!options.credentials.empty()) return absl::OkStatus();
  if (options.insecure) {
    spdlog::warn("no TLS and no tokens: whoever reaches {} is let in", listen);
    return absl::OkStatus();
  }
  constexpr char kWaysOut[] =
      ", so it takes --credentials (see `binfleet secure`), or --insecure to let in whoever "
      "reaches it";
  if (!address.loopback()) return Invalid(listen, " is beyond loopback", kWaysOut);
  const absl::Status known = CheckSocketOwnersKnown();
  if (known.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("this system cannot tell which user calls ",
                                                    listen, " (", known.message(), ")", kWaysOut));
}

absl::StatusOr<std::unique_ptr<Authenticator>> Authenticator::Open(const ServingOptions& options,
                                                                   const std::string& role) {
  BF_RETURN_IF_ERROR(CheckExposure(options, options.listen));
  std::unique_ptr<Authenticator> authenticator(new Authenticator(options));
  BF_ASSIGN_OR_RETURN(authenticator->address_, HostPort::Parse(options.listen));
  authenticator->calling_.insecure = options.insecure;
  if (!options.credentials.empty()) {
    BF_RETURN_IF_ERROR(authenticator->Secure(absl::StrCat(options.credentials, "/", role, "/")));
    if (role == "coordinator") authenticator->peer_hash_ = HashToken(authenticator->calling_.token);
  }
  return authenticator;
}

absl::Status Authenticator::Secure(const std::string& folder) {
  BF_ASSIGN_OR_RETURN(pair_.cert_chain, ReadCredential(folder + kCertificateFile));
  BF_ASSIGN_OR_RETURN(pair_.private_key, ReadCredential(folder + kKeyFile));
  BF_RETURN_IF_ERROR(Annotate(CheckPair(pair_), "in ", folder));
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back(pair_);
  listening_ = grpc::SslServerCredentials(tls);
  BF_ASSIGN_OR_RETURN(calling_.authority, ReadAuthority(folder + kAuthorityFile));
  BF_ASSIGN_OR_RETURN(calling_.token, ReadToken(folder + kOwnTokenFile));
  BF_ASSIGN_OR_RETURN(tokens_, TokenTable::Open(folder + kGrantsFile));
  return absl::OkStatus();
}

absl::Status Authenticator::CheckUser(const grpc::ServerContextBase& call) {
  return same_user_only() ? same_user_calls_.Check(call, address_) : absl::OkStatus();
}

absl::Status Authenticator::CheckUser(const HostPort& peer, const HostPort& local) const {
  return same_user_only() ? CheckCallerIsSameUser(peer, local) : absl::OkStatus();
}

absl::StatusOr<Caller> Authenticator::Identify(const grpc::ServerContextBase& call) const {
  if (!secured()) return Caller::Trusted();
  const auto header = call.client_metadata().find("authorization");
  if (header == call.client_metadata().end()) {
    return absl::UnauthenticatedError(
        "this fleet takes a token, as in BINFLEET_TOKEN or BINFLEET_TOKEN_FILE");
  }
  return Identify(std::string(header->second.data(), header->second.size()));
}

absl::StatusOr<Caller> Authenticator::Identify(const std::string& authorization) const {
  if (!secured()) return Caller::Trusted();
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return absl::UnauthenticatedError("the authorization header is not of the form 'Bearer TOKEN'");
  }
  const std::string token = authorization.substr(kScheme.size());
  if (!peer_hash_.empty() && HashToken(token) == peer_hash_) return Caller::Peer();
  return tokens_->Identify(token);
}

}  // namespace binfleet
