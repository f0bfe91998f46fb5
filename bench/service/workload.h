// What the clients send, and what the histogram must hold afterwards.
#ifndef BINFLEET_BENCH_SERVICE_WORKLOAD_H_
#define BINFLEET_BENCH_SERVICE_WORKLOAD_H_

#include <cstdint>
#include <string>
#include <vector>

#include "client/book.h"

namespace binfleet::bench {

inline constexpr char kBook[] = "bench";
inline constexpr char kHistogram[] = "h";

// service_bench.cc explains each, as a flag.
struct Case {
  std::string client = "library";
  std::string input = "uniform";
  std::vector<int64_t> bins = {1000, 1000, 1000};
  size_t labels = 0;
  std::string storage = "weight";
  bool sharded = true;
  int clients = 8;
  size_t rows = 1 << 24;
  size_t task_rows = 1 << 20;
  size_t file_tasks = 0;
  int repeat = 1;
  bool share_work = false;
  bool commit_async = false;
  int passes = 6;
  bool read_whole = false;
  bool half_unkeyed = false;
  bool keep_book = false;

  // After the first pass the order is keyed, unkeyed, unkeyed, keyed, so that a drift cancels.
  bool keyed(int pass) const { return !half_unkeyed || pass % 4 < 2; }
  size_t tasks() const { return (rows + task_rows - 1) / task_rows; }  // Of one client's input.
};

// One client's rows. Values lie at bin centres and weights are eighths, so that a row's bin needs
// no binning rule and every sum is exact in any order.
struct Input {
  std::vector<std::vector<float>> coordinates;
  std::vector<float> weight;
  int sendings = 0;  // How often the fleet has acknowledged it.
};

// With labels, each run of this many rows is a fill with the next label.
inline constexpr size_t kLabelRows = 1 << 14;
inline size_t LabelOf(const Case& run, size_t row) { return row / kLabelRows % run.labels; }

// Names one sending of an input. With `share_work`, another client may do it.
std::string NameOf(int pass, size_t client, int repeat);
// Of the task of that sending that begins at row `first`.
TaskKey KeyOf(const Case& run, const std::string& name, size_t first);

std::vector<Input> Generate(const Case& run);
Spec MakeSpec(const Case& run);

// Compares the projection onto every axis with sums that are made without binfleet, and the ledger
// with the tasks' keys.
absl::Status Check(const Case& run, const std::vector<Input>& inputs, const Book& book);

}  // namespace binfleet::bench

#endif  // BINFLEET_BENCH_SERVICE_WORKLOAD_H_
