#ifndef BINFLEET_CLIENT_FORMATS_SPOOLED_CUT_H_
#define BINFLEET_CLIENT_FORMATS_SPOOLED_CUT_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/book.h"
#include "client/formats/file.h"
#include "client/formats/uhi_writer.h"
#include "core/numbering.h"

namespace binfleet {

// Keeps a read in a scratch file, so that a writer can go over its cells many times without holding
// them in memory, and without making the book's other readers wait.
class SpooledCut : public ReadSink {
 public:
  struct Result {
    std::string name;
    std::shared_ptr<const Layout> layout;
    uint64_t offset = 0;
    uint64_t filled = 0;  // Cells that are not empty.
  };

  explicit SpooledCut(File scratch) : scratch_(std::move(scratch)) {}

  absl::Status OnHistogram(const std::string& name, std::shared_ptr<const Layout> layout) override;
  absl::Status OnBlocks(std::span<const BlockLabels> blocks) override;
  absl::Status OnCells(const Sums& cells) override;
  absl::Status OnTasks(std::span<const TaskKey> keys) override;

  // For use once the read has ended.
  const std::vector<Result>& results() const { return results_; }
  const std::vector<TaskKey>& tasks() const { return tasks_; }
  absl::Status VisitCells(const Result& result, const CellVisitor& visit);

 private:
  void AppendRecord(uint64_t index, const Word* cell, std::vector<Word>& records) const;

  File scratch_;  // For each filled cell: its bin on each axis, then its words.
  uint64_t size_ = 0;
  std::vector<Result> results_;
  std::vector<TaskKey> tasks_;

  // For the latest result: each growing axis's labels, and each block's bins on those axes.
  std::vector<Numbering<Label>> labels_;
  std::vector<uint64_t> block_bins_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_SPOOLED_CUT_H_
