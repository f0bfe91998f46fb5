// All-reduce between processes, which share one GPU by posing as different hosts.
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "tests/kernels/cuda/cuda_test.h"

namespace binfleet {
namespace {

using testing::AnyOf;
using testing::Each;
using testing::ElementsAre;
using Lines = std::vector<std::string>;

std::string ReadLine(FILE* pipe) {
  char line[1024] = {};
  return std::fgets(line, sizeof(line), pipe) == nullptr
             ? ""
             : std::string(absl::StripAsciiWhitespace(line));
}

// Starts a process for each role, and returns what each printed.
std::vector<Lines> RunRanks(int ranks, int seconds, const Lines& roles) {
  const auto program = std::filesystem::canonical("/proc/self/exe").parent_path() / "nccl_rank";
  setenv("RANK_PROGRAM", program.c_str(), 1);
  std::vector<FILE*> pipes;
  std::string id;
  for (size_t rank = 0; rank < roles.size(); ++rank) {
    const std::string command = absl::StrCat(
        "NCCL_HOSTID=rank", rank, " NCCL_SOCKET_IFNAME==lo NCCL_IB_DISABLE=1 NCCL_RAS_ENABLE=0 ",
        "NCCL_DEBUG_FILE=/dev/stderr \"$RANK_PROGRAM\" ", rank, " ", ranks, " ", seconds, " ",
        roles[rank], " ", id);
    pipes.push_back(popen(command.c_str(), "re"));
    if (rank > 0) continue;
    id = ReadLine(pipes[0]);
    if (!std::ranges::all_of(id, absl::ascii_isxdigit)) {
      ADD_FAILURE() << id;
      break;
    }
  }
  std::vector<Lines> output;
  for (FILE* pipe : pipes) {
    Lines& lines = output.emplace_back();
    for (std::string line = ReadLine(pipe); !line.empty(); line = ReadLine(pipe)) {
      lines.push_back(line);
    }
    EXPECT_EQ(pclose(pipe), 0);
  }
  return output;
}

class NcclTest : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    if (backend_ == nullptr) return;
    // An id of the wrong size is refused as such only by a build that has NCCL.
    const absl::Status status = backend_->JoinCommunicator("?", 0, 1, nullptr).status();
    if (absl::IsUnimplemented(status)) GTEST_SKIP() << status;
    ASSERT_THAT(status, IsInvalid("128 bytes"));
  }
};

TEST_F(NcclTest, SumsOverFourProcesses) {
  const std::string one = absl::StrCat((int64_t{1} << 60) + 1);
  const Lines expected = {"join OK", "cells 0=0.5 1=0.5 2=0.5 3=0.5 1048575=2",
                          absl::StrCat("cells 0=", one, " 1=", one, " 2=", one, " 3=", one,
                                       " 1048575=", (int64_t{1} << 62) + 4)};
  EXPECT_THAT(RunRanks(4, 60, Lines(4, "sum")), Each(expected));
}

TEST_F(NcclTest, KeepsWhatIsLeftWhenFourProcessesCancel) {
  const Lines expected = {"join OK", "2.251", "1.501", "inf", "nan", "0", "1.97626258336499e-323",
                          "1e+290"};
  EXPECT_THAT(RunRanks(4, 60, Lines(4, "cancel")), Each(expected));
}

// The words were worked out in exact fractions. A carry leaves each but the top ones.
TEST_F(NcclTest, CarriesBetweenTheWordsOfFixedCells) {
  const Lines expected = {"join OK",
                          "3fff 0",
                          "ffffffffffffffff ffffffffffffffff",
                          "600000000000 1",
                          "3fff 1 0 0 20000000",
                          "ffffffffffffffff 0 ffffffffffffffff 2000000000000000 1",
                          "600000000000 2000000000000000 1 800000001 0"};
  EXPECT_THAT(RunRanks(4, 60, Lines(4, "fixed")), Each(expected));
}

TEST_F(NcclTest, GivesUpOnARankThatNeverJoinsAndGoesOnFilling) {
  EXPECT_THAT(RunRanks(3, 3, {"sum", "sum"}),
              ElementsAre(Lines{"join DEADLINE_EXCEEDED", "cells 0=0.5 1048575=0.5"},
                          ElementsAre(AnyOf("join DEADLINE_EXCEEDED", "join UNAVAILABLE"),
                                      "cells 1=0.5 1048575=0.5")));
}

TEST_F(NcclTest, LeavesNoRootBehindWhenARankNeverJoins) {
  EXPECT_THAT(RunRanks(2, 2, {"alone"}).front(),
              ElementsAre("join DEADLINE_EXCEEDED", "threads 0, sockets 0"));
}

TEST_F(NcclTest, GivesUpOnARankThatJoinsButNeverSums) {
  EXPECT_THAT(RunRanks(2, 6, {"sum", "idle"}).front(),
              ElementsAre("join OK", "failed DEADLINE_EXCEEDED", "failed FAILED_PRECONDITION"));
}

TEST_F(NcclTest, GivesUpOnARankThatDies) {
  EXPECT_THAT(RunRanks(2, 6, {"sum", "die"}).front(),
              ElementsAre("join OK", AnyOf("failed DEADLINE_EXCEEDED", "failed UNAVAILABLE"),
                          "failed FAILED_PRECONDITION"));
}

}  // namespace
}  // namespace binfleet
