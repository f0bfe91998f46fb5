#include "server/coordinator/shards/cell_charge.h"

#include "gtest/gtest.h"

namespace binfleet {
namespace {

void Commit(CellCharge& charge, uint64_t position, uint64_t max_bytes, uint64_t range_bytes = 0) {
  charge.Add({range_bytes, max_bytes, /*is_reported=*/true});
  charge.SetPosition({position, 1});
}

TEST(CellChargeTest, AReportRefundsOnlyTheTasksThatItCovers) {
  CellCharge charge;
  Commit(charge, 1, 100, /*range_bytes=*/1000);
  Commit(charge, 2, 200);
  charge.Report({1, 1}, 10);
  EXPECT_EQ(charge.bytes(), 210);
  charge.Report({2, 0}, 15);  // Within the second task.
  EXPECT_EQ(charge.bytes(), 210);
  EXPECT_EQ(charge.refundable(), 195);
  charge.Report({2, 1}, 20);
  EXPECT_EQ(charge.bytes(), 20);
  EXPECT_EQ(charge.refundable(), 0);
}

TEST(CellChargeTest, ItNeverPassesTheDenseSizeOfItsRanges) {
  CellCharge charge;
  for (uint64_t position = 1; position <= 500; ++position) {
    Commit(charge, position, UINT64_MAX / 100, position == 1 ? 1000 : 0);
  }
  EXPECT_EQ(charge.bytes(), 1000);
  charge.Report({499, 1}, 5);
  EXPECT_EQ(charge.bytes(), 1000);
  charge.Report({500, 1}, 5);
  EXPECT_EQ(charge.bytes(), 5);
}

TEST(CellChargeTest, AReplayingWorkerRefundsNothingUntilItHasCaughtUp) {
  CellCharge charge(1000, 600, {7, 1});
  Commit(charge, 8, 50);
  charge.Report({3, 1}, 100);
  EXPECT_EQ(charge.bytes(), 650);
  charge.Report({7, 1}, 400);
  EXPECT_EQ(charge.bytes(), 450);
}

TEST(CellChargeTest, AReportMayOvertakeTheCommitOrPrecedeItsUndoing) {
  CellCharge charge;
  charge.Add({1000, 100, true});
  charge.Report({1, 1}, 30);
  EXPECT_EQ(charge.bytes(), 100);
  charge.SetPosition({1, 1});
  EXPECT_EQ(charge.bytes(), 30);

  charge.Add({1000, 1500, true});
  charge.Undo({1000, 1500, true});
  EXPECT_EQ(charge.bytes(), 30);
  EXPECT_EQ(charge.BytesAfter({0, 5000, true}), 1000);
}

TEST(CellChargeTest, ListsAreCrowdedAtAQuarterOfTheArraysThatWouldReplaceThem) {
  CellCharge charge;
  Commit(charge, 1, 1000, /*range_bytes=*/1000);
  EXPECT_FALSE(charge.HasCrowdedLists({}));
  charge.Report({1, 1}, 249, 249);
  EXPECT_FALSE(charge.HasCrowdedLists({}));
  charge.Report({1, 1}, 250, 250);
  EXPECT_TRUE(charge.HasCrowdedLists({}));
  EXPECT_FALSE(charge.HasCrowdedLists({.range_bytes = 4}));

  // One promotion is enough, though reports from before it still come.
  Commit(charge, 2, CellCharge::Growth::kAllDense);
  charge.Report({2, 0}, 300, 300);
  EXPECT_EQ(charge.bytes(), 1000);
  EXPECT_FALSE(charge.HasCrowdedLists({}));
  charge.Report({2, 1}, 1000, 0);
  EXPECT_FALSE(charge.HasCrowdedLists({}));

  // Arrays do not count towards the next ones.
  Commit(charge, 3, 100, /*range_bytes=*/400);
  charge.Report({3, 1}, 1099, 99);
  EXPECT_FALSE(charge.HasCrowdedLists({}));
  charge.Report({3, 1}, 1100, 100);
  EXPECT_TRUE(charge.HasCrowdedLists({}));
}

TEST(CellChargeTest, ASmallCrowdedListDoesNotPromoteALargeShardAgain) {
  CellCharge charge;
  Commit(charge, 1, 6400, /*range_bytes=*/6400);
  charge.Report({1, 1}, 6300 + 99, 99);
  EXPECT_FALSE(charge.HasCrowdedLists({}));
  charge.Report({1, 1}, 6300 + 100, 100);
  EXPECT_TRUE(charge.HasCrowdedLists({}));
}

}  // namespace
}  // namespace binfleet
