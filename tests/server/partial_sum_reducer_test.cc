#include "server/coordinator/query/partial_sum_reducer.h"

#include <array>
#include <atomic>
#include <memory>

#include "tests/server/fake_fleet.h"

namespace binfleet {
namespace {

// A GPU worker whose cells are all empty.
class FakeRank final : public FakeWorkerClient {
 public:
  FakeRank(FakeWorker& worker, ObjectStore& store, const std::atomic<bool>& joins)
      : FakeWorkerClient(worker, store), joins_(joins) {}

  std::unique_ptr<PieceStream> Collect(const worker_pb::CollectRequest& /*request*/,
                                       const CancelCheck& /*check*/) override {
    return std::make_unique<NoPieces>();
  }
  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(
      const worker_pb::Membership& /*membership*/, const CancelCheck& /*check*/) override {
    return worker_pb::CommunicatorId();
  }
  absl::Status JoinCommunicator(const worker_pb::JoinRequest& /*request*/,
                                const CancelCheck& /*check*/) override {
    return joins_ ? absl::OkStatus() : absl::UnavailableError("a rank has died");
  }

 private:
  struct NoPieces final : PieceStream {
    bool Read(worker_pb::Piece& /*piece*/) override { return false; }
    absl::Status Finish() override { return absl::OkStatus(); }
  };

  const std::atomic<bool>& joins_;
};

class PartialSumReducerTest : public testing::Test {
 protected:
  void ReplaceRanks() {
    ranks_.clear();
    while (ranks_.size() < 2) {
      ranks_.push_back(std::make_shared<WorkerHandle>(
          WorkerHandle{.client = std::make_unique<FakeRank>(worker_, *host_.store, joins_)}));
    }
  }

  bool AllReducesAfter(int seconds) {
    host_.clock.Advance(absl::Seconds(seconds));
    const auto request = [](WorkerId /*worker*/) { return worker_pb::CollectRequest(); };
    std::array<Word, 1> sum = {};
    const PartialSumReducer::Job job = {request, CellFormat::Plain(Storage::kDouble), ranks_,
                                        ranks_};
    return reducer_.AllReduce(job, sum, absl::OkStatus).value();
  }

  FakeHost host_;
  FakeWorker worker_;
  std::atomic<bool> joins_ = false;
  std::vector<WorkerPtr> ranks_;
  PartialSumReducer reducer_{host_.clock};
};

TEST_F(PartialSumReducerTest, RanksThatKeepFailingWaitEverLonger) {
  ReplaceRanks();
  for (const int seconds : {0, 2, 8}) EXPECT_FALSE(AllReducesAfter(seconds));
  joins_ = true;
  EXPECT_FALSE(AllReducesAfter(31));
  EXPECT_TRUE(AllReducesAfter(1));
  EXPECT_EQ(reducer_.Describe().nccl_error(), "");
}

TEST_F(PartialSumReducerTest, FailuresOfEarlierRanksDoNotLengthenTheWait) {
  for (int i = 0; i < 5; ++i) {
    ReplaceRanks();
    EXPECT_FALSE(AllReducesAfter(0));
  }
  joins_ = true;
  EXPECT_FALSE(AllReducesAfter(1));
  EXPECT_TRUE(AllReducesAfter(1));
}

}  // namespace
}  // namespace binfleet
