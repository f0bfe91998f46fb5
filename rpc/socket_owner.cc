#include "rpc/socket_owner.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/status.h"

namespace binfleet {
namespace {

// One end of a connection. An IPv4 address is held as ::ffff:a.b.c.d, since a socket of either
// family may have it.
struct SocketEnd {
  static SocketEnd OfIpv4(uint32_t address, int port) {
    return {{0, 0, htonl(UINT16_MAX), address}, port};
  }

  bool operator==(const SocketEnd&) const = default;
  bool ipv4() const { return *this == OfIpv4(words[3], port); }

  std::array<uint32_t, 4> words = {};  // In network order.
  int port = 0;
};

// The socket at `own` that is connected to `other`, or without that the one that listens for `own`.
struct SocketQuery {
  SocketEnd own;
  std::optional<SocketEnd> other;
};

using SocketLookup = absl::StatusOr<SocketOwner> (*)(const SocketQuery&);

absl::Status NoSuchSocket() { return absl::NotFoundError("no process of this host holds it"); }

// Not absl::ErrnoToStatus alone, for which ENOENT would mean that there is no such socket.
absl::Status LookupFailure(int error, const std::string& what) {
  return absl::UnavailableError(absl::ErrnoToStatus(error, what).message());
}

absl::StatusOr<SocketEnd> ParseSocketEnd(const HostPort& address) {
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  SocketEnd end = {.port = address.port};
  if (inet_pton(AF_INET6, host.c_str(), end.words.data()) == 1) return end;
  if (uint32_t ipv4 = 0; inet_pton(AF_INET, host.c_str(), &ipv4) == 1) {
    return SocketEnd::OfIpv4(ipv4, address.port);
  }
  return Invalid(address.host, " is not a numeric address");
}

absl::StatusOr<SocketOwner> AskSockDiag(const SocketQuery& query) {
  const int link = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (link < 0) return LookupFailure(errno, "cannot open NETLINK_SOCK_DIAG");
  const absl::Cleanup closer = [link] { close(link); };

  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {};
  request.header = {.nlmsg_len = sizeof(request),
                    .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                    .nlmsg_flags = NLM_F_REQUEST};
  request.body.sdiag_family = query.own.ipv4() ? AF_INET : AF_INET6;
  request.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = request.body.id;
  const SocketEnd other = query.other.value_or(SocketEnd());
  id.idiag_sport = htons(query.own.port);
  id.idiag_dport = htons(other.port);
  for (size_t first = query.own.ipv4() ? 3 : 0, i = first; i < other.words.size(); ++i) {
    id.idiag_src[i - first] = query.own.words[i];
    id.idiag_dst[i - first] = other.words[i];
  }
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  struct {
    nlmsghdr header;
    union {
      inet_diag_msg found;
      nlmsgerr failure;
    };
  } answer = {};
  // The kernel has answered by the time that send returns.
  if (send(link, &request, sizeof(request), 0) < 0 ||
      recv(link, &answer, sizeof(answer), MSG_DONTWAIT) < 0) {
    return LookupFailure(errno, "cannot ask NETLINK_SOCK_DIAG");
  }
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    const int error = -answer.failure.error;
    return error == ENOENT ? NoSuchSocket() : LookupFailure(error, "NETLINK_SOCK_DIAG refuses");
  }
  // If there is no such connection, the kernel returns the listener on its port. A socket that its
  // process has closed has no inode, and appears to be root's.
  const bool listens = answer.found.idiag_state == TCP_LISTEN;
  if (listens == query.other.has_value() || answer.found.idiag_inode == 0) return NoSuchSocket();
  return SocketOwner{answer.found.idiag_uid, answer.found.idiag_inode};
}

// Takes "0100007F:1D24": one or four words as they lie in memory, and the port.
std::optional<SocketEnd> ParseProcEnd(absl::string_view text) {
  constexpr size_t kDigits = 8;
  const size_t colon = text.find(':');
  SocketEnd end;
  if (colon != kDigits && colon != kDigits * end.words.size()) return std::nullopt;
  if (!absl::SimpleHexAtoi(text.substr(colon + 1), &end.port)) return std::nullopt;
  for (size_t i = 0; i < colon / kDigits; ++i) {
    if (!absl::SimpleHexAtoi(text.substr(i * kDigits, kDigits), &end.words[i])) return std::nullopt;
  }
  return colon == kDigits ? SocketEnd::OfIpv4(end.words[0], end.port) : end;
}

std::optional<SocketOwner> MatchProcLine(const std::string& line, const SocketQuery& query) {
  enum Field : uint8_t { kOwn = 1, kOther = 2, kState = 3, kUser = 7, kInode = 9 };
  const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
  SocketOwner owner;
  int state = 0;
  if (fields.size() <= kInode || !absl::SimpleHexAtoi(fields[kState], &state) ||
      !absl::SimpleAtoi(fields[kUser], &owner.user) ||
      !absl::SimpleAtoi(fields[kInode], &owner.inode) || owner.inode == 0) {
    return std::nullopt;
  }
  const std::optional<SocketEnd> own = ParseProcEnd(fields[kOwn]);
  const int port = query.own.port;
  const bool wildcard =
      own == SocketEnd{.port = port} || (query.own.ipv4() && own == SocketEnd::OfIpv4(0, port));
  const bool matches = query.other ? own == query.own && ParseProcEnd(fields[kOther]) == query.other
                                   : state == TCP_LISTEN && (own == query.own || wildcard);
  return matches ? std::optional(owner) : std::nullopt;
}

absl::StatusOr<SocketOwner> ScanProcNet(const SocketQuery& query) {
  constexpr int kScans = 3;  // A scan can skip a line while other sockets come and go.
  for (int scan = 0; scan < kScans; ++scan) {
    for (const std::string path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
      std::ifstream table(path);
      // A kernel without IPv6 lacks the second.
      if (!table && (errno != ENOENT || !path.ends_with('6'))) {
        return LookupFailure(errno, "cannot read " + path);
      }
      for (std::string line; std::getline(table, line);) {
        if (const std::optional<SocketOwner> owner = MatchProcLine(line, query)) return *owner;
      }
    }
  }
  return NoSuchSocket();
}

// A user namespace shows all the users that it does not map under one number.
bool LooksLikeUnmappedUsers() {
  uid_t overflow = 0;
  if (!(std::ifstream("/proc/sys/kernel/overflowuid") >> overflow)) overflow = UINT16_MAX - 1;
  if (geteuid() != overflow) return false;
  std::ifstream map("/proc/self/uid_map");
  uint64_t mapped = 0;
  for (uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
    mapped += count;
  }
  return mapped < UINT32_MAX;
}

// Takes the first way that finds a socket of this process. Sandboxes such as gVisor have only
// /proc, which takes time in proportion to all the host's sockets.
absl::StatusOr<SocketLookup> ChooseLookup() {
  if (LooksLikeUnmappedUsers()) {
    return absl::FailedPreconditionError(
        absl::StrCat("this user namespace shows other users as user ", geteuid(), " too"));
  }
  const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return LookupFailure(errno, "cannot open a socket");
  const absl::Cleanup closer = [probe] { close(probe); };
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  if (bind(probe, reinterpret_cast<sockaddr*>(&address), size) != 0 || listen(probe, 1) != 0 ||
      getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return LookupFailure(errno, "cannot listen on 127.0.0.1");
  }
  const SocketQuery query = {SocketEnd::OfIpv4(address.sin_addr.s_addr, ntohs(address.sin_port))};
  for (const SocketLookup lookup : {AskSockDiag, ScanProcNet}) {
    const absl::StatusOr<SocketOwner> owner = lookup(query);
    if (owner.ok() && owner->user == geteuid()) return lookup;
  }
  return absl::FailedPreconditionError(
      "neither NETLINK_SOCK_DIAG nor /proc/net/tcp names the owners of sockets");
}

const absl::StatusOr<SocketLookup>& ChosenLookup() {
  static const auto& lookup = *new absl::StatusOr<SocketLookup>(ChooseLookup());
  return lookup;
}

absl::StatusOr<SocketOwner> FindSocket(const SocketQuery& query) {
  BF_ASSIGN_OR_RETURN(const SocketLookup lookup, ChosenLookup());
  return lookup(query);
}

}  // namespace

absl::Status CheckSocketOwnersKnown() { return ChosenLookup().status(); }

absl::StatusOr<SocketOwner> FindPeerOwner(const HostPort& peer, const HostPort& local) {
  BF_ASSIGN_OR_RETURN(const SocketEnd own, ParseSocketEnd(peer));
  BF_ASSIGN_OR_RETURN(const SocketEnd other, ParseSocketEnd(local));
  return FindSocket({own, other});
}

absl::StatusOr<SocketOwner> FindListenerOwner(const HostPort& address) {
  BF_ASSIGN_OR_RETURN(const SocketEnd own, ParseSocketEnd(address));
  return FindSocket({own});
}

}  // namespace binfleet
