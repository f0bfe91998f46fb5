#include "client/offline/memory_task.h"

#include <span>
#include <utility>
#include <vector>

#include "client/options.h"
#include "client/task_sink.h"
#include "core/status.h"

namespace binfleet {
namespace {

class MemorySink : public TaskSink {
 public:
  MemorySink(std::shared_ptr<const BookDescription> book, Backend& backend, CommitFills commit)
      : commit_(std::move(commit)), book_(std::move(book)), backend_(backend) {}

  absl::Status Add(v1::Batch batch) override {
    const std::string name = batch.histogram();
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<const Layout> layout, book_->FindLayout(name));
    StagedFills& staged = fills_.try_emplace(name, name, layout, backend_).first->second;
    return Annotate(staged.Add(std::move(batch)), "histogram '", name, "'");
  }

  absl::Status AddEntries(std::span<const LedgerEntry> /*entries*/) override {
    return Invalid("an offline book takes no keys of other tasks; merge the files");
  }

  absl::Status AddNumbers(std::span<const NamedNumber> numbers) override {
    numbers_.insert(numbers_.end(), numbers.begin(), numbers.end());
    return absl::OkStatus();
  }

  absl::StatusOr<Outcome> Commit() override {
    BF_ASSIGN_OR_RETURN(TaskNumbers numbers, PackNumbers(std::move(numbers_)));
    return commit_(std::exchange(fills_, {}), std::move(numbers));
  }

 private:
  const CommitFills commit_;  // First, so that the backend outlasts the fills.
  const std::shared_ptr<const BookDescription> book_;
  Backend& backend_;
  FillsByHistogram fills_;
  std::vector<NamedNumber> numbers_;
};

}  // namespace

Task NewMemoryTask(const std::shared_ptr<const BookDescription>& book,
                   const std::optional<TaskKey>& key, Backend& backend, CommitFills commit) {
  // It encodes as a fleet's task does, since some of a digest depends on the encoding.
  return {std::make_unique<MemorySink>(book, backend, std::move(commit)), book, key,
          ClientOptions().coalesce_bytes};
}

}  // namespace binfleet
