#include "server/rpc/token_table.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <utility>

#include "core/status.h"
#include "rpc/credentials.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr absl::Duration kReloadInterval = absl::Seconds(1);

}  // namespace

Caller Caller::Trusted() {
  Caller caller;
  caller.grants_ = {
      {.right = Right::kAdmin}, {.right = Right::kWorker}, {.right = Right::kCoordinator}};
  return caller;
}

Caller Caller::Peer() {
  Caller caller;
  caller.grants_ = {{.name = RightName(Right::kCoordinator), .right = Right::kCoordinator}};
  return caller;
}

bool Caller::May(Right right, const std::string& book) const {
  return std::ranges::any_of(grants_, [&](const Grant& grant) {
    return Includes(grant.right, right) && book.starts_with(grant.prefix);
  });
}

absl::Status Caller::Require(Right right, const std::string& book) const {
  if (May(right, book)) return absl::OkStatus();
  return Lacks(right, book.empty() ? " over all books" : " over book '" + book + "'");
}

absl::Status Caller::RequireOnSomeBook(Right right) const {
  const auto enough = [right](const Grant& grant) { return Includes(grant.right, right); };
  return std::ranges::any_of(grants_, enough) ? absl::OkStatus() : Lacks(right, "");
}

absl::Status Caller::Lacks(Right right, const std::string& where) const {
  return absl::PermissionDeniedError(
      absl::StrCat("the token '", grants_.empty() ? "" : grants_.front().name, "' lacks the ",
                   RightName(right), " right", where));
}

absl::StatusOr<std::unique_ptr<TokenTable>> TokenTable::Open(std::string path) {
  std::unique_ptr<TokenTable> table(new TokenTable(std::move(path)));
  BF_RETURN_IF_ERROR(table->Load());
  return table;
}

absl::StatusOr<Caller> TokenTable::Identify(const std::string& token) {
  const std::string hash = HashToken(token);
  // A token that was made a moment ago must work at once.
  if (ReloadIsDue() || Find(hash).grants_.empty()) Reload();
  Caller caller = Find(hash);
  if (caller.grants_.empty()) return absl::UnauthenticatedError("the token is not known here");
  return caller;
}

absl::Status TokenTable::Load() {
  BF_ASSIGN_OR_RETURN(const std::string text, ReadCredential(path_));
  absl::StatusOr<std::vector<Grant>> grants = ParseGrants(text);
  if (!grants.ok()) return Annotate(grants.status(), path_);
  if (grants->empty()) return Invalid(path_, " has no grant");  // An editor may be saving it.
  const absl::MutexLock lock(&mutex_);
  grants_ = *std::move(grants);
  return absl::OkStatus();
}

// A slip in the file must not shut the workers out, so the grants from before it stay.
void TokenTable::Reload() {
  const absl::MutexLock lock(&loading_);
  const absl::Status status = Load();
  if (std::exchange(trouble_, status) == status || status.ok()) return;
  spdlog::error("{}; the earlier grants stay", std::string(status.message()));
}

bool TokenTable::ReloadIsDue() {
  const absl::MutexLock lock(&mutex_);
  const MonotonicTime now = MonotonicNow();
  if (now - loaded_ < kReloadInterval) return false;
  loaded_ = now;
  return true;
}

Caller TokenTable::Find(const std::string& hash) const {
  Caller caller;
  const absl::ReaderMutexLock lock(&mutex_);
  for (const Grant& grant : grants_) {
    if (CRYPTO_memcmp(grant.hash.data(), hash.data(), hash.size()) == 0) {
      caller.grants_.push_back(grant);
    }
  }
  return caller;
}

}  // namespace binfleet
