// What goes in comes out: every storage, placement and encoding, against plain sums.
#include <algorithm>
#include <map>
#include <random>

#include "tests/fleet/fleet_fixture.h"

namespace binfleet {
namespace {

using testing::ElementsAre;

class NumbersTest : public FleetTest {};
INSTANTIATE_FOR_EACH_DEVICE(NumbersTest);

// Axes: x, process (grows), y, run (grows), variation (spread, or not).
struct Row {
  std::vector<Label> bins;
  double weight;
  double sample;
};

// Weights and samples are small whole numbers, so these sums are exact in any order.
struct Moments {
  double w = 0;
  double w2 = 0;
  double wx = 0;
};

class Model {
 public:
  Model(Storage storage, int64_t x_bins, bool variations_grow, uint32_t seed)
      : random_(seed), x_bins_(x_bins) {
    spec = {{Cells("x", x_bins), Axis::StrCategory("process", {}, true), Cells("y", 3),
             Axis::IntCategory("run", {}, true),
             Axis::StrCategory("variation", {"up", "down"}, variations_grow)},
            storage};
    spec.axes[4].overflow = false;
  }

  // A random fill: few rows or many, labels as scalars or arrays, one weight a row or three.
  absl::Status AddFill(Task& task) {
    const size_t rows = Draw(2) == 0 ? 1 + Draw(20) : 1 + Draw(4000);
    const bool scalar_labels = Draw(2) == 0;
    std::vector<std::string> variations = {"down", "up", Draw(2) == 0 ? "up" : "other"};
    variations.resize(Draw(2) == 0 ? 1 : 3);
    std::vector<int64_t> x;
    std::vector<std::string> process;
    std::vector<int16_t> y;
    std::vector<int32_t> run;
    std::vector<float> weight;
    std::vector<double> sample;
    for (size_t i = 0; i < rows; ++i) {
      x.push_back(Draw(x_bins_ + 1));  // The last value is dropped.
      y.push_back(static_cast<int16_t>(Draw(3)));
      process.push_back(scalar_labels && i > 0 ? process[0] : absl::StrCat("p", Draw(3)));
      run.push_back(scalar_labels && i > 0 ? run[0] : static_cast<int32_t>(Draw(2)) - 1);
      sample.push_back(static_cast<double>(Draw(100)));
      for (const std::string& variation : variations) {
        weight.push_back(static_cast<float>(1 + Draw(4)));
        rows_.push_back({{x[i], process[i], y[i], run[i], variation}, weight.back(), sample[i]});
      }
    }
    Fill fill = {{x, process, y, run, Each(variations)}, weight};
    if (scalar_labels) fill.coordinates = {x, process[0], y, run[0], Each(variations)};
    if (variations.size() == 1) fill.coordinates[4] = variations[0];
    if (IsMean(spec.storage)) fill.sample = sample;
    return task.Add("h", fill);
  }

  void Expect(const Histogram& result, const std::vector<size_t>& axes) const {
    for (size_t i = 0; i < axes.size(); ++i) {
      EXPECT_EQ(result.spec.axes[i].labels, Labels(axes[i]));
    }
    const std::map<size_t, Moments> sums = Sum(result, axes);
    for (size_t cell = 0; cell < result.cells(); ++cell) {
      const CellSummary found = result.Summary(cell);
      const Moments wanted = sums.contains(cell) ? sums.at(cell) : Moments();
      const bool squares =
          spec.storage == Storage::kWeight || spec.storage == Storage::kWeightedMean;
      if (found.sum_of_weights != wanted.w ||
          (squares && found.sum_of_weights_squared != wanted.w2)) {
        FAIL() << "cell " << cell << " has " << found.sum_of_weights << ", not " << wanted.w;
      }
      if (IsMean(spec.storage) && wanted.w != 0) {
        ASSERT_NEAR(found.value, wanted.wx / wanted.w, 1e-11);
      }
    }
  }

  Spec spec;

 private:
  int64_t Draw(int64_t below) { return static_cast<int64_t>(random_() % below); }

  std::vector<Label> Labels(size_t axis) const {
    std::vector<Label> labels = spec.axes[axis].labels;
    for (const Row& row : rows_) {
      if (spec.axes[axis].growth && std::ranges::count(labels, row.bins[axis]) == 0) {
        labels.push_back(row.bins[axis]);
      }
    }
    return labels;
  }

  std::map<size_t, Moments> Sum(const Histogram& result, const std::vector<size_t>& axes) const {
    std::map<size_t, Moments> sums;
    for (const Row& row : rows_) {
      if (row.bins[0] == Label(x_bins_)) continue;
      if (row.bins[4] == Label("other") && !spec.axes[4].growth) continue;
      size_t cell = 0;
      for (size_t i = 0; i < axes.size(); ++i) {
        const Axis& axis = result.spec.axes[i];
        const Label& value = row.bins[axes[i]];
        cell = cell * axis.size() +
               (axis.is_category() ? std::ranges::find(axis.labels, value) - axis.labels.begin()
                                   : std::get<int64_t>(value));
      }
      sums[cell].w += row.weight;
      sums[cell].w2 += row.weight * row.weight;
      sums[cell].wx += row.weight * row.sample;
    }
    return sums;
  }

  std::mt19937 random_;
  int64_t x_bins_;
  std::vector<Row> rows_;
};

TEST_P(NumbersTest, RandomTasksEqualPlainSums) {
  Start();
  uint32_t seed = 0;
  for (const Storage storage : {Storage::kInt64, Storage::kDouble, Storage::kWeight, Storage::kMean,
                                Storage::kWeightedMean}) {
    for (const Placement placement : {Placement::kSharded, Placement::kReplicated}) {
      for (const int64_t x_bins : {5, 1500}) {
        SCOPED_TRACE(absl::StrCat("seed ", ++seed));
        Model model(storage, x_bins, seed % 3 == 0, seed);
        const Book book = MakeBook(model.spec, placement, absl::StrCat(seed));
        for (int i = 0; i < 3; ++i) {
          Task task = book.NewTask();
          for (int fill = 0; fill < 3; ++fill) ASSERT_OK(model.AddFill(task));
          ASSERT_OK(task.Commit());
        }
        for (const std::vector<size_t>& axes :
             {std::vector<size_t>{0, 1, 2, 3, 4}, {4, 3, 2, 1, 0}, {0}, {2, 1}, {3, 4}, {}}) {
          ASSERT_OK_AND_ASSIGN(const Histogram result, book.Read({"h", axes}));
          model.Expect(result, axes);
        }
      }
    }
  }
}

TEST_P(NumbersTest, ReplicasAreMergedByNcclOnGpusAndOverGrpcOtherwise) {
  Start({.workers = 4});
  const Book book = MakeBook({{Cells("x", 2)}}, Placement::kReplicated);
  for (int i = 1; i <= 4; ++i) ASSERT_OK(FillOnce(book, {{i % 2}, i}));
  EXPECT_THAT(Values(book.Read({"h"})), ElementsAre(6, 4));
  EXPECT_THAT(Values(book.Read({"h"})), ElementsAre(6, 4));  // Reading left the copies alone.
  const FleetStatus::Merges merges = Status().merges;
  const bool cuda = std::string(GetParam()) == "cuda";
  EXPECT_EQ(merges.nccl, cuda ? 2 : 0);
  EXPECT_EQ(merges.nccl_ranks, cuda ? 4 : 0);
  EXPECT_EQ(merges.grpc, cuda ? 0 : 2);
  EXPECT_EQ(merges.nccl_error, "");
}

TEST_P(NumbersTest, LateWorkersOfEitherKindJoinTheMerge) {
  Start({.workers = 2});
  const Book book = MakeBook({{Cells("x", 2)}}, Placement::kReplicated);
  for (int i = 0; i < 2; ++i) ASSERT_OK(FillOnce(book, {{0}}));
  EXPECT_THAT(Values(book.Read({"h"})), ElementsAre(2, 0));
  const auto same = StartWorker(GetParam(), "64MiB");
  const auto cpu = StartWorker("cpu", "64MiB");
  for (int i = 0; i < 4; ++i) ASSERT_OK(FillOnce(book, {{1}}));
  EXPECT_THAT(Values(book.Read({"h"})), ElementsAre(2, 4));
  for (const FleetStatus::Worker& worker : Status().workers) EXPECT_GT(worker.memory_used, 0);
  EXPECT_EQ(Status().merges.nccl_ranks, std::string(GetParam()) == "cuda" ? 3 : 0);
}

// Keeps the filled cells of a Double histogram that is too large to hold.
class CellsByNumber : public ReadSink {
 public:
  absl::Status OnHistogram(const std::string& /*name*/,
                           std::shared_ptr<const Layout> /*layout*/) override {
    return absl::OkStatus();
  }
  absl::Status OnBlocks(std::span<const BlockLabels> /*blocks*/) override {
    return absl::OkStatus();
  }
  absl::Status OnCells(const Sums& sums) override {
    const Word* word = sums.words.data();
    for (const Run& run : sums.runs) {
      for (uint64_t i = 0; i < run.count; ++i, ++word) {
        if (*word != 0) cells[run.first + i] += AsDouble(*word);
      }
    }
    return absl::OkStatus();
  }

  std::map<uint64_t, double> cells;
};

TEST_P(NumbersTest, ATrillionCellsCostOnlyThoseThatAreFilled) {
  constexpr int64_t kBins = 1'000'000;
  const Book book = MakeBook({{Cells("x", kBins), Cells("y", kBins)}});
  std::mt19937 random(1);
  std::vector<int64_t> x = {0, kBins - 1};
  std::vector<int64_t> y = x;
  while (x.size() < 1000) {
    x.push_back(static_cast<int64_t>(random() % kBins));
    y.push_back(static_cast<int64_t>(random() % kBins));
  }
  ASSERT_OK(FillOnce(book, {{x, y}}));

  std::map<uint64_t, double> cells;
  std::vector<double> on_y(kBins);
  for (size_t i = 0; i < x.size(); ++i) {
    ++cells[x[i] * kBins + y[i]];
    ++on_y[y[i]];
  }
  CellsByNumber whole;
  ASSERT_OK(book.Read({}, false, whole));
  EXPECT_EQ(whole.cells, cells);
  EXPECT_EQ(Values(book.Read({"h", {{1}}})), on_y);
  EXPECT_EQ(Connect().ListBooks()->at(0).histograms[0].bytes, 1000 * 22);
  EXPECT_THAT(book.Read({"h"}), FailsWith(absl::StatusCode::kResourceExhausted, "snapshot"));
}

TEST_P(NumbersTest, CrowdedListsTurnDenseOnlyWhereMemoryIsAmple) {
  // The last range of a block has a tile that lies wholly in the next, which has no label yet.
  constexpr int64_t kBins = 1'100'000;
  constexpr uint64_t kDenseBytes = uint64_t{135} * 8192 * sizeof(double);
  std::vector<int64_t> x;
  for (int64_t i = 0; i < kBins; i += 10) x.push_back(i);
  for (const uint64_t budget : {5 * kDenseBytes, 3 * kDenseBytes}) {
    Start({.workers = 1, .memory_bytes = budget});
    const Book book = MakeBook({{Axis::IntCategory("id", {}, true), Cells("x", kBins)}});
    std::vector<double> expected(kBins);
    for (int pass = 0; pass < 2; ++pass) {
      ASSERT_OK(FillOnce(book, {{7, x}}));
      for (const int64_t i : x) ++expected[i];
      EXPECT_EQ(Values(book.Read({"h"})), expected);
    }
    const uint64_t bytes = Connect().ListBooks()->at(0).histograms[0].bytes;
    if (kDenseBytes <= budget / 4) {
      EXPECT_EQ(bytes, kDenseBytes);
    } else {
      EXPECT_LE(bytes, budget / 4);
    }

    ASSERT_OK(FillOnce(book, {{8, std::vector<int64_t>{0, 5000, kBins - 1}}}));
    EXPECT_THAT(Values(book.Read({"h", {{0}}})), ElementsAre(2 * x.size(), 3));
  }
}

TEST_P(NumbersTest, ResultsLargerThanAPieceArriveWhole) {
  constexpr int64_t kBins = 5'000'000;  // 40 MB
  Start();
  std::vector<int64_t> x;
  for (int64_t i = 0; i < kBins; i += i < 100'000 ? 1 : 997) x.push_back(i);
  for (const Placement placement : {Placement::kSharded, Placement::kReplicated}) {
    const Book book = MakeBook({{Cells("y", 2), Cells("x", kBins)}}, placement,
                               placement == Placement::kSharded ? "sharded" : "replicated");
    for (const int y : {0, 1}) ASSERT_OK(FillOnce(book, {{y, x}, x}));
    std::map<uint64_t, double> on_x;
    std::map<uint64_t, double> cells;
    for (const int64_t i : std::span(x).subspan(1)) {
      cells[i] = cells[kBins + i] = static_cast<double>(i);
      on_x[i] = 2 * cells[i];
    }
    CellsByNumber projected;
    ASSERT_OK(book.Read({{"h", {{1}}}}, false, projected));
    EXPECT_EQ(projected.cells, on_x);
    CellsByNumber whole;
    ASSERT_OK(book.Read({}, false, whole));
    EXPECT_EQ(whole.cells, cells);
  }
}

TEST_P(NumbersTest, ManySmallBlocksShareTiles) {
  constexpr int kLabels = 100'000;
  const Book book = MakeBook({{Axis::IntCategory("id", {}, true), Cells("x", 27)}});
  std::vector<int> ids(kLabels);
  for (int i = 0; i < kLabels; ++i) ids[i] = kLabels - i;
  ASSERT_OK(FillOnce(book, {{ids, 26}, ids}));
  EXPECT_EQ(Values(book.Read({"h", {{0}}})), std::vector<double>(ids.begin(), ids.end()));
  EXPECT_LT(Connect().ListBooks()->at(0).histograms[0].bytes, kLabels * 28 * sizeof(double));
}

TEST_P(NumbersTest, TheClientPicksTheSmallestEncoding) {
  constexpr size_t kRows = 200'000;
  constexpr size_t kSlack = 500;  // Names and framing.
  Start();
  std::vector<int64_t> x(kRows);
  for (size_t i = 0; i < kRows; ++i) x[i] = static_cast<int64_t>(i % 27);
  const std::vector<float> weight(kRows, 0.5F);
  const auto bytes_for = [&](int64_t bins, size_t rows_per_fill) {
    const Book book = MakeBook({{Cells("x", bins)}, Storage::kWeight}, Placement::kAuto,
                               absl::StrCat(bins, "-", rows_per_fill));
    Task task = book.NewTask();
    for (size_t first = 0; first < kRows; first += rows_per_fill) {
      EXPECT_OK(task.Add("h", {{Column(x).Slice(first, rows_per_fill)},
                               Column(weight).Slice(first, rows_per_fill)}));
    }
    EXPECT_OK(task.Commit());
    EXPECT_EQ(Total(book).value_or(0), kRows / 2);
    return task.bytes_sent();
  };
  EXPECT_LT(bytes_for(27, kRows), 27 * 16 + kSlack);
  EXPECT_LT(bytes_for(27, 10), 2 * 27 * 16 + kSlack);
  EXPECT_LT(bytes_for(1'000'000'000, kRows), kRows * (4 + 4) + kSlack);
  EXPECT_LT(bytes_for(1'000'000'000, 10), kRows * (4 + 4) + kSlack);
}

}  // namespace
}  // namespace binfleet
