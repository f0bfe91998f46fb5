// Times the whole way from clients to cells, over gRPC on loopback, and checks every projection of
// the result against sums that are made without binfleet.
#include <algorithm>
#include <cstdlib>
#include <exception>
#include <future>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/fleet.h"
#include "client/local_fleet.h"
#include "core/status.h"

namespace binfleet {
namespace {

struct Options {
  LocalFleetOptions fleet = {.workers = 4, .log_level = "warning"};
  std::vector<int64_t> bins = {1000, 1000, 1000};
  std::string storage = "weight";
  int clients = 8;
  size_t rows = 1 << 24;  // Of each client.
  size_t task_rows = 1 << 20;
  int passes = 3;
};

// Values lie at bin centres and weights are eighths, so that a row's bin needs no binning rule and
// every sum is exact in any order.
struct Input {
  std::vector<std::vector<float>> coordinates;
  std::vector<float> weight;
};

Input Generate(const Options& options, int client) {
  std::mt19937_64 random(client);
  Input input;
  for (const int64_t bins : options.bins) {
    std::vector<float>& values = input.coordinates.emplace_back(options.rows);
    for (float& value : values) value = static_cast<float>(random() % bins) + 0.5F;
    values.front() = 0.5F;
    values.back() = static_cast<float>(bins) - 0.5F;  // The very last cell.
  }
  input.weight.resize(options.rows);
  for (float& weight : input.weight) weight = static_cast<float>(1 + random() % 16) / 8;
  return input;
}

Spec MakeSpec(const Options& options) {
  Spec spec = {.storage = options.storage == "weight" ? Storage::kWeight : Storage::kDouble};
  for (const int64_t bins : options.bins) {
    Axis& axis = spec.axes.emplace_back(Axis::Regular("", bins, 0, static_cast<double>(bins)));
    axis.underflow = axis.overflow = false;
  }
  return spec;
}

// Returns the bytes that it sent.
absl::StatusOr<uint64_t> RunClient(const Options& options, const std::string& address,
                                   const std::string& name, const Input& input) {
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(address));
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({"bench"}));
  uint64_t bytes = 0;
  for (size_t first = 0; first < options.rows; first += options.task_rows) {
    const size_t count = std::min(options.task_rows, options.rows - first);
    Fill fill = {.weight = Column(input.weight).Slice(first, count)};
    for (const std::vector<float>& values : input.coordinates) {
      fill.coordinates.emplace_back(Column(values).Slice(first, count));
    }
    Task task = book.NewTask(TaskKey{name, EntryRange{first, first + count}});
    BF_RETURN_IF_ERROR(task.Add("h", fill));
    BF_RETURN_IF_ERROR(task.Commit().status());
    bytes += task.bytes_sent();
  }
  return bytes;
}

// The clock stops when a read has seen all rows.
absl::Status RunPass(const Options& options, const std::string& address, const Book& book,
                     const std::vector<Input>& inputs, int pass) {
  const absl::Time start = absl::Now();
  std::vector<std::future<absl::StatusOr<uint64_t>>> clients;
  clients.reserve(inputs.size());
  for (const Input& input : inputs) {
    clients.push_back(std::async(std::launch::async, RunClient, options, address,
                                 absl::StrCat(pass, "/", clients.size()), std::cref(input)));
  }
  uint64_t bytes = 0;
  for (auto& client : clients) {
    BF_ASSIGN_OR_RETURN(const uint64_t sent, client.get());
    bytes += sent;
  }
  BF_RETURN_IF_ERROR(book.Read({"h", std::vector<size_t>()}).status());
  const double seconds = absl::ToDoubleSeconds(absl::Now() - start);
  const auto rows = static_cast<double>(options.rows * inputs.size());
  std::cout << absl::StrFormat("pass %d: %.1f million rows/s, %.1f bytes a row%s\n", pass,
                               rows / seconds / 1e6, static_cast<double>(bytes) / rows,
                               pass == 1 ? " (allocates the tiles and starts NCCL)" : "");
  return absl::OkStatus();
}

absl::Status CheckProjection(const Options& options, const Book& book,
                             const std::vector<Input>& inputs, size_t axis) {
  const absl::Time start = absl::Now();
  BF_ASSIGN_OR_RETURN(const Histogram result, book.Read({"h", {{axis}}}));
  const absl::Duration took = absl::Now() - start;
  std::vector<double> w(options.bins[axis]);
  std::vector<double> w2(options.bins[axis]);
  for (const Input& input : inputs) {
    for (size_t row = 0; row < options.rows; ++row) {
      const auto bin = static_cast<size_t>(input.coordinates[axis][row]);
      const double weight = input.weight[row];
      w[bin] += options.passes * weight;
      w2[bin] += options.passes * weight * weight;
    }
  }
  for (size_t bin = 0; bin < w.size(); ++bin) {
    const CellSummary found = result.Summary(bin);
    if (found.value != w[bin] || (options.storage == "weight" && found.variance != w2[bin])) {
      return absl::DataLossError(absl::StrCat("axis ", axis, ", bin ", bin, " is wrong"));
    }
  }
  std::cout << absl::StrFormat("projection onto axis %d: exact, %.3f s\n", axis,
                               absl::ToDoubleSeconds(took));
  return absl::OkStatus();
}

// Keeps the total, and the last cell, of a whole read.
class LastCell : public ReadSink {
 public:
  absl::Status OnHistogram(const std::string& /*name*/,
                           std::shared_ptr<const Layout> layout) override {
    layout_ = std::move(layout);
    return absl::OkStatus();
  }
  absl::Status OnBlocks(std::span<const BlockLabels> /*blocks*/) override {
    return absl::OkStatus();
  }
  absl::Status OnCells(const Sums& sums) override {
    const Word* cell = sums.words.data();
    for (const Run& run : sums.runs) {
      for (uint64_t i = 0; i < run.count; ++i, cell += layout_->cell_words()) {
        total += AsDouble(*cell);
        if (run.first + i + 1 == layout_->cells_per_block()) value = AsDouble(*cell);
      }
    }
    return absl::OkStatus();
  }

  double value = 0;
  double total = 0;

 private:
  std::shared_ptr<const Layout> layout_;
};

absl::Status CheckWhole(const Options& options, const Book& book,
                        const std::vector<Input>& inputs) {
  double last = 0;
  double total = 0;
  for (const Input& input : inputs) {
    for (size_t row = 0; row < options.rows; ++row) {
      bool in_last = true;
      for (size_t axis = 0; in_last && axis < options.bins.size(); ++axis) {
        in_last = static_cast<int64_t>(input.coordinates[axis][row]) + 1 == options.bins[axis];
      }
      const double weight = options.passes * static_cast<double>(input.weight[row]);
      total += weight;
      last += in_last ? weight : 0;
    }
  }
  const absl::Time start = absl::Now();
  LastCell found;
  BF_RETURN_IF_ERROR(book.Read({}, false, found));
  if (found.value != last || found.total != total)
    return absl::DataLossError("the cells are wrong");
  std::cout << absl::StrFormat("whole read: the total and the last cell (%g) are exact, %.1f s\n",
                               last, absl::ToDoubleSeconds(absl::Now() - start));
  return absl::OkStatus();
}

absl::Status Report(const Fleet& fleet) {
  BF_ASSIGN_OR_RETURN(const std::vector<BookSummary> books, fleet.ListBooks());
  BF_ASSIGN_OR_RETURN(const FleetStatus status, fleet.GetStatus());
  const BookSummary::Histogram& histogram = books[0].histograms[0];
  std::cout << absl::StrFormat(
      "%d cells, %.2f GB resident on %d x %s; merges: %d by NCCL (%d ranks), %d over gRPC\n",
      histogram.cells, static_cast<double>(histogram.bytes) / 1e9, status.workers.size(),
      status.workers[0].model, status.merges.nccl, status.merges.nccl_ranks, status.merges.grpc);
  return absl::OkStatus();
}

absl::Status RunBenchmark(const Options& options, bool read_whole) {
  std::vector<std::future<Input>> generating(options.clients);
  for (int i = 0; i < options.clients; ++i) generating[i] = std::async(Generate, options, i);
  BF_ASSIGN_OR_RETURN(const auto processes, LocalFleet::Start(options.fleet));
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(processes->address()));
  BF_ASSIGN_OR_RETURN(const Book book,
                      fleet.CreateBook("bench", {{"h", MakeSpec(options), Placement::kSharded}}));
  std::vector<Input> inputs;
  inputs.reserve(generating.size());
  for (std::future<Input>& input : generating) inputs.push_back(input.get());
  for (int pass = 1; pass <= options.passes; ++pass) {
    BF_RETURN_IF_ERROR(RunPass(options, processes->address(), book, inputs, pass));
  }
  for (size_t axis = 0; axis < options.bins.size(); ++axis) {
    BF_RETURN_IF_ERROR(CheckProjection(options, book, inputs, axis));
  }
  if (read_whole) BF_RETURN_IF_ERROR(CheckWhole(options, book, inputs));
  return Report(fleet);
}

int Main(int argc, char** argv) {
  Options options;
  bool read_whole = false;
  CLI::App app("Fills a sharded histogram from several clients, and checks it.");
  app.option_defaults()->always_capture_default();
  app.add_option("--device", options.fleet.device);
  app.add_option("--workers", options.fleet.workers);
  app.add_option("--memory", options.fleet.memory_bytes, "For each worker")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
  app.add_option("--bins", options.bins, "Of each axis")->check(CLI::Range(1, 1 << 22));
  app.add_option("--storage", options.storage)->check(CLI::IsMember({"weight", "double"}));
  app.add_option("--clients", options.clients)->check(CLI::PositiveNumber);
  app.add_option("--rows", options.rows, "Of each client, in each pass")
      ->check(CLI::PositiveNumber);
  app.add_option("--task-rows", options.task_rows)->check(CLI::PositiveNumber);
  app.add_option("--passes", options.passes)->check(CLI::PositiveNumber);
  app.add_flag("--read-whole", read_whole, "Also stream every cell back");
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = RunBenchmark(options, read_whole);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace binfleet

int main(int argc, char** argv) {
  try {
    return binfleet::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
