#include "client/formats/csv/fill.h"

#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/formats/io/content_hash.h"
#include "core/stable_hash.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Rows go to the task after this much text. It bounds the memory of the columns.
constexpr uint64_t kBytesPerFill = uint64_t{2} << 20;

// Leaves `file` at its start. A pipe is replaced by a copy that can be read again.
absl::StatusOr<std::string> HashContent(BufferedFile& file) {
  std::optional<BufferedFile> copy;
  if (!file.Size()) {
    BF_ASSIGN_OR_RETURN(const std::string folder, TemporaryFolder());
    BF_ASSIGN_OR_RETURN(copy, BufferedFile::Scratch(folder));
  }
  ContentHash hash;
  BF_RETURN_IF_ERROR(file.ReadAll([&](absl::string_view bytes) {
    hash.Add(bytes);
    return copy ? copy->Write(bytes) : absl::OkStatus();
  }));
  if (copy) file = *std::move(copy);
  BF_RETURN_IF_ERROR(file.Seek(0));
  return hash.Hex();
}

// Ledgers keep names, locations and former names for ever, so their form cannot change.
TaskOptions OptionsFor(const TaskKey& key, const std::string& content,
                       const CsvFillOptions& options, const CsvPlan& plan,
                       const CsvHeader& header) {
  TaskOptions task = {.allow_changes = options.allow_changes, .partial = !plan.whole_book()};
  const std::string dialect = {header.separator, options.dialect.decimal};
  // Nothing is known of a pipe that is not copied, so its fingerprint must match no other.
  const std::string input = content.empty() ? absl::StrCat(std::random_device()()) : content;
  task.fingerprint =
      StableHash(input + dialect + plan.DescribeColumns(header, /*with_histograms=*/false));
  if (options.key) return task;
  if (!options.path.empty()) task.location = StableHash("csv:" + options.path);
  const std::string choices = plan.DescribeColumns(header, /*with_histograms=*/true);
  if (!choices.empty())
    task.former_name = absl::StrFormat("%s:%016x", key.name, StableHash(choices));
  return task;
}

}  // namespace

absl::StatusOr<CsvFillResult> FillFromCsv(const Book& book, BufferedFile file,
                                          const std::string& name, const CsvFillOptions& options) {
  BF_ASSIGN_OR_RETURN(const CsvPlan plan, CsvPlan::Create(book, options.columns));
  std::string content;
  if (!options.key || file.Size()) {
    BF_ASSIGN_OR_RETURN(content, HashContent(file));
  }
  BF_ASSIGN_OR_RETURN(const std::string head, file.Read(kCsvHeadBytes));
  BF_ASSIGN_OR_RETURN(const CsvHeader header,
                      FindCsvHeader(name, head, plan.requests(), options.dialect));
  CsvFillResult result = {.key = {options.key.value_or("csv:" + content)}};
  const TaskOptions task_options = OptionsFor(result.key, content, options, plan, header);
  const absl::StatusOr<bool> counted = book.IsCounted(result.key, task_options, plan.histograms());
  BF_RETURN_IF_ERROR(Annotate(counted.status(), name));
  if (*counted) {
    // An empty partial task changes no cell, and has the ledger record the file's path.
    if (task_options.location != 0) {
      TaskOptions empty = task_options;
      empty.partial = true;
      BF_RETURN_IF_ERROR(book.NewTask(result.key, empty).Commit().status());
    }
    return result;
  }

  Task task = book.NewTask(result.key, task_options);
  CsvReader reader(name, header, plan.requests(), options.dialect.decimal);
  const auto add_rows = [&] {
    const absl::Status status = plan.AddRows(reader, task);
    result.rows += reader.rows();
    reader.Clear();
    return Annotate(status, name);
  };
  ContentHash hash;
  hash.Add(head);
  BF_RETURN_IF_ERROR(reader.Feed(absl::string_view(head).substr(header.offset)));
  uint64_t done = head.size();
  uint64_t added = 0;
  BF_RETURN_IF_ERROR(file.ReadAll([&](absl::string_view bytes) {
    hash.Add(bytes);
    BF_RETURN_IF_ERROR(reader.Feed(bytes));
    done += bytes.size();
    if (options.progress) options.progress(done, file.Size());
    if (done - added < kBytesPerFill) return absl::OkStatus();
    added = done;
    return add_rows();
  }));
  BF_RETURN_IF_ERROR(reader.Finish());
  BF_RETURN_IF_ERROR(add_rows());
  if (!content.empty() && hash.Hex() != content) {
    return absl::AbortedError(name + ": the file changed while it was read");
  }
  const absl::StatusOr<Outcome> outcome = task.Commit();
  BF_RETURN_IF_ERROR(Annotate(outcome.status(), name));
  result.outcome = *outcome;
  return result;
}

}  // namespace binfleet
