// How a task that a follower routes gets its claims, and comes to the lead and the workers.
#include <array>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/follower/remote_claims.h"
#include "server/coordinator/follower/segment_cache.h"
#include "server/coordinator/ingest/batch_validator.h"
#include "server/worker/slices.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using testing::ElementsAre;

// A block's number is its label. Ranges go to shards 1 to 3 by their numbers, and replicas in turn.
class FakeLead final : public StageStream {
 public:
  void Ask(const lead_pb::StageRequest& request, std::function<void(Answer)> done) override {
    lead_pb::StageResponse answer;
    const auto grant = [&](uint64_t value) {
      answer.add_granted()->set_value(value);
      answer.mutable_granted()->rbegin()->set_committed(committed);
    };
    for (const v1::Block& block : request.claim().blocks()) grant(block.labels(0).integer());
    for (const uint64_t range : request.claim().ranges()) grant(range % 3 + 1);
    if (request.claim().replica()) grant(trips % 3 + 1);
    if (forgets_one) answer.mutable_granted()->RemoveLast();
    ++trips;
    done(answer);
  }

  bool committed = false;
  bool forgets_one = false;
  int trips = 0;
};

std::shared_ptr<KnownHistogram> NewKnownHistogram(Placement placement = Placement::kSharded) {
  const Spec spec = {
      {Axis::IntCategory("run", {}, /*growth=*/true), Axis::Regular("x", 1 << 24, 0, 1)}};
  return std::make_shared<KnownHistogram>(
      ValidatedBooking{"h", Layout::Create(spec).value(), placement}, 4);
}

class RemoteClaimsTest : public testing::Test {
 protected:
  static constexpr int kRuns = 20;
  static constexpr int kRows = 1000;

  // Rows all over many blocks.
  RoutedHistogram Route(bool keyed = false) {
    v1::Batch batch;
    for (int64_t run = 0; run < kRuns; ++run) *batch.add_new_blocks() = ToProto(BlockLabels{run});
    std::vector<uint64_t> cells(kRows);
    for (size_t i = 0; i < cells.size(); ++i) cells[i] = i * (uint64_t{kRuns} << 24) / kRows;
    v1::Column indices;
    SetColumn(cells, indices);
    *batch.mutable_sparse()->mutable_indices() = indices.array();
    RemoteClaims claims(known_, 1 << 30, lead_);
    BatchValidator validator(claims, *binner_, keyed);
    EXPECT_OK(validator.Add(batch));
    return validator.TakeRouted();
  }

  FakeLead lead_;
  std::shared_ptr<KnownHistogram> known_ = NewKnownHistogram();
  const std::unique_ptr<Backend> binner_ = cpu::OpenBackend({.threads = 1});
};

TEST_F(RemoteClaimsTest, ABatchTakesOneTripForItsBlocksAndOneForItsRangesUntilTheyAreCommitted) {
  for (const bool committed : {false, true}) {
    lead_.committed = committed;
    lead_.trips = 0;
    Route();
    EXPECT_EQ(lead_.trips, 2);
  }
  const RoutedHistogram routed = Route();
  EXPECT_EQ(lead_.trips, 2);
  EXPECT_EQ(routed.blocks.size(), kRuns);
  ASSERT_GT(routed.units.size(), kRuns);
  for (size_t i = 0; i < routed.units.size(); ++i)
    EXPECT_EQ(routed.owners[i], routed.units[i] % 3 + 1);
}

TEST_F(RemoteClaimsTest, ReplicasTakeTurnsAndTheLeadIsStillAskedNowAndThen) {
  lead_.committed = true;
  RemoteClaims claims(NewKnownHistogram(Placement::kReplicated), {}, lead_);
  std::array<int, 3> batches = {};
  for (int i = 0; i < 300; ++i) ++batches.at(claims.ClaimReplica().value() - 1);
  EXPECT_THAT(batches, testing::Each(testing::Gt(90)));
  EXPECT_GT(lead_.trips, 4);
  EXPECT_LT(lead_.trips, 20);
}

TEST_F(RemoteClaimsTest, AnAnswerThatLacksAGrantIsRefused) {
  lead_.forgets_one = true;
  RemoteClaims claims(known_, {}, lead_);
  const auto malformed = FailsWith(absl::StatusCode::kInternal, "malformed");
  EXPECT_THAT(claims.ClaimBlock({int64_t{1}}), malformed);
  EXPECT_THAT(claims.ClaimRange(1), malformed);
  EXPECT_THAT(claims.ClaimReplica(), malformed);
}

TEST(ClaimCacheTest, KeepsNothingOfAnotherLeadOrAnEarlierRevision) {
  ClaimCache cache;
  const auto known = NewKnownHistogram();
  const std::array<ClaimCache::View, 4> views = {{{1, 7, 1}, {1, 8, 1}, {1, 7, 2}, {2, 8, 1}}};
  const auto list_known = [&] {
    std::vector<int> found;
    for (int i = 0; i < std::ssize(views); ++i) {
      if (cache.Find(views[i], "h") == known) found.push_back(i);
    }
    return found;
  };
  cache.Add(views[0], known);
  cache.Add(views[1], known);
  EXPECT_THAT(list_known(), ElementsAre(0, 1));
  EXPECT_EQ(cache.Find(views[0], "other"), nullptr);
  cache.Add(views[2], known);
  EXPECT_THAT(list_known(), ElementsAre(1, 2));
  cache.Add(views[3], known);
  EXPECT_THAT(list_known(), ElementsAre(3));
}

TEST(ClaimCacheTest, ForgetsTheBookThatWasFilledLongestAgo) {
  ClaimCache cache;
  const auto known = NewKnownHistogram();
  for (BookNumber book = 1; book <= 200; ++book) {
    cache.Add({1, book}, known);
    EXPECT_EQ(cache.Find({1, 1}, "h"), known);
  }
  EXPECT_EQ(cache.Find({1, 2}, "h"), nullptr);
  EXPECT_EQ(cache.Find({1, 200}, "h"), known);
}

using ProposalTest = RemoteClaimsTest;

TEST_F(ProposalTest, BringsAllThatTheLeadNeeds) {
  RoutedTask task = {.histograms = {Route(/*keyed=*/true), Route()}, .rows = 5, .message_bytes = 6};
  task.histograms[0].digest.value().samples = ValueSums{.total = 2.5};
  task.histograms[0].digest.value().has_variances = true;
  task.histograms[1].weighted = true;
  task.histograms[1].magnitude = 77;
  ASSERT_OK_AND_ASSIGN(const RoutedTask got, FromProto(ToProto(task)));
  EXPECT_EQ(got.rows, 5);
  EXPECT_EQ(got.message_bytes, 6);
  ASSERT_EQ(got.histograms.size(), 2);
  const HistogramDigest& digest = got.histograms[0].digest.value();
  EXPECT_EQ(*digest.filled, *task.histograms[0].digest.value().filled);
  EXPECT_EQ(digest.weights.total, kRows);
  EXPECT_EQ(digest.weights.signed_sums, task.histograms[0].digest.value().weights.signed_sums);
  EXPECT_EQ(digest.samples.value().total, 2.5);
  EXPECT_TRUE(digest.has_variances);
  EXPECT_EQ(got.histograms[0].filled, nullptr);

  const RoutedHistogram& sent = task.histograms[1];
  const RoutedHistogram& came = got.histograms[1];
  const auto fields = [](const RoutedHistogram& one) {
    return std::tie(one.name, one.index, one.magnitude, one.weighted, *one.filled, one.blocks,
                    one.units, one.owners);
  };
  EXPECT_TRUE(fields(came) == fields(sent));
  EXPECT_FALSE(came.digest.has_value());
  ASSERT_EQ(came.payloads.size(), 3);
  for (size_t i = 0; i < came.payloads.size(); ++i) {
    EXPECT_EQ(came.payloads[i].shard, sent.payloads[i].shard);
    EXPECT_EQ(came.payloads[i].ranges.Sorted(), sent.payloads[i].ranges.Sorted());
    EXPECT_EQ(came.payloads[i].entries, sent.payloads[i].entries);
    EXPECT_EQ(came.payloads[i].tiles, sent.payloads[i].tiles);
    EXPECT_EQ(*came.payloads[i].changes.at(0), *sent.payloads[i].changes.at(0));
  }
}

TEST_F(ProposalTest, LeavesTheChangesOfASegmentBehind) {
  FakeHost host;
  RoutedTask task = {.histograms = {Route()}};
  ASSERT_OK(WriteSegment(*host.store, "s", task));
  ASSERT_OK_AND_ASSIGN(const RoutedTask got, FromProto(ToProto(task)));
  const ShardPayload& payload = got.histograms.at(0).payloads.at(2);
  EXPECT_TRUE(payload.changes.empty());
  ASSERT_EQ(payload.extents.size(), 1);
  EXPECT_EQ(payload.extents[0].DebugString(),
            task.histograms[0].payloads[2].extents[0].DebugString());
}

TEST_F(ProposalTest, OneThatContradictsItselfIsRefused) {
  const lead_pb::Proposal whole = ToProto(RoutedTask{.histograms = {Route(/*keyed=*/true)}});
  std::vector<lead_pb::Proposal> broken(4, whole);
  broken[0].mutable_histograms(0)->set_filled(1);
  broken[1].mutable_histograms(0)->clear_filled();
  broken[2].mutable_histograms(0)->mutable_digest()->set_weights("short");
  broken[3].mutable_histograms(0)->mutable_payloads(0)->set_shard(9);
  for (const lead_pb::Proposal& proposal : broken)
    EXPECT_THAT(FromProto(proposal), IsInvalid("malformed"));
}

// The cache is the worker's fetcher.
class SliceTest : public testing::Test, public SliceFetcher {
 protected:
  static constexpr uint64_t kCacheBytes = 1000;

  // Two histograms in shards 1 and 2. The size of a change tells which it is: 11 to 13 in shard 1,
  // and 21 to 23 in shard 2. Gives a slice for each shard.
  std::array<worker_pb::Slice, 2> Write(const std::string& name, size_t padding = 0) {
    RoutedTask task = {.histograms = std::vector<RoutedHistogram>(2)};
    for (const ShardId shard : {2, 1}) {
      const size_t first = padding + size_t{10} * shard;
      task.histograms[0].payloads.push_back(
          {.shard = shard, .changes = {MakeChange(first + 1), MakeChange(first + 2)}});
      task.histograms[1].payloads.push_back({.shard = shard, .changes = {MakeChange(first + 3)}});
    }
    EXPECT_OK(WriteSegment(*host_.store, name, task));
    cache_.Insert(task);
    std::array<worker_pb::Slice, 2> slices;
    for (size_t i = 0; i < slices.size(); ++i) {
      Extents joined;
      for (const RoutedHistogram& one : task.histograms)
        AppendExtent(one.payloads[1 - i].extents[0], joined);
      EXPECT_EQ(joined.size(), 1);
      slices[i].mutable_range()->set_name(PartName(name, 0));
      slices[i].mutable_range()->set_offset(joined[0].offset());
      slices[i].mutable_range()->set_count(joined[0].bytes());
      slices[i].set_changes(joined[0].changes());
    }
    return slices;
  }

  std::vector<Changes> Fetch(std::span<const worker_pb::Slice* const> slices) override {
    std::vector<Changes> fetched;
    for (const worker_pb::Slice* slice : slices) {
      Changes& changes = fetched.emplace_back();
      for (const Packet& bytes : cache_.Take(*slice))
        EXPECT_TRUE(changes.emplace_back().ParseFromString(*bytes));
    }
    return fetched;
  }

  // Each slice goes to the home of its number, at position 9, after a change of size 1. Gives
  // HOME@POSITION.PART=SIZE for each change; one that is still a slice has size 0.
  std::string Expand(std::span<const worker_pb::Slice> slices, HomeId unneeded = 0) {
    worker_pb::ApplyRequest request;
    HomeId home = 0;
    for (const worker_pb::Slice& slice : slices) {
      worker_pb::Change change;
      EXPECT_TRUE(change.ParseFromString(*MakeChange(1)));
      change.set_home(++home);
      change.set_position(9);
      *request.add_changes() = change;
      *change.mutable_slice() = slice;
      change.set_part(slice.changes());
      *request.add_changes() = change;
    }
    const auto is_needed = [&](const worker_pb::Change& one) { return one.home() != unneeded; };
    ExpandSlices(request, is_needed, *this, *host_.store);
    std::string text;
    for (const worker_pb::Change& one : request.changes()) {
      absl::StrAppend(&text, one.home(), "@", one.position(), ".", one.part(), "=",
                      one.events().weight().array().data().size(), " ");
    }
    return text;
  }

  static constexpr char kExpanded[] =
      "1@9.0=1 1@9.1=11 1@9.2=12 1@9.3=13 2@9.0=1 2@9.1=21 2@9.2=22 2@9.3=23 ";

  FakeHost host_;
  SegmentCache cache_{kCacheBytes, host_.clock};
};

TEST_F(SliceTest, ComesFromTheFollowersMemoryOnceAndOtherwiseStaysASlice) {
  const auto slices = Write("s");
  ASSERT_OK(host_.store->Delete("s.0"));
  EXPECT_EQ(Expand(slices), kExpanded);
  EXPECT_EQ(Expand(slices), "1@9.0=1 1@9.3=0 2@9.0=1 2@9.3=0 ");
}

TEST_F(SliceTest, OneThatIsNotNeededIsLeftAndTheStoreGivesWhatTheFollowerLacks) {
  const auto slices = Write("s");
  EXPECT_EQ(Expand(slices, /*unneeded=*/1), "1@9.0=1 1@9.3=0 2@9.0=1 2@9.1=21 2@9.2=22 2@9.3=23 ");
  EXPECT_EQ(Expand(slices), kExpanded);
}

TEST_F(SliceTest, NoPartOfOneThatIsCutShortIsApplied) {
  auto slices = Write("s");
  slices[0].set_changes(4);
  EXPECT_EQ(Expand(slices), "1@9.0=1 1@9.4=0 2@9.0=1 2@9.1=21 2@9.2=22 2@9.3=23 ");
}

TEST_F(SliceTest, TheCacheForgetsByNameBySizeAndByAge) {
  const auto erased = Write("s-1");
  const auto kept = Write("s-10");
  cache_.Erase("s-1");
  EXPECT_TRUE(cache_.Take(erased[0]).empty());
  EXPECT_EQ(cache_.Take(kept[0]).size(), 3);

  const auto older = Write("older", kCacheBytes / 12);
  const auto newer = Write("newer", kCacheBytes / 12);
  EXPECT_TRUE(cache_.Take(older[0]).empty());
  EXPECT_EQ(cache_.Take(newer[0]).size(), 3);

  host_.clock.Advance(absl::Minutes(1));
  cache_.Expire();
  EXPECT_TRUE(cache_.Take(newer[1]).empty());
}

}  // namespace
}  // namespace binfleet
