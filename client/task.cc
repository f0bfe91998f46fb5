#include "client/task.h"

#include <map>
#include <set>
#include <utility>

#include "client/book_description.h"
#include "client/encoder.h"
#include "client/upload.h"
#include "kernels/cpu/cpu_backend.h"

namespace binfleet {

class Task::Impl {
 public:
  Impl(std::unique_ptr<TaskSink> sink, std::shared_ptr<const BookDescription> book,
       const std::optional<TaskKey>& key, size_t coalesce_bytes)
      : sink_(std::move(sink)),
        book_(std::move(book)),
        coalesce_bytes_(coalesce_bytes),
        has_key_(key.has_value()),
        health_(key ? CheckText("a task's name", key->name) : absl::OkStatus()) {}

  absl::Status Add(const std::string& histogram, const Fill& fill, Backend* given) {
    BF_RETURN_IF_ERROR(health_);
    const auto known = encoders_.find(histogram);
    const bool is_new = known == encoders_.end();
    std::shared_ptr<const Layout> layout;
    if (is_new) {
      BF_ASSIGN_OR_RETURN(layout, book_->FindLayout(histogram));
    }
    Backend& backend = given != nullptr ? *given : *cpu_;
    BF_ASSIGN_OR_RETURN(ResolvedFill resolved,
                        backend.Resolve(is_new ? *layout : known->second.layout(), fill));
    Encoder& encoder = is_new ? EncoderOf(histogram, layout) : known->second;
    BF_RETURN_IF_ERROR(encoder.Admit(resolved));
    // Part of the fill may have been sent, so from here on an error fails the task.
    if (sink_->answered()) return absl::OkStatus();
    sink_->CountRows(resolved.events().rows);
    const uint64_t spare_bytes = coalesce_bytes_ - held_bytes_;
    return health_ = Encode(encoder, [&] { return encoder.Add(resolved, backend, spare_bytes); });
  }

  absl::StatusOr<std::vector<uint64_t>> AddBlocks(const std::string& histogram,
                                                  std::span<const BlockLabels> blocks) {
    BF_RETURN_IF_ERROR(health_);
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<const Layout> layout, book_->FindLayout(histogram));
    for (const BlockLabels& labels : blocks) BF_RETURN_IF_ERROR(layout->CheckBlock(labels));
    absl::StatusOr<std::vector<uint64_t>> numbers = EncoderOf(histogram, layout).AddBlocks(blocks);
    health_ = numbers.status();
    return numbers;
  }

  absl::Status AddCells(const std::string& histogram, const Sums& cells, bool weighted) {
    BF_RETURN_IF_ERROR(health_);
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<const Layout> layout, book_->FindLayout(histogram));
    uint64_t count = 0;
    for (const Run& run : cells.runs) count += run.count;
    if (count * layout->cell_words() != cells.words.size()) {
      return Invalid("the runs and the cells differ in length");
    }
    Encoder& encoder = EncoderOf(histogram, layout);
    return health_ = Encode(encoder, [&] { return encoder.AddCells(cells, weighted); });
  }

  absl::Status AddNumbers(std::span<const NamedNumber> numbers) {
    BF_RETURN_IF_ERROR(health_);
    if (!has_key_) return Invalid("only a task with a key can keep numbers");
    std::vector<NamedNumber> all = numbers_;
    all.insert(all.end(), numbers.begin(), numbers.end());
    BF_RETURN_IF_ERROR(PackNumbers(all).status());
    numbers_ = std::move(all);
    return absl::OkStatus();
  }

  absl::Status AddEntries(std::span<const LedgerEntry> entries) {
    BF_RETURN_IF_ERROR(health_);
    for (const LedgerEntry& entry : entries) {
      BF_RETURN_IF_ERROR(CheckText("a task's name", entry.key.name));
    }
    return health_ = sink_->AddEntries(entries);
  }

  absl::StatusOr<Outcome> Commit() {
    BF_RETURN_IF_ERROR(std::exchange(health_, absl::FailedPreconditionError("the task has ended")));
    for (const auto& [name, encoder] : encoders_) {
      BF_RETURN_IF_ERROR(Annotate(encoder.precision().Check(), "histogram '", name, "'"));
    }
    BF_RETURN_IF_ERROR(Flush());
    BF_RETURN_IF_ERROR(SendEmptyFills());
    BF_RETURN_IF_ERROR(sink_->AddNumbers(numbers_));
    return sink_->Commit();
  }

  uint64_t bytes_sent() const { return sink_->bytes(); }
  uint64_t memory_bytes() const { return held_bytes_ + sink_->memory_bytes(); }

 private:
  Encoder& EncoderOf(const std::string& histogram, const std::shared_ptr<const Layout>& layout) {
    const auto found = encoders_.find(histogram);
    if (found != encoders_.end()) return found->second;
    const auto send = [this, histogram](v1::Batch batch) {
      batch.set_histogram(histogram);
      sent_.insert(histogram);
      return sink_->Add(std::move(batch));
    };
    return encoders_.try_emplace(histogram, layout, send).first->second;
  }

  // Runs `add`, and keeps what all encoders hold within the limit.
  template <typename Add>
  absl::Status Encode(const Encoder& encoder, const Add& add) {
    const uint64_t others = held_bytes_ - encoder.held_bytes();
    BF_RETURN_IF_ERROR(add());
    held_bytes_ = others + encoder.held_bytes();
    return held_bytes_ <= coalesce_bytes_ ? absl::OkStatus() : Flush();
  }

  absl::Status Flush() {
    for (auto& [histogram, encoder] : encoders_) BF_RETURN_IF_ERROR(encoder.Flush());
    held_bytes_ = 0;
    return absl::OkStatus();
  }

  // Tells the ledger of the histograms that were filled with no rows, so that they have counted.
  absl::Status SendEmptyFills() {
    for (const auto& [histogram, encoder] : encoders_) {
      if (sent_.contains(histogram)) continue;
      v1::Batch batch;
      batch.set_histogram(histogram);
      batch.mutable_dense();
      BF_RETURN_IF_ERROR(sink_->Add(std::move(batch)));
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<TaskSink> sink_;
  const std::shared_ptr<const BookDescription> book_;
  const size_t coalesce_bytes_;
  // One thread, since a batch job is given one core, and other jobs use the rest. RowPacker adds
  // two for a large fill, if the process may use more cores.
  const std::unique_ptr<Backend> cpu_ = cpu::OpenBackend({.threads = 1});
  const bool has_key_;
  std::map<std::string, Encoder> encoders_;
  std::set<std::string> sent_;  // The histograms of the batches so far.
  std::vector<NamedNumber> numbers_;
  uint64_t held_bytes_ = 0;
  absl::Status health_;
};

Task::Task(const std::shared_ptr<Connection>& connection,
           const std::shared_ptr<const BookDescription>& book, const std::optional<TaskKey>& key,
           const TaskOptions& options, Restore restore)
    : Task(std::make_unique<Upload>(connection, book->ref, key, options, restore), book, key,
           connection->options().coalesce_bytes) {}
Task::Task(std::unique_ptr<TaskSink> sink, std::shared_ptr<const BookDescription> book,
           const std::optional<TaskKey>& key, size_t coalesce_bytes)
    : impl_(std::make_unique<Impl>(std::move(sink), std::move(book), key, coalesce_bytes)) {}
Task::Task(Task&&) noexcept = default;
Task& Task::operator=(Task&&) noexcept = default;
Task::~Task() = default;

absl::Status Task::Add(const std::string& histogram, const Fill& fill, Backend* backend) {
  return impl_->Add(histogram, fill, backend);
}

absl::StatusOr<std::vector<uint64_t>> Task::AddBlocks(const std::string& histogram,
                                                      std::span<const BlockLabels> blocks) {
  return impl_->AddBlocks(histogram, blocks);
}

absl::Status Task::AddCells(const std::string& histogram, const Sums& cells, bool weighted) {
  return impl_->AddCells(histogram, cells, weighted);
}

absl::Status Task::AddNumbers(std::span<const NamedNumber> numbers) {
  return impl_->AddNumbers(numbers);
}

absl::Status Task::AddKeys(std::span<const TaskKey> keys) {
  std::vector<LedgerEntry> entries;
  entries.reserve(keys.size());
  for (const TaskKey& key : keys) entries.push_back({key});
  return AddEntries(entries);
}

absl::Status Task::AddEntries(std::span<const LedgerEntry> entries) {
  return impl_->AddEntries(entries);
}

absl::StatusOr<Outcome> Task::Commit() { return impl_->Commit(); }

std::future<absl::StatusOr<Outcome>> Task::CommitAsync() && {
  // The future keeps the closure, but should not keep the task's memory.
  return std::async(std::launch::async, [impl = std::move(impl_)]() mutable {
    return std::exchange(impl, nullptr)->Commit();
  });
}

uint64_t Task::bytes_sent() const { return impl_->bytes_sent(); }

uint64_t Task::memory_bytes() const { return impl_->memory_bytes(); }

}  // namespace binfleet
