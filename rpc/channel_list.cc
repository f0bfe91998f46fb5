#include "rpc/channel_list.h"

#include <unistd.h>

#include <cstdint>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "grpc/health/v1/health.pb.h"
#include "rpc/host_port.h"

namespace binfleet {
namespace {

size_t NextTurn() {
  static std::atomic<size_t> lists = 0;
  return lists++;
}

// Containers share their process ids, and forked children all else, so it takes both.
size_t StartOfThisProcess() {
  static const uint64_t seed = std::random_device()();
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (seed + getpid()) * kGoldenRatio >> 40;
}

}  // namespace

ChannelList::ChannelList(const std::string& addresses, const std::string& service,
                         const Credentials& credentials) {
  const std::vector<std::string> each = SplitAddresses(addresses).value_or(std::vector{addresses});
  for (const std::string& address : each) channels_.emplace_back(address, service, credentials);
  addresses_ = absl::StrJoin(each, ",");
  turn_ = size() == 1 ? 0 : NextTurn();
}

size_t ChannelList::IndexAt(size_t turn) const { return (StartOfThisProcess() + turn) % size(); }

// Of the threads that fail together, only the first finds that address still current.
void ChannelList::MoveOnFrom(size_t index) const {
  size_t turn = turn_;
  if (IndexAt(turn) == index) turn_.compare_exchange_strong(turn, turn + 1);
}

absl::Status ChannelList::TryInTurn(absl::FunctionRef<absl::Status(const Channel&)> attempt,
                                    const std::function<bool()>& may_repeat,
                                    const Channel* first) const {
  if (size() == 1) return attempt(channels_.front());
  std::vector<std::string> causes(size());  // Empty for those that are yet to be tried.
  for (size_t tried = 0; tried < size(); ++tried) {
    size_t index = IndexAt(turn_);
    while (tried == 0 && first != nullptr ? &channels_[index] != first : !causes[index].empty()) {
      index = (index + 1) % size();
    }
    absl::Status status = attempt(channels_[index]);
    if (!absl::IsUnavailable(status)) return status;
    MoveOnFrom(index);
    causes[index] = absl::StrCat(channels_[index].address(), ": ", status.message());
    if (may_repeat && !may_repeat()) break;
  }
  std::erase(causes, "");
  return absl::UnavailableError(absl::StrJoin(causes, "; "));
}

absl::Status ProbePeer(const Channel& channel, absl::Duration limit, CancelCheck wait) {
  grpc::health::v1::HealthCheckResponse answer;
  return channel.Unary("/grpc.health.v1.Health/Check", grpc::health::v1::HealthCheckRequest(),
                       answer, WaitAtMost(limit, absl::DeadlineExceededError(""), std::move(wait)));
}

}  // namespace binfleet
