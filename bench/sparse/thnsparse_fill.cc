// Fills ROOT's THnSparse from the rows in a file, for thnsparse_bench.py. It prints the CPU
// seconds, the bytes of memory that the fills took, the filled cells, and the sums of their values
// and variances.
#include <THnSparse.h>
#include <TSystem.h>

#include <array>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <vector>

namespace {

constexpr int kRank = 10;
constexpr int kBins = 30;

struct Row {
  std::array<double, kRank> coordinates;
  double weight;
};

int64_t ResidentBytes() {
  ProcInfo_t info;
  gSystem->GetProcInfo(&info);
  return int64_t{info.fMemResident} << 10;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  std::vector<Row> rows(std::filesystem::file_size(arguments[1]) / sizeof(Row));
  std::ifstream(arguments[1], std::ios::binary)
      .read(reinterpret_cast<char*>(rows.data()), rows.size() * sizeof(Row));

  const std::vector<int> bins(kRank, kBins);
  const std::vector<double> lows(kRank, 0);
  const std::vector<double> highs(kRank, kBins);
  THnSparseD histogram("h", "", kRank, bins.data(), lows.data(), highs.data());
  histogram.Sumw2();
  const int64_t before = ResidentBytes();
  const std::clock_t start = std::clock();
  for (const Row& row : rows) histogram.Fill(row.coordinates.data(), row.weight);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  const int64_t bytes = ResidentBytes() - before;

  double values = 0;
  double variances = 0;
  for (Long64_t cell = 0; cell < histogram.GetNbins(); ++cell) {
    values += histogram.GetBinContent(cell);
    variances += histogram.GetBinError2(cell);
  }
  std::printf("%g %ld %lld %.17g %.17g\n", seconds, bytes, histogram.GetNbins(), values, variances);
}
