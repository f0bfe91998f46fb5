// Fills the books that files_bench.py makes.
//
//   files_filler ADDRESS big      gives every cell of big/h the weight that files_bench.py expects
//   files_filler ADDRESS steady   fills steady/h until stdin ends, and prints each commit's time
#include <algorithm>
#include <chrono>
#include <future>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/fleet.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr uint64_t kClients = 8;
constexpr uint64_t kTaskCells = 1 << 20;
constexpr size_t kSteadyRows = 10000;

// 24 bits of noise, like a float32 weight, so that compression has real work.
double WeightOf(uint64_t cell) {
  uint64_t bits = (cell + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93;
  return static_cast<double>((bits >> 40) + 1) / (1 << 24);
}

absl::Status FillBig(const std::string& address, uint64_t client) {
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(address));
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({"big"}));
  BF_ASSIGN_OR_RETURN(const auto layout, book.FindLayout("h"));
  const uint64_t cells = layout->cells_per_block();
  std::vector<Word> words;
  for (uint64_t first = client * kTaskCells; first < cells; first += kClients * kTaskCells) {
    const Run run = {first, std::min(kTaskCells, cells - first)};
    words.resize(2 * run.count);
    for (uint64_t i = 0; i < run.count; ++i) {
      const double weight = WeightOf(first + i);
      words[2 * i] = AsWord(weight);
      words[2 * i + 1] = AsWord(weight * weight);
    }
    Task task = book.NewTask();
    BF_RETURN_IF_ERROR(task.AddCells("h", {{&run, 1}, words}));
    BF_RETURN_IF_ERROR(task.Commit().status());
  }
  return absl::OkStatus();
}

absl::Status FillSteadily(const std::string& address) {
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(address));
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({"steady"}));
  std::vector<double> x(kSteadyRows);
  for (size_t row = 0; row < x.size(); ++row) x[row] = WeightOf(row) / 2;
  const auto end = std::async(std::launch::async, [] { return std::cin.get(); });
  while (end.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    Task task = book.NewTask();
    BF_RETURN_IF_ERROR(task.Add("h", {.coordinates = {Column(x)}}));
    BF_RETURN_IF_ERROR(task.Commit().status());
    absl::PrintF("%.6f %d\n", absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()), x.size());
  }
  return absl::OkStatus();
}

absl::Status RunFiller(const std::string& address, const std::string& book) {
  if (book == "steady") return FillSteadily(address);
  std::vector<std::future<absl::Status>> clients(kClients);
  for (uint64_t i = 0; i < kClients; ++i) {
    clients[i] = std::async(std::launch::async, FillBig, address, i);
  }
  absl::Status status;
  for (auto& client : clients) status.Update(client.get());
  return status;
}

}  // namespace
}  // namespace binfleet

int main(int argc, char** argv) {
  const absl::Status status = argc == 3 ? binfleet::RunFiller(argv[1], argv[2])
                                        : binfleet::Invalid("usage: files_filler ADDRESS BOOK");
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
