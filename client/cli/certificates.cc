#include "client/cli/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "core/status.h"
#include "rpc/credentials.h"

namespace binfleet {
namespace {

template <auto kFree>
struct Free {
  void operator()(auto* object) const { kFree(object); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Free<kFree>>;

struct Signed {
  Owned<EVP_PKEY, EVP_PKEY_free> key{EVP_EC_gen("P-256")};
  Owned<X509, X509_free> certificate{X509_new()};
};

using Extensions = std::vector<std::pair<int, std::string>>;

absl::Status Failure() {
  std::array<char, 256> reason{};
  ERR_error_string_n(ERR_get_error(), reason.data(), reason.size());
  return absl::InternalError(absl::StrCat("OpenSSL failed: ", reason.data()));
}

// With no issuer, it signs itself.
absl::StatusOr<Signed> Issue(const char* name, int days, Extensions extensions,
                             const Signed* issuer) {
  Signed made;
  X509* const certificate = made.certificate.get();
  if (issuer == nullptr) issuer = &made;
  const Owned<BIGNUM, BN_free> serial(BN_new());
  bool ok =
      made.key && certificate != nullptr && serial &&
      BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr &&
      X509_set_version(certificate, X509_VERSION_3) == 1 &&
      X509_set_pubkey(certificate, made.key.get()) == 1 &&
      // From yesterday, for hosts whose clock is behind.
      X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
      X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, nullptr) != nullptr &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name), -1, -1, 0) == 1 &&
      X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate.get())) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer->certificate.get(), certificate, nullptr, nullptr, 0);
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        ok ? X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()) : nullptr);
    ok = extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  }
  if (!ok || X509_sign(certificate, issuer->key.get(), EVP_sha256()) <= 0) return Failure();
  return made;
}

template <typename Write>
absl::StatusOr<std::string> Pem(const Write& write) {
  const Owned<BIO, BIO_free> memory(BIO_new(BIO_s_mem()));
  if (!memory || write(memory.get()) != 1) return Failure();
  char* text = nullptr;
  const auto size = BIO_get_mem_data(memory.get(), &text);
  return std::string(text, size);
}

absl::StatusOr<std::string> CertificateOf(const Signed& made) {
  return Pem([&](BIO* out) { return PEM_write_bio_X509(out, made.certificate.get()); });
}

absl::StatusOr<FleetCertificates::Daemon> IssueDaemon(const char* name, const std::string& aliases,
                                                      int days, const Signed& authority) {
  BF_ASSIGN_OR_RETURN(const Signed made,
                      Issue(name, days,
                            {{NID_basic_constraints, "critical,CA:FALSE"},
                             {NID_key_usage, "critical,digitalSignature"},
                             {NID_ext_key_usage, "serverAuth"},
                             {NID_authority_key_identifier, "keyid"},
                             {NID_subject_alt_name, absl::StrCat("DNS:", name, aliases)}},
                            &authority));
  FleetCertificates::Daemon daemon;
  BF_ASSIGN_OR_RETURN(daemon.certificate, CertificateOf(made));
  BF_ASSIGN_OR_RETURN(daemon.key, Pem([&](BIO* out) {
                        return PEM_write_bio_PrivateKey(out, made.key.get(), nullptr, nullptr, 0,
                                                        nullptr, nullptr);
                      }));
  return daemon;
}

// In OpenSSL's syntax for a list of names, where a host's text must not add entries of its own.
absl::StatusOr<std::string> Alias(const std::string& host) {
  const auto made_of = [&host](absl::string_view marks) {
    return !host.empty() && std::ranges::all_of(host, [marks](char c) {
      return absl::ascii_isalnum(c) || marks.find(c) != absl::string_view::npos;
    });
  };
  const Owned<ASN1_OCTET_STRING, ASN1_OCTET_STRING_free> address(a2i_IPADDRESS(host.c_str()));
  if (address && made_of(".:")) return ",IP:" + host;
  if (made_of(".-_")) return ",DNS:" + host;
  return Invalid("the host '", host, "' is neither a DNS name nor an IP address");
}

}  // namespace

absl::StatusOr<FleetCertificates> MakeCertificates(const std::vector<std::string>& hosts,
                                                   int days) {
  std::string aliases = ",DNS:localhost,IP:127.0.0.1,IP:::1";
  for (const std::string& host : hosts) {
    BF_ASSIGN_OR_RETURN(const std::string alias, Alias(host));
    aliases += alias;
  }
  BF_ASSIGN_OR_RETURN(const Signed authority,
                      Issue("binfleet authority", days,
                            {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                             {NID_key_usage, "critical,keyCertSign"}},
                            nullptr));
  FleetCertificates made;
  BF_ASSIGN_OR_RETURN(made.authority, CertificateOf(authority));
  BF_ASSIGN_OR_RETURN(made.coordinator, IssueDaemon(kCoordinatorName, aliases, days, authority));
  BF_ASSIGN_OR_RETURN(made.worker, IssueDaemon(kWorkerName, "", days, authority));
  return made;
}

absl::StatusOr<std::string> MakeToken() {
  constexpr int kBytes = 32;
  std::string bytes(kBytes, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), kBytes) != 1) return Failure();
  // The prefix lets secret scanners recognise a token, and distinguishes it from a hash.
  return "bft_" + absl::WebSafeBase64Escape(bytes);
}

}  // namespace binfleet
