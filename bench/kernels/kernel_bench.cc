// Times binfleet's CUDA backend and CUB, and checks what they made. run.py gives it the cases:
//
//   kernel_bench ROWS CASE...
//
// A case is KIND,BINS,RANK,DISTRIBUTION,TYPE, such as "weighted,100,1,gaussian,float64". KIND is
// counts, weighted, reproducible, pinned, pageable, project, cancel or likelihood. It prints
// "CASE<tab>WHO<tab>SECONDS" for each time.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "bench/kernels/helpers.h"
#include "core/reproducible.h"
#include "kernels/cuda/pool.h"
#include "kernels/device/device.h"

namespace binfleet::bench {
namespace {

constexpr int kRuns = 6;  // The first warms up, and the median of the others counts.
constexpr int64_t kMaxCubBins = 1'000'000;  // It keeps a copy of the bins for every block.
constexpr size_t kCheckedTiles = 1 << 14;   // At a time.
constexpr size_t kWindowTiles = 512;        // Of a likelihood.

absl::Status CheckExact(double found, long double exact) {
  if (std::abs(found - exact) <= 1e-14 * exact) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("a sum is off by ", static_cast<double>(found / exact - 1)));
}

class Case {
 public:
  Case(std::string name, size_t rows) : name_(std::move(name)), input_{.rows = rows} {}

  absl::Status Run() {
    BF_RETURN_IF_ERROR(Parse());
    BF_ASSIGN_OR_RETURN(backend_, OpenBackend({.cuda = true}));
    BF_ASSIGN_OR_RETURN(pool_, cuda::Pool::Create(0, nullptr, 0));
    BF_RETURN_IF_ERROR(MakeStore());
    if (kind_ == "cancel") return TimeCancellation();
    if (kind_ == "likelihood") return TimeLikelihood();
    BF_RETURN_IF_ERROR(MakeInput());
    if (kind_ == "project") return TimeProjections();
    if (kind_ == "pinned" || kind_ == "pageable") return TimeHostFill();
    BF_RETURN_IF_ERROR(TimeFill());
    const bool cub_can = kind_ == "counts" && input_.rank == 1 && input_.bins <= kMaxCubBins;
    return cub_can ? TimeCub() : absl::OkStatus();
  }

 private:
  absl::Status Parse() {
    const std::map<std::string, Distribution> distributions = {
        {"gaussian", Distribution::kGaussian},
        {"uniform", Distribution::kUniform},
        {"constant", Distribution::kConstant}};
    const std::vector<std::string> parts = absl::StrSplit(name_, ',');
    if (parts.size() != 5 || !absl::SimpleAtoi(parts[1], &input_.bins) ||
        !absl::SimpleAtoi(parts[2], &input_.rank) || input_.rank < 1 || input_.rank > kMaxRank ||
        !distributions.contains(parts[3])) {
      return Invalid("a case is KIND,BINS,RANK,DISTRIBUTION,TYPE");
    }
    kind_ = parts[0];
    distribution_ = distributions.at(parts[3]);
    input_.float32 = parts[4] == "float32";
    return absl::OkStatus();
  }

  bool reproducible() const { return kind_ == "reproducible"; }

  absl::StatusOr<Column> NewColumn(Distribution distribution, bool float32) {
    BF_ASSIGN_OR_RETURN(arrays_.emplace_back(), pool_.Allocate<double>(input_.rows));
    double* data = arrays_.back().get();
    BF_RETURN_IF_CUDA_ERROR(Generate(distribution, arrays_.size(), float32, input_.rows, data));
    return Column(float32 ? ColumnType::kFloat32 : ColumnType::kFloat64, data, input_.rows, true);
  }

  absl::Status MakeInput() {
    events_ = {.rows = input_.rows, .bases = {&base_, 1}};
    for (int axis = 0; axis < input_.rank; ++axis) {
      BF_ASSIGN_OR_RETURN(const Column column, NewColumn(distribution_, input_.float32));
      events_.coordinates.push_back(column);
      input_.coordinates[axis] = column.data;
    }
    if (kind_ == "counts") return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(events_.weight, NewColumn(Distribution::kWeights, false));
    input_.weights = static_cast<const double*>(events_.weight.data);
    return absl::OkStatus();
  }

  absl::Status MakeStore() {
    const std::vector<Axis> axes(input_.rank, Axis::Regular("", input_.bins, -kLimit, kLimit));
    const bool cube = kind_ == "cancel" || kind_ == "likelihood";
    const Storage storage = kind_ == "counts" || cube ? Storage::kDouble : Storage::kWeight;
    BF_ASSIGN_OR_RETURN(
        layout_,
        Layout::Create({.axes = axes, .storage = storage, .reproducible = reproducible()}));
    BF_ASSIGN_OR_RETURN(store_, backend_->NewStore(layout_));
    tiles_.resize((layout_->cells_per_block() - 1) / layout_->tile_cells() + 1);
    std::iota(tiles_.begin(), tiles_.end(), 0);
    // A worker's share of a large histogram comes in many parts, and so lies in the hash table.
    if (kind_ == "project" || cube) BF_RETURN_IF_ERROR(store_->Reserve({tiles_.data(), 1}));
    return store_->Reserve(tiles_);
  }

  absl::Status Time(const std::string& who, absl::FunctionRef<absl::Status()> work) const {
    std::vector<double> seconds;
    BF_RETURN_IF_CUDA_ERROR(cudaDeviceSynchronize());
    for (int run = 0; run < kRuns; ++run) {
      const absl::Time start = absl::Now();
      BF_RETURN_IF_ERROR(work());
      BF_RETURN_IF_CUDA_ERROR(cudaDeviceSynchronize());
      if (run > 0) seconds.push_back(absl::ToDoubleSeconds(absl::Now() - start));
    }
    std::ranges::sort(seconds);
    std::cout << name_ << '\t' << who << '\t' << seconds[seconds.size() / 2] << '\n';
    return absl::OkStatus();
  }

  // Compares the scratch, which holds the cells from `first` on, with a plain fill.
  absl::Status Check(Scratch& scratch, const Input& input, uint64_t first, int repeats) const {
    const size_t words = scratch.cells() * CellWords(scratch.format().storage);
    BF_ASSIGN_OR_RETURN(const auto expected, pool_.AllocateZeros<double>(words));
    BF_ASSIGN_OR_RETURN(const auto counter, pool_.AllocateZeros<uint32_t>(1));
    BF_RETURN_IF_CUDA_ERROR(FillPlainly(input, first, scratch.cells(), expected.get()));
    BF_RETURN_IF_CUDA_ERROR(CountWrong(reinterpret_cast<const double*>(scratch.data()),
                                       scratch.words() / words, expected.get(), words, repeats,
                                       counter.get()));
    uint32_t wrong = 0;
    BF_RETURN_IF_CUDA_ERROR(cudaMemcpy(&wrong, counter.get(), sizeof(wrong), cudaMemcpyDefault));
    return wrong == 0 ? absl::OkStatus() : absl::DataLossError(absl::StrCat(wrong, " wrong sums"));
  }

  // The weights of a reproducible fill are checked first, and that is part of its time.
  absl::Status Fill() {
    if (reproducible()) {
      BF_ASSIGN_OR_RETURN(const auto magnitude, backend_->Weigh(*layout_, events_.weight));
      if (!magnitude) return absl::DataLossError("the weights were refused");
    }
    return store_->Fill(events_);
  }

  absl::StatusOr<std::unique_ptr<Scratch>> GatherDoubles(std::span<const uint64_t> tiles) {
    BF_ASSIGN_OR_RETURN(auto cells, store_->Gather(tiles));
    if (!reproducible()) return cells;
    BF_ASSIGN_OR_RETURN(auto doubles, backend_->NewScratch(Storage::kWeight, cells->cells()));
    const double unit = 1 / WeightScale(layout_->spec());
    BF_RETURN_IF_ERROR(backend_->AddMultiple(*doubles, *cells, {unit, unit * unit}));
    return doubles;
  }

  absl::Status TimeFill() {
    BF_RETURN_IF_ERROR(Time("binfleet", [&] { return Fill(); }));
    for (size_t first = 0; first < tiles_.size(); first += kCheckedTiles) {
      const size_t count = std::min(kCheckedTiles, tiles_.size() - first);
      BF_ASSIGN_OR_RETURN(const auto scratch, GatherDoubles({&tiles_[first], count}));
      BF_RETURN_IF_ERROR(Check(*scratch, input_, first * layout_->tile_cells(), kRuns));
    }
    return absl::OkStatus();
  }

  // The peer is a bare copy of the same bytes.
  absl::Status TimeHostFill() {
    std::vector<Column*> columns = {&events_.weight};
    for (Column& column : events_.coordinates) columns.push_back(&column);
    std::vector<cuda::PinnedBuffer> pinned;
    std::vector<std::vector<char>> pageable;
    for (Column* column : columns) {
      char* host = nullptr;
      if (kind_ == "pinned") {
        BF_ASSIGN_OR_RETURN(pinned.emplace_back(), cuda::NewPinnedBuffer(column->bytes()));
        host = pinned.back().get();
      } else {
        host = pageable.emplace_back(column->bytes()).data();
      }
      BF_RETURN_IF_ERROR(backend_->Fetch(*column, host));
      *column = Column(column->type, host, column->size);
    }
    BF_ASSIGN_OR_RETURN(const auto sink, pool_.Allocate<double>(input_.rows));
    BF_RETURN_IF_ERROR(Time("cudaMemcpy", [&] {
      for (const Column* column : columns) {
        BF_RETURN_IF_CUDA_ERROR(
            cudaMemcpy(sink.get(), column->data, column->bytes(), cudaMemcpyDefault));
      }
      return absl::OkStatus();
    }));
    return TimeFill();
  }

  uint64_t side() const { return input_.bins + 2; }

  // Onto one axis. Past the last, it sums every cell.
  absl::StatusOr<std::unique_ptr<Scratch>> TimeProjection(int axis) {
    Projection projection = {.bases = {0}};
    for (int i = 0; i < input_.rank; ++i) projection.axes.push_back({side(), i == axis ? 1U : 0U});
    const bool total = axis == input_.rank;
    std::unique_ptr<Scratch> scratch;
    BF_RETURN_IF_ERROR(Time(total ? "the sum" : absl::StrCat("axis ", axis), [&] {
      BF_ASSIGN_OR_RETURN(scratch, store_->Project(projection, {0, total ? 1 : side()}, {tiles_}));
      return absl::OkStatus();
    }));
    return scratch;
  }

  absl::Status TimeProjections() {
    BF_RETURN_IF_ERROR(store_->Fill(events_));
    for (int axis = 0; axis < input_.rank; ++axis) {
      BF_ASSIGN_OR_RETURN(const auto scratch, TimeProjection(axis));
      Input kept = input_;
      kept.rank = 1;
      kept.coordinates[0] = input_.coordinates[axis];
      BF_RETURN_IF_ERROR(Check(*scratch, kept, 0, 1));
    }
    return absl::OkStatus();
  }

  absl::Status FillCube(double large) {
    if (input_.rank != 3 || side() % 10 != 0) return Invalid("a cube has 3 axes of 10 n - 2 bins");
    const uint64_t plane = side() * side();
    BF_ASSIGN_OR_RETURN(const auto cells, pool_.Allocate<uint64_t>(plane));
    BF_ASSIGN_OR_RETURN(const auto values, pool_.Allocate<double>(plane));
    for (uint64_t first = 0; first < layout_->cells_per_block(); first += plane) {
      BF_RETURN_IF_CUDA_ERROR(MakeCube(side(), large, first, plane, cells.get(), values.get()));
      BF_RETURN_IF_ERROR(store_->Scatter({{ColumnType::kUint64, cells.get(), plane, true},
                                          {ColumnType::kFloat64, values.get(), plane, true}}));
    }
    return backend_->Synchronize();
  }

  // How many ones, and as many 1e-3s, a cube or a plane through its lattice holds.
  long double PairsOffLattice(int rank) const {
    return (std::pow(side(), rank) - std::pow(side() / 5, rank)) / 2;
  }

  absl::Status TimeCancellation() {
    BF_RETURN_IF_ERROR(FillCube(1e16));
    for (int axis = 0; axis <= input_.rank; ++axis) {
      BF_ASSIGN_OR_RETURN(const auto scratch, TimeProjection(axis));
      std::vector<Word> words(scratch->words());
      BF_RETURN_IF_ERROR(scratch->Read(0, words));
      const std::span<const Word> sums = RoundCells(scratch->format(), words);
      for (size_t bin = 0; bin < sums.size(); ++bin) {
        const long double pairs =
            bin % 5 == 0 ? PairsOffLattice(axis == input_.rank ? 3 : 2) : std::pow(side(), 2) / 2;
        BF_RETURN_IF_ERROR(CheckExact(AsDouble(sums[bin]), pairs * (1.0L + 1e-3)));
      }
    }
    return absl::OkStatus();
  }

  // Of the cube against itself, window by window.
  absl::Status TimeLikelihood() {
    BF_RETURN_IF_ERROR(FillCube(0));
    const Projection copy = {{{layout_->cells_per_block(), 1}}, {0}};
    Compensated total;
    BF_RETURN_IF_ERROR(Time("the likelihood", [&] {
      total = {};
      for (size_t first = 0; first < tiles_.size(); first += kWindowTiles) {
        const auto tiles =
            std::span(tiles_).subspan(first, std::min(kWindowTiles, tiles_.size() - first));
        const binfleet::Run window = {first * layout_->tile_cells(),
                                      tiles.size() * layout_->tile_cells()};
        BF_ASSIGN_OR_RETURN(const auto observed, store_->Project(copy, window, {tiles}));
        BF_ASSIGN_OR_RETURN(const auto expected, store_->Project(copy, window, {tiles}));
        BF_ASSIGN_OR_RETURN(const Compensated part,
                            backend_->SumNll(*observed, *expected, {}, window.first));
        total.Add(part);
      }
      return absl::OkStatus();
    }));
    const auto term = [](long double n) { return n - n * std::log(n) + std::lgamma(n + 1); };
    return CheckExact(total.Rounded(), PairsOffLattice(3) * (term(1) + term(1e-3)));
  }

  absl::Status TimeCub() const {
    const size_t bins = input_.bins;
    size_t work_bytes = 0;
    BF_ASSIGN_OR_RETURN(const auto counts, pool_.Allocate<uint32_t>(bins));
    BF_RETURN_IF_CUDA_ERROR(CubHistogram(input_, counts.get(), nullptr, work_bytes));
    BF_ASSIGN_OR_RETURN(const auto work, pool_.Allocate<char>(work_bytes));
    BF_RETURN_IF_ERROR(Time("CUB", [&] {
      return BF_CUDA_STATUS(CubHistogram(input_, counts.get(), work.get(), work_bytes));
    }));

    BF_ASSIGN_OR_RETURN(const auto expected, pool_.AllocateZeros<double>(bins));
    BF_RETURN_IF_CUDA_ERROR(FillPlainly(input_, 1, bins, expected.get()));
    std::vector<uint32_t> found(bins);
    std::vector<double> right(bins);
    BF_RETURN_IF_ERROR(
        backend_->Fetch({ColumnType::kUint32, counts.get(), bins, true}, found.data()));
    BF_RETURN_IF_ERROR(
        backend_->Fetch({ColumnType::kFloat64, expected.get(), bins, true}, right.data()));
    double moved = 0;
    for (size_t bin = 0; bin < bins; ++bin) moved += std::abs(found[bin] - right[bin]);
    // CUB rounds in its own way, which moves a few entries that lie on edges.
    if (moved <= 1e-4 * static_cast<double>(input_.rows)) return absl::OkStatus();
    return absl::DataLossError("CUB's counts are wrong");
  }

  std::string name_;
  std::string kind_;
  Distribution distribution_ = Distribution::kGaussian;
  Input input_;
  uint64_t base_ = 0;
  Events events_;
  std::unique_ptr<Backend> backend_;
  cuda::Pool pool_;
  std::vector<cuda::DeviceArray<double>> arrays_;
  std::shared_ptr<const Layout> layout_;
  std::vector<uint64_t> tiles_;
  std::unique_ptr<CellStore> store_;
};

}  // namespace
}  // namespace binfleet::bench

int main(int argc, char** argv) {
  int32_t rows = 0;  // CUB counts in 32 bits.
  if (argc < 3 || !absl::SimpleAtoi(argv[1], &rows) || rows < 1) {
    std::cerr << "usage: kernel_bench ROWS CASE...\n";
    return 2;
  }
  for (const char* name : std::span(argv + 2, argv + argc)) {
    if (const absl::Status status = binfleet::bench::Case(name, rows).Run(); !status.ok()) {
      std::cerr << name << ": " << status.message() << '\n';
      return 1;
    }
  }
  return 0;
}
