#include "core/ledger.h"

#include <algorithm>
#include <random>
#include <vector>

#include "core/limits.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using Standing = Ledger::Standing;

bool Overlap(const TaskKey& a, const TaskKey& b) {
  const EntryRange all = {0, UINT64_MAX};
  return a.name == b.name && std::max(a.range.value_or(all).start, b.range.value_or(all).start) <
                                 std::min(a.range.value_or(all).stop, b.range.value_or(all).stop);
}

TEST(LedgerTest, AgreesWithComparingEveryPairOfKeys) {
  std::mt19937 random(1);
  Ledger ledger;
  std::vector<TaskKey> counted;
  for (int i = 0; i < 3000; ++i) {
    TaskKey key = {absl::StrCat("file", random() % 40)};
    const uint64_t start = random() % 30;
    if (random() % 8 != 0) key.range = EntryRange{start, start + random() % 4};
    const absl::StatusOr<Standing> standing = ledger.Check({key});
    if (std::ranges::count(counted, key) > 0) {
      ASSERT_EQ(standing.value(), Standing::kDuplicate);
    } else if (std::ranges::any_of(counted, [&](const TaskKey& k) { return Overlap(k, key); })) {
      ASSERT_THAT(standing, IsInvalid("overlap"));
    } else {
      ASSERT_EQ(standing.value(), Standing::kNew);
      ledger.Record({key}, absl::UnixEpoch());
      counted.push_back(key);
    }
  }
  EXPECT_TRUE(std::ranges::equal(ledger.keys(), counted));
}

TEST(LedgerTest, RefusesMalformedKeys) {
  const Ledger ledger;
  EXPECT_THAT(ledger.Check({TaskKey{""}}), IsInvalid("name"));
  EXPECT_THAT(ledger.Check({TaskKey{std::string(kMaxNameBytes + 1, 'a')}}), IsInvalid("limit"));
  EXPECT_THAT(ledger.Check({TaskKey{"a", EntryRange{2, 1}}}), IsInvalid("before it starts"));
}

TEST(LedgerTest, ANewKeyCountsEvenIfItsNonceWasUsed) {
  Ledger ledger;
  ledger.Record({TaskKey{"a"}, Nonce{1, 2}}, absl::UnixEpoch());
  EXPECT_EQ(ledger.Check({TaskKey{"b"}, Nonce{1, 2}}).value(), Standing::kNew);
  EXPECT_EQ(ledger.Check({TaskKey{"a"}, Nonce{1, 2}}).value(), Standing::kCommitted);
}

TEST(LedgerTest, KnowsANonceForItsLifetime) {
  Ledger ledger;
  const Attempt attempt = {.nonce = Nonce{1, 2}};
  ledger.Record(attempt, absl::UnixEpoch());
  ledger.Record({}, absl::UnixEpoch() + kNonceLifetime);
  EXPECT_EQ(ledger.Check(attempt).value(), Standing::kCommitted);
  ledger.Record({}, absl::UnixEpoch() + 2 * kNonceLifetime);
  EXPECT_EQ(ledger.Check(attempt).value(), Standing::kNew);
}

}  // namespace
}  // namespace binfleet
