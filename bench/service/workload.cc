#include "bench/service/workload.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <random>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_format.h"
#include "core/status.h"

namespace binfleet::bench {
namespace {

// A Gaussian's axis reaches four deviations to either side.
Input GenerateOne(const Case& run, int client) {
  std::mt19937_64 random(client);
  std::normal_distribution<float> normal(0.5F, 0.125F);
  const bool gaussian = run.input == "gaussian";
  Input input;
  for (const int64_t bins : run.bins) {
    const auto size = static_cast<float>(bins);
    std::vector<float>& values = input.coordinates.emplace_back(run.rows);
    for (float& value : values) {
      do {
        value = gaussian ? std::floor(normal(random) * size) : static_cast<float>(random() % bins);
      } while (value < 0 || value >= size);
      value += 0.5F;
    }
    values.front() = 0.5F;
    values.back() = size - 0.5F;  // The very last cell.
  }
  input.weight.resize(run.rows);
  for (float& weight : input.weight) weight = static_cast<float>(1 + random() % 16) / 8;
  return input;
}

struct Marginal {
  std::vector<double> w;
  std::vector<double> w2;
};

// The axis after the last of `bins` has the labels.
Marginal SumOnto(const Case& run, const std::vector<Input>& inputs, size_t axis) {
  const bool labels = axis == run.bins.size();
  const size_t bins = labels ? run.labels : run.bins[axis];
  Marginal sums = {std::vector<double>(bins), std::vector<double>(bins)};
  for (const Input& input : inputs) {
    const double times = input.sendings;
    for (size_t row = 0; row < run.rows; ++row) {
      const auto bin =
          labels ? LabelOf(run, row) : static_cast<size_t>(input.coordinates[axis][row]);
      const double weight = input.weight[row];
      sums.w[bin] += times * weight;
      sums.w2[bin] += times * weight * weight;
    }
  }
  return sums;
}

absl::Status Compare(const Case& run, const Histogram& result, const Marginal& sums) {
  if (result.cells() != sums.w.size()) return absl::DataLossError("bins are missing");
  const std::vector<Label>& labels = result.spec.axes[0].labels;
  for (size_t cell = 0; cell < result.cells(); ++cell) {
    const size_t bin = labels.empty() ? cell : std::stoul(std::get<std::string>(labels[cell]));
    const CellSummary found = result.Summary(cell);
    if (found.value != sums.w[bin] || (run.storage == "weight" && found.variance != sums.w2[bin])) {
      return absl::DataLossError(absl::StrCat("bin ", bin, " is wrong"));
    }
  }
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

absl::Status CheckWhole(const Case& run, const std::vector<Input>& inputs, const Book& book) {
  double last = 0;
  double total = 0;
  for (const Input& input : inputs) {
    for (size_t row = 0; row < run.rows; ++row) {
      bool in_last = true;
      for (size_t axis = 0; in_last && axis < run.bins.size(); ++axis) {
        in_last = static_cast<int64_t>(input.coordinates[axis][row]) + 1 == run.bins[axis];
      }
      const double weight = input.sendings * static_cast<double>(input.weight[row]);
      total += weight;
      last += in_last ? weight : 0;
    }
  }
  LastCell found;
  BF_RETURN_IF_ERROR(book.Read({}, false, found));
  if (found.value == last && found.total == total) return absl::OkStatus();
  return absl::DataLossError("the total or the last cell of the whole read is wrong");
}

uint64_t HashOf(const TaskKey& key) {
  const EntryRange range = key.range.value_or(EntryRange());
  return absl::HashOf(key.name, range.start, range.stop);
}

// The order of commit is open, so the keys' hashes are summed.
absl::Status CheckLedger(const Case& run, const Book& book) {
  BF_ASSIGN_OR_RETURN(const std::vector<TaskKey> keys, book.ListTasks());
  uint64_t difference = 0;
  for (const TaskKey& key : keys) difference += HashOf(key);
  for (int pass = 0; pass < run.passes; ++pass) {
    for (int i = 0; run.keyed(pass) && i < run.clients * run.repeat; ++i) {
      const std::string name = NameOf(pass, i / run.repeat, i % run.repeat);
      for (size_t first = 0; first < run.rows; first += run.task_rows) {
        difference -= HashOf(KeyOf(run, name, first));
      }
    }
  }
  return difference == 0 ? absl::OkStatus() : absl::DataLossError("the ledger is wrong");
}

}  // namespace

std::string NameOf(int pass, size_t client, int repeat) {
  return absl::StrCat(pass, "/", client, "/", repeat);
}

TaskKey KeyOf(const Case& run, const std::string& name, size_t first) {
  const EntryRange range = {first, std::min(first + run.task_rows, run.rows)};
  if (run.file_tasks == 0) return {name, range};
  const size_t file = first / run.task_rows / run.file_tasks;
  return {absl::StrFormat("/store/data/benchmark/events/%s/%09d.root", name, file), range};
}

std::vector<Input> Generate(const Case& run) {
  std::vector<std::future<Input>> generating(run.clients);
  for (int i = 0; i < run.clients; ++i) {
    generating[i] = std::async(std::launch::async, GenerateOne, std::cref(run), i);
  }
  std::vector<Input> inputs;
  inputs.reserve(generating.size());
  for (std::future<Input>& input : generating) inputs.push_back(input.get());
  return inputs;
}

Spec MakeSpec(const Case& run) {
  Spec spec = {.storage = run.storage == "weight" ? Storage::kWeight : Storage::kDouble};
  for (const int64_t bins : run.bins) {
    Axis& axis = spec.axes.emplace_back(Axis::Regular("", bins, 0, static_cast<double>(bins)));
    axis.underflow = axis.overflow = false;
  }
  if (run.labels > 0) spec.axes.push_back(Axis::StrCategory("", {}, /*growth=*/true));
  return spec;
}

absl::Status Check(const Case& run, const std::vector<Input>& inputs, const Book& book) {
  std::vector<std::future<Marginal>> sums(run.bins.size() + (run.labels > 0 ? 1 : 0));
  for (size_t axis = 0; axis < sums.size(); ++axis) {
    sums[axis] = std::async(std::launch::async, SumOnto, std::cref(run), std::cref(inputs), axis);
  }
  for (size_t axis = 0; axis < sums.size(); ++axis) {
    BF_ASSIGN_OR_RETURN(const Histogram result, book.Read({kHistogram, {{axis}}}));
    BF_RETURN_IF_ERROR(Annotate(Compare(run, result, sums[axis].get()), "axis ", axis));
  }
  BF_RETURN_IF_ERROR(CheckLedger(run, book));
  return run.read_whole ? CheckWhole(run, inputs, book) : absl::OkStatus();
}

}  // namespace binfleet::bench
