#include "server/coordinator/follower/claim_cache.h"

#include <algorithm>
#include <utility>

namespace binfleet {
namespace {

constexpr size_t kMaxViews = 64;
constexpr uint64_t kTurnsPerQuestion = 32;

}  // namespace

std::optional<uint64_t> KnownHistogram::FindBlock(const BlockLabels& labels) const {
  const absl::ReaderMutexLock lock(&mutex_);
  const auto found = blocks_.find(labels);
  return found == blocks_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<ShardId> KnownHistogram::FindRange(uint64_t range) const {
  const absl::ReaderMutexLock lock(&mutex_);
  const auto found = ranges_.find(range);
  return found == ranges_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<ShardId> KnownHistogram::NextReplica() {
  const absl::MutexLock lock(&mutex_);
  if (turn_ >= next_question_) return std::nullopt;
  return replicas_[turn_++ % replicas_.size()];
}

void KnownHistogram::AddBlock(const BlockLabels& labels, uint64_t number) {
  const absl::MutexLock lock(&mutex_);
  blocks_[labels] = number;
}

void KnownHistogram::AddRange(uint64_t range, ShardId owner) {
  const absl::MutexLock lock(&mutex_);
  ranges_[range] = owner;
}

void KnownHistogram::AddReplica(ShardId replica) {
  const absl::MutexLock lock(&mutex_);
  if (std::ranges::count(replicas_, replica) == 0) return replicas_.push_back(replica);
  next_question_ = turn_ + kTurnsPerQuestion;  // The lead has come round to one that is known.
}

std::shared_ptr<KnownHistogram> ClaimCache::Find(const View& view, const std::string& histogram) {
  const absl::MutexLock lock(&mutex_);
  const auto book = books_.find(view);
  if (book == books_.end()) return nullptr;
  book->second.last_use = ++uses_;
  const auto found = book->second.histograms.find(histogram);
  return found == book->second.histograms.end() ? nullptr : found->second;
}

void ClaimCache::Add(const View& view, std::shared_ptr<KnownHistogram> histogram) {
  const absl::MutexLock lock(&mutex_);
  std::erase_if(books_, [&view](const auto& one) {
    const View& other = one.first;
    return other.run != view.run || (other.book == view.book && other.revision < view.revision);
  });
  Book& book = books_[view];
  book.last_use = ++uses_;
  const std::string name = histogram->booking().name;
  book.histograms[name] = std::move(histogram);
  if (books_.size() <= kMaxViews) return;
  books_.erase(
      std::ranges::min_element(books_, {}, [](const auto& one) { return one.second.last_use; }));
}

}  // namespace binfleet
