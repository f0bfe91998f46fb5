#include "core/resolve.h"

#include <cstring>
#include <string>
#include <vector>

#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using testing::ElementsAre;
using Strings = std::vector<std::string>;

Axis X() { return Axis::Regular("x", 3, 0, 3); }
Axis Process() { return Axis::StrCategory("process", {}, /*growth=*/true); }
Axis Year() { return Axis::IntCategory("year", {}, /*growth=*/true); }

absl::StatusOr<ResolvedFill> Resolve(std::vector<Axis> axes, const Fill& fill,
                                     Storage storage = Storage::kDouble,
                                     const FetchColumn& fetch = nullptr) {
  BF_ASSIGN_OR_RETURN(const auto layout,
                      Layout::Create({.axes = std::move(axes), .storage = storage}));
  return ResolvedFill::Create(*layout, fill, {fetch});
}

std::vector<uint64_t> Bases(const ResolvedFill& fill) {
  return {fill.events().bases.begin(), fill.events().bases.end()};
}

std::vector<uint64_t> Values(const Column& column) {
  std::vector<uint64_t> values(column.size);
  for (size_t row = 0; row < column.size; ++row) values[row] = column.At<uint64_t>(row);
  return values;
}

class ResolveTest : public testing::Test {
 protected:
  const std::vector<double> two_ = {0.5, 1.5};
  const std::vector<double> four_ = {1, 2, 3, 4};
  const std::vector<double> six_ = {1, 2, 3, 4, 5, 6};
};

TEST_F(ResolveTest, MatchesColumnsByNameOrPosition) {
  ASSERT_OK_AND_ASSIGN(
      const ResolvedFill fill,
      Resolve({Process(), X()}, {{Coordinate(two_).For("x"), Coordinate("tt").For("process")}}));
  EXPECT_EQ(fill.events().rows, 2);
  EXPECT_EQ(fill.events().coordinates[0].data, two_.data());
  EXPECT_FALSE(fill.events().group.present());
  EXPECT_TRUE(fill.blocks() == std::vector<BlockLabels>{{"tt"}});

  EXPECT_THAT(Resolve({X()}, {{Coordinate(two_).For("y")}}), IsInvalid("unknown axis 'y'"));
  EXPECT_THAT(Resolve({X()}, {{two_, Coordinate(two_).For("x")}}), IsInvalid("twice"));
  EXPECT_THAT(Resolve({X()}, {{two_, two_}}), IsInvalid("2 columns for 1 axes"));
  EXPECT_THAT(Resolve({X(), Year()}, {{two_}}), IsInvalid("no values for axis 'year'"));
}

TEST_F(ResolveTest, CountsRowsFromAnyArray) {
  EXPECT_EQ(Resolve({X()}, {{1.0}}).value().events().rows, 1);
  EXPECT_EQ(Resolve({X()}, {{1.0}, four_}).value().events().rows, 4);
  EXPECT_EQ(Resolve({X()}, {{1.0}, {}, two_}, Storage::kMean).value().events().rows, 2);
  EXPECT_THAT(Resolve({X(), Process()}, {{two_, Strings{"a"}}}), IsInvalid("length 1"));
  EXPECT_THAT(Resolve({X()}, {{two_}, four_}), IsInvalid("weight has length 4"));
  EXPECT_THAT(Resolve({X()}, {{two_}, {}, four_}, Storage::kMean), IsInvalid("sample has length"));
}

TEST_F(ResolveTest, MakesNoBlockWithoutRows) {
  const std::vector<double> none;
  ASSERT_OK_AND_ASSIGN(const ResolvedFill fill, Resolve({Process(), X()}, {{"tt", none}}));
  EXPECT_EQ(fill.events().rows, 0);
  EXPECT_TRUE(fill.blocks().empty());
}

TEST_F(ResolveTest, RefusesWrongTypes) {
  EXPECT_THAT(Resolve({X()}, {{"a"}}), IsInvalid("numbers, not strings"));
  EXPECT_THAT(Resolve({Process()}, {{1}}), IsInvalid("strings, not numbers"));
  EXPECT_THAT(Resolve({Year()}, {{two_}}), IsInvalid("integers, not floats"));
  EXPECT_THAT(Resolve({Year()}, {{UINT64_MAX}}), IsInvalid("does not fit"));
  EXPECT_THAT(Resolve({Process()}, {{"\xff"}}), IsInvalid("UTF-8"));
  EXPECT_THAT(Resolve({Process()}, {{Coordinate({"a"}, 1)}}), IsInvalid("outside its dictionary"));
  EXPECT_THAT(Resolve({X()}, {{1.0}, {}, 1.0}), IsInvalid("takes no sample"));
  EXPECT_THAT(Resolve({X()}, {{1.0}}, Storage::kMean), IsInvalid("needs a sample"));
}

TEST_F(ResolveTest, GroupsRowsInTheOrderOfFirstSight) {
  const std::vector<int8_t> codes = {2, 0, 2, 3};
  const std::vector<int16_t> years = {18, 18, 17, 18};
  ASSERT_OK_AND_ASSIGN(ResolvedFill fill,
                       Resolve({Process(), X(), Year()},
                               {{Coordinate({"dy", "unused", "tt", "dy"}, codes), four_, years}}));
  const std::vector<BlockLabels> blocks = {{"tt", 18}, {"dy", 18}, {"tt", 17}};
  EXPECT_TRUE(fill.blocks() == blocks);
  EXPECT_THAT(Values(fill.events().group), ElementsAre(0, 1, 2, 1));
  EXPECT_THAT(Bases(fill), ElementsAre(0, 5, 10));
  fill.Renumber(std::vector<uint64_t>{7, 0, 2});
  EXPECT_THAT(Bases(fill), ElementsAre(35, 0, 10));
}

TEST_F(ResolveTest, TurnsFixedLabelsIntoIndices) {
  ASSERT_OK_AND_ASSIGN(const ResolvedFill fill, Resolve({Axis::StrCategory("", {"a", "b"})},
                                                        {{Strings{"b", "?", "a", "b"}}}));
  EXPECT_THAT(Values(fill.events().coordinates[0]), ElementsAre(1, 2, 0, 1));
}

TEST_F(ResolveTest, SpreadsWeightsAlongAFixedAxis) {
  ASSERT_OK_AND_ASSIGN(const ResolvedFill all,
                       Resolve({Axis::Integer("k", 0, 3), X()}, {{Each(), two_}, six_}));
  EXPECT_EQ(all.events().width, 3);
  EXPECT_FALSE(all.events().coordinates[0].present());
  EXPECT_THAT(Bases(all), ElementsAre(5, 10, 15));

  Axis closed = Axis::StrCategory("k", {"up", "down"});
  closed.overflow = false;
  ASSERT_OK_AND_ASSIGN(
      ResolvedFill some,
      Resolve({X(), closed, Year()}, {{two_, Each(Strings{"down", "?", "up"}), 18}, six_}));
  some.Renumber(std::vector<uint64_t>{3});
  EXPECT_THAT(Bases(some), ElementsAre(31, kDropped, 30));
}

TEST_F(ResolveTest, SpreadsWeightsAlongAGrowingAxis) {
  const std::vector<int> years = {17, 18};
  ASSERT_OK_AND_ASSIGN(
      const ResolvedFill fill,
      Resolve({Process(), Year(), X()}, {{Each(Strings{"a", "b", "a"}), years, two_}, six_}));
  const std::vector<BlockLabels> blocks = {{"a", 17}, {"b", 17}, {"a", 18}, {"b", 18}};
  EXPECT_TRUE(fill.blocks() == blocks);
  EXPECT_THAT(Bases(fill), ElementsAre(0, 5, 0, 10, 15, 10));
}

TEST_F(ResolveTest, SpreadsWeightsAlongSeveralAxesInTheOrderGiven) {
  const std::vector<int> years = {17, 18};
  const std::vector<double> twelve(12);
  ASSERT_OK_AND_ASSIGN(const ResolvedFill fill,
                       Resolve({Process(), Axis::Boolean("flag"), Year()},
                               {{Each(years).For("year"), Each().For("flag"),
                                 Each(Strings{"a", "b", "a"}).For("process")},
                                twelve}));
  const std::vector<BlockLabels> blocks = {{"a", 17}, {"b", 17}, {"a", 18}, {"b", 18}};
  EXPECT_TRUE(fill.blocks() == blocks);
  EXPECT_EQ(fill.events().rows, 1);
  EXPECT_THAT(Bases(fill), ElementsAre(0, 2, 0, 1, 3, 1, 4, 6, 4, 5, 7, 5));

  const Axis wide = Axis::Integer("", 0, 1 << 11);
  EXPECT_THAT(Resolve({wide, wide}, {{Each(), Each()}, six_}), IsInvalid("(rows, 2048, 2048)"));
}

TEST_F(ResolveTest, RefusesBadSpreads) {
  EXPECT_THAT(Resolve({Process()}, {{Each()}, two_}), IsInvalid("needs labels"));
  EXPECT_THAT(Resolve({X()}, {{Each()}, 2.0}), IsInvalid("weight matrix"));
  EXPECT_THAT(Resolve({X()}, {{Each()}, four_}), IsInvalid("length 4"));
  EXPECT_THAT(Resolve({X(), Axis::Boolean("")}, {{Each(), Each()}, four_}), IsInvalid("length 4"));
}

TEST_F(ResolveTest, BoundsTheWeightsOfInt64Storage) {
  const auto resolve = [&](const Column& weight) {
    return Resolve({X()}, {{two_}, weight}, Storage::kInt64);
  };
  EXPECT_EQ(resolve({}).value().magnitude(), 2);
  EXPECT_EQ(resolve(-3).value().magnitude(), 6);
  EXPECT_EQ(resolve(std::vector<int8_t>{-128, 5}).value().magnitude(), 133);
  EXPECT_THAT(resolve(two_), IsInvalid("whole weights, not 0.5"));
  for (const Column& weight : {Column(INT64_MIN), Column(uint64_t{1} << 62), Column(1e19)}) {
    EXPECT_THAT(resolve(weight), FailsWith(absl::StatusCode::kOutOfRange, "2^63"));
  }
}

TEST_F(ResolveTest, FetchesLabelsThatAreOnADevice) {
  const std::vector<int32_t> years = {18, 17};
  const Fill fill = {{Column(ColumnType::kInt32, nullptr, 2, /*on_device=*/true)}};
  const auto fetch = [&](const Column& column, void* host) {
    memcpy(host, years.data(), column.bytes());
    return absl::OkStatus();
  };
  const std::vector<BlockLabels> blocks = {{18}, {17}};
  EXPECT_TRUE(Resolve({Year()}, fill, Storage::kDouble, fetch).value().blocks() == blocks);
  EXPECT_THAT(Resolve({Year()}, fill), IsInvalid("on a GPU"));
}

TEST_F(ResolveTest, LabelsOneRowOfEachClassThatADeviceFinds) {
  const Column on_device(ColumnType::kInt32, nullptr, 4, /*on_device=*/true);
  // The codes are 2, 1, 2 and 0, and the first and the last mean the same label.
  const std::vector<uint32_t> classes = {1, 2, 1, 0};
  const auto classify = [&](std::span<const ClassColumn> columns) {
    EXPECT_EQ(columns.size(), 1);
    return RowClasses{.of_rows = classes, .order = {1, 2, 0}, .examples = {{2, 1, 0}}};
  };
  ASSERT_OK_AND_ASSIGN(const auto layout, Layout::Create({.axes = {Process(), X(), Year()}}));
  ASSERT_OK_AND_ASSIGN(
      const ResolvedFill fill,
      ResolvedFill::Create(*layout, {{Coordinate({"a", "b", "a"}, on_device), four_, 18}},
                           {.classify = classify}));
  EXPECT_TRUE(fill.blocks() == (std::vector<BlockLabels>{{"a", 18}, {"b", 18}}));
  EXPECT_THAT(Values(fill.events().group), ElementsAre(1, 2, 1, 0));
  EXPECT_THAT(Bases(fill), ElementsAre(0, 0, 5));
}

}  // namespace
}  // namespace binfleet
