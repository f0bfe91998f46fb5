// One rank of nccl_test.cc. It prints a line for each step, and rank 0 first prints the id.
//
//   nccl_rank RANK RANKS SECONDS sum|cancel|fixed|idle|die|alone [ID]
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "core/status.h"
#include "kernels/device/device.h"

namespace binfleet {
namespace {

constexpr int64_t kCells = 1 << 20;

int64_t CountThreads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// How many of this process's sockets have the port of one of the ids.
int CountSocketsOf(const std::vector<std::string>& ids) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    sockaddr_in6 own = {};
    socklen_t size = sizeof(own);
    if (getsockname(std::stoi(entry.path().filename()), reinterpret_cast<sockaddr*>(&own), &size) !=
        0)
      continue;
    for (const std::string& id : ids) {
      sockaddr_in6 root = {};  // It follows a magic number. IPv4 has its port in the same place.
      std::memcpy(&root, id.data() + sizeof(uint64_t), sizeof(root));
      count += own.sin6_family == root.sin6_family && own.sin6_port == root.sin6_port;
    }
  }
  return count;
}

class Rank {
 public:
  explicit Rank(const std::vector<std::string>& arguments)
      : rank_(std::stoi(arguments.at(1))),
        ranks_(std::stoi(arguments.at(2))),
        patience_(absl::Seconds(std::stoi(arguments.at(3)))),
        role_(arguments.at(4)),
        id_(rank_ == 0 ? "" : absl::HexStringToBytes(arguments.at(5))) {}

  absl::Status Run() {
    BF_ASSIGN_OR_RETURN(backend_, OpenBackend({.cuda = true}, {.memory_bytes = 1 << 26}));
    if (rank_ == 0) {
      BF_ASSIGN_OR_RETURN(id_, backend_->NewCommunicatorId());
      std::cout << absl::BytesToHexString(id_) << '\n' << std::flush;
    }
    auto joined = backend_->JoinCommunicator(id_, rank_, ranks_, Wait());
    std::cout << "join " << absl::StatusCodeToString(joined.status().code()) << '\n' << std::flush;
    if (role_ == "alone") return StartAlone();
    if (!joined.ok()) return Sum(nullptr, Storage::kDouble, 0.5);
    if (role_ == "sum") {
      BF_RETURN_IF_ERROR(Sum(joined->get(), Storage::kDouble, 0.5));
      BF_RETURN_IF_ERROR(Sum(joined->get(), Storage::kInt64, (int64_t{1} << 60) + 1));
    } else if (role_ == "cancel") {
      BF_RETURN_IF_ERROR(Cancel(**joined));
    } else if (role_ == "fixed") {
      BF_RETURN_IF_ERROR(SumFixed(**joined, Storage::kFixedDouble));
      BF_RETURN_IF_ERROR(SumFixed(**joined, Storage::kFixedWeight));
    } else {
      absl::SleepFor(role_ == "idle" ? patience_ + absl::Seconds(2) : absl::Seconds(1));
      _exit(0);
    }
    absl::SleepFor(absl::Seconds(1));  // Leaving aborts, and the others may not have finished.
    return absl::OkStatus();
  }

 private:
  CancelCheck Wait() const { return WaitAtMost(patience_, absl::DeadlineExceededError("late")); }

  // Makes ids that nobody joins, and ids that only this rank joins, and prints what they leave.
  absl::Status StartAlone() {
    const int64_t threads = CountThreads();  // With those that NCCL and CUDA start only once.
    std::vector<std::string> ids = {id_};
    for (int start = 0; start < 6; ++start) {
      BF_ASSIGN_OR_RETURN(ids.emplace_back(), backend_->NewCommunicatorId());
      if (CountSocketsOf({ids.back()}) == 0) return absl::InternalError("an id has no socket");
      if (start % 2 == 1 && backend_->JoinCommunicator(ids.back(), 0, ranks_, Wait()).ok()) {
        return absl::InternalError("a rank has joined alone");
      }
    }
    const CancelCheck wait = WaitAtMost(absl::Seconds(30), absl::DeadlineExceededError("late"));
    while ((CountThreads() > threads || CountSocketsOf(ids) > 0) && wait().ok()) {
      absl::SleepFor(absl::Milliseconds(10));
    }
    std::cout << "threads " << std::max<int64_t>(CountThreads() - threads, 0) << ", sockets "
              << CountSocketsOf(ids) << '\n';
    return absl::OkStatus();
  }

  // Puts the weight in the rank's own cell and in the last, and prints the cells of the sum.
  absl::Status Sum(Communicator* communicator, Storage storage, const Column& weight) {
    BF_ASSIGN_OR_RETURN(const auto layout,
                        Layout::Create({{Axis::Integer("", 2, kCells)}, storage}));
    BF_ASSIGN_OR_RETURN(const auto store, backend_->NewStore(layout));
    std::vector<uint64_t> tiles(kCells / layout->tile_cells());
    std::iota(tiles.begin(), tiles.end(), 0);
    BF_RETURN_IF_ERROR(store->Reserve(tiles));
    const std::vector<uint64_t> cells = {static_cast<uint64_t>(rank_), kCells - 1};
    BF_RETURN_IF_ERROR(store->Scatter({cells, weight}));
    BF_ASSIGN_OR_RETURN(const auto scratch, store->Gather(tiles));
    if (communicator != nullptr) {
      if (const absl::Status status = communicator->AllReduce(*scratch, Wait()); !status.ok()) {
        std::cout << "failed " << absl::StatusCodeToString(status.code()) << '\n';
        return absl::OkStatus();
      }
    }
    std::vector<Word> words(kCells);
    BF_RETURN_IF_ERROR(scratch->Read(0, words));
    std::cout << "cells";
    for (size_t i = 0; i < words.size(); ++i) {
      if (words[i] == 0) continue;
      std::cout << ' ' << i << '='
                << (storage == Storage::kInt64 ? absl::StrCat(words[i])
                                               : absl::StrCat(AsDouble(words[i])));
    }
    std::cout << '\n';
    return absl::OkStatus();
  }

  // Sums pairs of cells, and then those sums over four ranks, and prints them.
  absl::Status Cancel(Communicator& communicator) {
    constexpr double kPairs[][4][2] = {{{1e16, 1e-3}, {1}, {-1e16, 1}, {0.25}},
                                       {{1e30, 1}, {1e14, 0.5}, {-1e30, 1e-3}, {-1e14}},
                                       {{1e16}, {HUGE_VAL, 1}, {1e-3}, {}},
                                       {{HUGE_VAL}, {1}, {-HUGE_VAL}, {}},
                                       {{}, {}, {}, {}},
                                       {{0x1p-1074}, {0x1p-1074}, {}, {0x1p-1073}},
                                       {{1.5e308, 1e290}, {-1.5e308}, {}, {}}};
    std::vector<Word> words;
    for (const auto& pairs : kPairs) {
      for (const double value : pairs[rank_]) words.push_back(AsWord(value));
    }
    const binfleet::Run cells = {0, words.size()};
    BF_ASSIGN_OR_RETURN(const auto layout, Layout::Create({{Axis::Integer("", 0, 100)}}));
    BF_ASSIGN_OR_RETURN(const auto store, backend_->NewStore(layout));
    BF_RETURN_IF_ERROR(store->Reserve(std::vector<uint64_t>{0}));
    BF_RETURN_IF_ERROR(store->Set({{&cells, 1}, words}));
    BF_ASSIGN_OR_RETURN(const auto scratch,
                        store->Project({{{cells.count, 1, {{0, 0, 2}}}}, {0}},
                                       {0, std::size(kPairs)}, {std::vector<uint64_t>{0}}));
    BF_RETURN_IF_ERROR(communicator.AllReduce(*scratch, Wait()));
    BF_RETURN_IF_ERROR(scratch->Read(0, words));
    for (const Word word : RoundCells(scratch->format(), words)) {
      const double sum = AsDouble(word);
      std::cout << (std::isnan(sum) ? "nan" : absl::StrFormat("%.15g", sum)) << '\n';
    }
    return absl::OkStatus();
  }

  // Sums four ranks' weights in each of three cells, and prints the words of each cell.
  absl::Status SumFixed(Communicator& communicator, Storage storage) {
    constexpr double kWeights[4][3] = {{1, -0x1p-92, 0x1p-29},
                                       {0x1p-78, 0x1.8p-15, 0x1p-29},
                                       {-1, -0x1.8p-15, 0x1.8p-47},
                                       {-0x1p-92, 0, 0x1.8p-47}};
    BF_ASSIGN_OR_RETURN(
        const auto layout,
        Layout::Create({.axes = {Axis::Integer("", 0, 10)}, .storage = storage, .max_weight = 1}));
    BF_ASSIGN_OR_RETURN(const auto store, backend_->NewStore(layout));
    const std::vector<uint64_t> tiles = {0};
    BF_RETURN_IF_ERROR(store->Reserve(tiles));
    const std::vector<uint64_t> cells = {0, 1, 2};
    BF_RETURN_IF_ERROR(store->Scatter({cells, {ColumnType::kFloat64, kWeights[rank_], 3}}));
    BF_ASSIGN_OR_RETURN(const auto scratch, store->Gather(tiles));
    BF_RETURN_IF_ERROR(communicator.AllReduce(*scratch, Wait()));
    std::vector<Word> words(CellWords(storage));
    for (const uint64_t cell : cells) {
      BF_RETURN_IF_ERROR(scratch->Read(cell * words.size(), words));
      for (const Word word : words) std::cout << absl::StrFormat("%x ", word);
      std::cout << '\n';
    }
    return absl::OkStatus();
  }

  int rank_;
  int ranks_;
  absl::Duration patience_;
  std::string role_;
  std::string id_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace
}  // namespace binfleet

int main(int argc, char** argv) {
  const absl::Status status = binfleet::Rank({argv, argv + argc}).Run();
  if (!status.ok()) std::cout << status << '\n';
  return status.ok() ? 0 : 1;
}
