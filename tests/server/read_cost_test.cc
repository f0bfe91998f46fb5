// A read copies only the labels that it selects, and stops within one step once it is cancelled.
#include <cstring>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "kernels/device/device.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/query/label_filters.h"
#include "server/protocol/plan_codec.h"
#include "server/worker/book_shard.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using testing::ElementsAre;

std::shared_ptr<const Layout> TwoGrowingAxes() {
  return Layout::Create({{Axis::StrCategory("process", {"booked"}, /*growth=*/true),
                          Axis::IntCategory("year", {}, /*growth=*/true)}})
      .value();
}

void CommitBlocks(BlockDirectory& directory, const std::vector<BlockLabels>& blocks) {
  for (const BlockLabels& labels : blocks) {
    const std::vector<uint64_t> number = {directory.Claim(labels).value()};
    directory.Commit(number);
    directory.Release(number);
  }
}

TEST(BlockListingTest, HasWhatPassesTheFiltersAsItWasAtTheCount) {
  BlockDirectory directory(TwoGrowingAxes());
  CommitBlocks(directory, {{"tt", 17}, {"dy", 17}, {"tW", 18}, {"tt", 18}});
  const BlockDirectory::Moment count = directory.now();
  CommitBlocks(directory, {{"tZ", 18}, {"tt", 19}});

  ASSERT_OK_AND_ASSIGN(auto listing, directory.List(count, {}));
  EXPECT_THAT(listing.numbers, ElementsAre(0, 1, 2, 3));
  EXPECT_TRUE(listing.shape.layout->axes()[0].labels == BlockLabels({"booked", "tt", "dy", "tW"}));

  const LabelFilters filters = {LabelFilter{.labels = {"booked", "absent"}, .patterns = {"t?"}},
                                LabelFilter{.labels = {18, 19}}};
  ASSERT_OK_AND_ASSIGN(listing, directory.List(count, filters));
  EXPECT_THAT(listing.numbers, ElementsAre(2, 3));
  EXPECT_TRUE(listing.shape.layout->axes()[0].labels == BlockLabels({"booked", "tt", "tW"}));
  EXPECT_TRUE(listing.shape.layout->axes()[1].labels == BlockLabels{Label(18)});
  EXPECT_EQ(directory.Measure(count, filters).blocks, 2);
}

TEST(BlockListingTest, NumbersAreReusedFromTheLowestAroundRestoredBlocks) {
  BlockDirectory directory(TwoGrowingAxes());
  directory.Restore(3, {"restored", 0});
  directory.Restore(1, {"restored", 1});
  const auto claim_four = [&](const std::string& process) {
    std::vector<uint64_t> numbers(4);
    for (int64_t year = 0; year < 4; ++year) {
      numbers[year] = directory.Claim({process, year}).value();
    }
    return numbers;
  };
  EXPECT_THAT(claim_four("abandoned"), ElementsAre(0, 2, 4, 5));
  directory.Release(std::vector<uint64_t>{4, 0, 5, 2});
  EXPECT_THAT(claim_four("next"), ElementsAre(0, 2, 4, 5));
}

TEST(LabelFiltersTest, OnlyStepsThatNameTheirLabelsNarrowAnAxis) {
  const std::shared_ptr<const Layout> layout = TwoGrowingAxes();
  const auto filter_of_first = [&](const std::vector<std::vector<Index>>& chains) {
    Terms terms;
    for (const std::vector<Index>& indices : chains) terms.push_back({{.indices = indices}});
    return FindLabelFilters(terms, std::vector(terms.size(), layout.get()))[0][0];
  };
  const Index by_name = {0, Pick{Locator::At("tt")}};
  const Index by_position = {0, Pick{Locator::Index(0)}};
  const Index first = {0, UniteLabels{0, 1}};
  const Index second = {0, UniteLabels{1, 0}};
  const LabelFilter only_tt = {.labels = {"tt"}};
  EXPECT_TRUE(filter_of_first({{by_name}}) == only_tt);
  EXPECT_TRUE(filter_of_first({{first, by_name}, {second, by_name}}) == only_tt);
  EXPECT_FALSE(filter_of_first({{by_position}}).has_value());
  EXPECT_FALSE(filter_of_first({{{0, Pick{Locator::At("tt", 1)}}}}).has_value());
  EXPECT_FALSE(filter_of_first({{{0, Slice{Locator::Index(1)}}, by_name}}).has_value());
  EXPECT_FALSE(filter_of_first({{first, by_name}, {second, by_position}}).has_value());
}

// One histogram of ten tiles, with one entry in each.
class BookShardTest : public testing::Test {
 protected:
  static constexpr uint64_t kTileCells = 4096;
  static constexpr uint64_t kTiles = 10;

  BookShardTest() {
    Axis axis = Axis::Integer("x", 0, kTiles * kTileCells);
    axis.underflow = axis.overflow = false;
    worker_pb::Change change;
    *change.mutable_open() = ToProto(Layout::Create({{axis}}).value()->spec());
    EXPECT_OK(Apply(change));
    std::vector<uint64_t> numbers(kTiles);
    std::iota(numbers.begin(), numbers.end(), 0);
    *change.mutable_reserve() = ToProto(std::span<const uint64_t>(numbers));
    EXPECT_OK(Apply(change));
    for (uint64_t& number : numbers) number *= kTileCells;
    void* cells =
        GrowArray(ColumnType::kUint64, kTiles, *change.mutable_entries()->mutable_cells());
    std::memcpy(cells, numbers.data(), kTiles * sizeof(uint64_t));
    EXPECT_OK(Apply(change));

    total_.set_count(1);
    total_.set_storage(static_cast<v1::Storage>(Storage::kDouble));
    for (const double factor : {1.0, 0.5}) {
      worker_pb::Term& term = *total_.add_terms() =
          ToProto(PlannedTerm{{.axes = {{kTiles * kTileCells, 0}}}, {factor, factor * factor}});
      term.add_blocks(0);
      term.add_bases(0);
    }
  }

  absl::StatusOr<std::unique_ptr<Scratch>> SumTotal(const CancelCheck& check, uint64_t step) {
    std::vector<const worker_pb::Term*> stored;
    BF_ASSIGN_OR_RETURN(const PlannedSum sum, FromProto(total_, stored));
    BookShard::PartialSum partial = {sum, {0, 1}};
    for (const PlannedTerm& term : sum.terms) {
      BF_RETURN_IF_ERROR(shard_.AddTerm(*stored[term.stored], term, partial, check, step));
    }
    return std::move(partial.cells);
  }

  absl::Status Apply(worker_pb::Change change) {
    change.set_position(++position_);
    return shard_.Apply(change);
  }

  const std::unique_ptr<Backend> backend_ = OpenBackend({}, {.threads = 1}).value();
  BookShard shard_{{1, 1}, *backend_};
  uint64_t position_ = 0;
  worker_pb::Window total_;
};

TEST_F(BookShardTest, StepsAddUpAndItsStatusIsKnownDuringEach) {
  int steps = 0;
  const auto check = [&] {  // It is called while the read has the cells.
    ++steps;
    EXPECT_EQ(shard_.applied().position, position_);
    return shard_.health();
  };
  ASSERT_OK_AND_ASSIGN(const auto sum, SumTotal(check, 3 * kTileCells));
  EXPECT_EQ(steps, 2 * 4);
  EXPECT_EQ(NumberOf(Storage::kDouble, sum->data(), 0).Rounded(), 1.5 * kTiles);
}

TEST_F(BookShardTest, ACancelledReadStopsWithinATermAndDamagesNothing) {
  int steps = 0;
  const auto check = [&] { return ++steps < 3 ? absl::OkStatus() : absl::CancelledError("gone"); };
  EXPECT_THAT(SumTotal(check, kTileCells).status(),
              FailsWith(absl::StatusCode::kCancelled, "gone"));
  EXPECT_EQ(steps, 3);
  EXPECT_OK(shard_.health());
}

TEST_F(BookShardTest, JoinsListedEntriesOfOneFormAndSkipsThoseThatComeAgain) {
  worker_pb::Change open;
  *open.mutable_open() =
      ToProto(Layout::Create({{Axis::Integer("x", 0, 1 << 30)}}).value()->spec());
  ASSERT_OK(Apply(open));
  const std::vector<uint32_t> cells = {3, 20'000};
  const std::vector<float> narrow = {1, 2};
  const std::vector<double> wide = {10, 20};
  std::vector<worker_pb::Change> changes;
  for (const Column& weight :
       std::vector<Column>{narrow, narrow, narrow, wide, wide, 100, 100, 1000}) {
    worker_pb::Change& change = changes.emplace_back();
    change.set_position(++position_);
    AppendBytes(std::span(cells), *change.mutable_entries()->mutable_cells()->mutable_data());
    change.mutable_entries()->mutable_cells()->set_type(v1::Array::TYPE_UINT32);
    SetColumn(weight, *change.mutable_entries()->mutable_weight());
  }
  std::vector<const worker_pb::Change*> run;
  for (const worker_pb::Change& change : changes) {
    run.push_back(&change);
    if (run.size() != 1 && run.size() != changes.size()) continue;
    ASSERT_OK(shard_.Apply(run));
  }
  ASSERT_OK(shard_.Apply(run));
  EXPECT_EQ(shard_.applied().position, position_);
  for (worker_pb::Term& term : *total_.mutable_terms()) {
    term = ToProto(PlannedTerm{{.axes = {{(1 << 30) + 2, 0}}}});
    term.add_blocks(0);
    term.add_bases(0);
  }
  ASSERT_OK_AND_ASSIGN(const auto sum, SumTotal(absl::OkStatus, kTileCells));
  EXPECT_EQ(NumberOf(Storage::kDouble, sum->data(), 0).Rounded(), 2 * (9 + 60 + 400 + 2000));
}

TEST_F(BookShardTest, AFailureLastsAndSendsReadsToTheNextHome) {
  EXPECT_THAT(Apply({}), IsInvalid("no action"));
  EXPECT_THAT(Apply({}), IsInvalid("no action"));
  EXPECT_THAT(SumTotal(absl::OkStatus, kTileCells).status(),
              FailsWith(absl::StatusCode::kUnavailable, "no action"));
}

}  // namespace
}  // namespace binfleet
