// A daemon's credentials, and the checks of who is calling it.
#ifndef BINFLEET_SERVER_RPC_AUTHENTICATOR_H_
#define BINFLEET_SERVER_RPC_AUTHENTICATOR_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "grpcpp/security/server_credentials.h"
#include "rpc/credentials.h"
#include "rpc/host_port.h"
#include "server/rpc/same_user_calls.h"
#include "server/rpc/serving_options.h"
#include "server/rpc/token_table.h"

namespace binfleet {

// Refuses to listen beyond loopback with neither credentials nor `insecure`.
absl::Status CheckExposure(const ServingOptions& options, const std::string& listen);

// Thread-safe.
class Authenticator {
 public:
  // `role` is "coordinator" or "worker", and names the daemon's folder in the credentials.
  static absl::StatusOr<std::unique_ptr<Authenticator>> Open(const ServingOptions& options,
                                                             const std::string& role);

  const ServingOptions& options() const { return options_; }
  std::shared_ptr<grpc::ServerCredentials> listening() const { return listening_; }
  bool secured() const { return tokens_ != nullptr; }
  // PEM text, if it is secured.
  const std::string& certificate() const { return pair_.cert_chain; }
  const std::string& private_key() const { return pair_.private_key; }
  // For this daemon's calls to others.
  const Credentials& calling() const { return calling_; }

  // Where gRPC listens. The server fills in the port that was chosen, before it takes any call.
  HostPort& address() { return address_; }

  // With neither credentials nor `insecure`, these refuse all but the user who started the daemon.
  // Every request must pass one of them, also if it needs no token.
  absl::Status CheckUser(const grpc::ServerContextBase& call);
  absl::Status CheckUser(const HostPort& peer, const HostPort& local) const;

  absl::StatusOr<Caller> Identify(const grpc::ServerContextBase& call) const;
  // By the value of an HTTP authorization header.
  absl::StatusOr<Caller> Identify(const std::string& authorization) const;

 private:
  explicit Authenticator(ServingOptions options) : options_(std::move(options)) {}

  bool same_user_only() const { return options_.credentials.empty() && !options_.insecure; }
  absl::Status Secure(const std::string& folder);

  const ServingOptions options_;
  HostPort address_;
  SameUserCalls same_user_calls_;
  std::shared_ptr<grpc::ServerCredentials> listening_ = grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions::PemKeyCertPair pair_;
  Credentials calling_;
  std::string peer_hash_;  // On a coordinator: of the token that all coordinators share.
  std::unique_ptr<TokenTable> tokens_;  // Null without credentials.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_AUTHENTICATOR_H_
