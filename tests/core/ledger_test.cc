#include "core/ledger.h"

#include <algorithm>
#include <random>
#include <vector>

#include "core/limits.h"
#include "core/recent_nonces.h"
#include "core/task_summary.h"
#include "core/url.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

bool Overlap(const TaskKey& a, const TaskKey& b) {
  const EntryRange all = {0, UINT64_MAX};
  return a.name == b.name && std::max(a.range.value_or(all).start, b.range.value_or(all).start) <
                                 std::min(a.range.value_or(all).stop, b.range.value_or(all).stop);
}

LedgerEntry EntryFilling(const std::vector<std::string>& histograms) {
  std::vector<HistogramDigest> digests;
  digests.reserve(histograms.size());
  for (const std::string& name : histograms) {
    digests.push_back({std::make_shared<const FilledHistogram>(FilledHistogram{name})});
  }
  return {TaskKey{"a"}, SummarizeTask(digests)};
}

TEST(LedgerTest, AgreesWithComparingEveryPairOfKeys) {
  std::mt19937 random(1);
  Ledger ledger;
  std::vector<TaskKey> counted;
  for (int i = 0; i < 3000; ++i) {
    TaskKey key = {absl::StrCat("file", random() % 40)};
    const uint64_t start = random() % 30;
    if (random() % 8 != 0) key.range = EntryRange{start, start + random() % 4};
    const absl::StatusOr<std::vector<size_t>> found = ledger.Find(key);
    if (const auto same = std::ranges::find(counted, key); same != counted.end()) {
      ASSERT_THAT(found.value(), testing::ElementsAre(same - counted.begin()));
    } else if (std::ranges::any_of(counted, [&](const TaskKey& k) { return Overlap(k, key); })) {
      ASSERT_THAT(found, IsInvalid("overlap"));
    } else {
      ASSERT_THAT(found.value(), testing::IsEmpty());
      ledger.Record({key});
      counted.push_back(key);
    }
  }
  EXPECT_TRUE(std::ranges::equal(ledger.entries(), counted, {}, &LedgerEntry::key));
}

TEST(LedgerTest, RefusesMalformedKeysAndSummaries) {
  const Ledger ledger;
  EXPECT_THAT(ledger.Find({""}), IsInvalid("name"));
  EXPECT_THAT(ledger.Find({std::string(kMaxNameBytes + 1, 'a')}), IsInvalid("limit"));
  EXPECT_THAT(ledger.Find({"a", EntryRange{2, 1}}), IsInvalid("before it starts"));
  LedgerEntry entry = EntryFilling({"g", "h"});
  entry.contents->summary.resize(entry.contents->summary.size() - 2);
  EXPECT_THAT(ledger.CheckAllNew({&entry, 1}), IsInvalid("malformed"));
  entry = EntryFilling({"h", "g"});
  EXPECT_THAT(ledger.CheckAllNew({&entry, 1}), IsInvalid("not sorted"));
}

TEST(LedgerTest, AKeyMayComeAgainOnlyForOtherHistograms) {
  Ledger ledger;
  ledger.Record(EntryFilling({"g"}));
  EXPECT_THAT(ledger.CheckAllNew(std::vector{EntryFilling({"g", "h"})}), IsInvalid("twice"));
  EXPECT_THAT(ledger.CheckAllNew(std::vector{LedgerEntry{{"a"}}}), IsInvalid("twice"));
  EXPECT_FALSE(ledger.Holds(EntryFilling({"g", "h"})));
  ASSERT_OK(ledger.CheckAllNew(std::vector{EntryFilling({"h"})}));
  ledger.Record(EntryFilling({"h"}));
  EXPECT_TRUE(ledger.Holds(EntryFilling({"g", "h"})));
  EXPECT_TRUE(ledger.is_task(0));
  EXPECT_FALSE(ledger.is_task(1));
}

TEST(RecentNoncesTest, KnowsANonceForItsLifetime) {
  RecentNonces nonces;
  nonces.Add({1, 2}, absl::UnixEpoch());
  nonces.Add({3, 4}, absl::UnixEpoch() + kNonceLifetime);
  EXPECT_TRUE(nonces.Contains({1, 2}));
  nonces.Add({5, 6}, absl::UnixEpoch() + 2 * kNonceLifetime);
  EXPECT_FALSE(nonces.Contains({1, 2}));
}

TEST(UrlTest, LosesItsPasswordAndQuery) {
  EXPECT_EQ(RedactUrls("tt https://me:pw@host:8443/a.root?authz=x&b=c:d@e Events"),
            "tt https://me@host:8443/a.root Events");
  EXPECT_EQ(RedactUrls("root://proxy:1094//root://me:p@ss@site//a@b.root?k=v"),
            "root://proxy:1094//root://me@site//a@b.root");
  for (const char* plain : {"what?.root", "root://host:1094//a@b.root", "a:b@c", "://"}) {
    EXPECT_EQ(RedactUrls(plain), plain);
  }
}

}  // namespace
}  // namespace binfleet
