// Fills a histogram as one task, and prints its bins:  fill_jets HOST:PORT
#include <binfleet/client.h>

#include <iostream>
#include <vector>

namespace {

namespace bf = binfleet;

absl::Status FillJets(const char* address) {
  BF_ASSIGN_OR_RETURN(const auto credentials, bf::Credentials::Load());  // From the environment.
  BF_ASSIGN_OR_RETURN(const auto fleet, bf::Fleet::Connect(address, {.credentials = credentials}));

  const bf::Spec jets = {.axes = {bf::Axis::Regular("pt", 4, 0, 200),
                                  bf::Axis::StrCategory("process", {}, /*growth=*/true)},
                         .storage = bf::Storage::kWeight};
  BF_ASSIGN_OR_RETURN(const auto book,
                      fleet.CreateBook("ttbar", {{"jets", jets}}, /*exist_ok=*/true));

  const std::vector<float> pt = {31.5, 88.0, 42.0, 250.0};
  const std::vector<double> weight = {0.5, 1.25, 2.0, 1.0};
  bf::Task task = book.NewTask(bf::TaskKey{"a.root", bf::EntryRange{0, 4}});
  BF_RETURN_IF_ERROR(task.Add("jets", {.coordinates = {pt, "ttbar"}, .weight = weight}));
  BF_ASSIGN_OR_RETURN(const bf::Outcome outcome, task.Commit());
  std::cout << (outcome == bf::Outcome::kCounted ? "counted" : "duplicate") << '\n';

  BF_ASSIGN_OR_RETURN(const auto on_pt, book.Read({.histogram = "jets", .project = {{0}}}));
  for (uint64_t bin = 0; bin < on_pt.spec.axes[0].extent(); ++bin) {  // Flow bins too.
    const bf::CellSummary cell = on_pt.Summary(on_pt.CellAt({bin}));
    std::cout << cell.value << ' ' << cell.variance << '\n';
  }
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = FillJets(argc > 1 ? argv[1] : bf::kDefaultAddress);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
