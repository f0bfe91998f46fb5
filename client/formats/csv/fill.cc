#include "client/formats/csv/fill.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "client/formats/io/content_hash.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Rows go to the task after this much text. It bounds the memory of the columns.
constexpr uint64_t kBytesPerFill = uint64_t{2} << 20;

// Leaves `file` at its start. A pipe is replaced by a copy that can be read again.
absl::StatusOr<std::string> HashContent(File& file) {
  std::optional<File> copy;
  if (!file.Size()) {
    BF_ASSIGN_OR_RETURN(const std::string folder, TemporaryFolder());
    BF_ASSIGN_OR_RETURN(copy, File::Scratch(folder));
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

// Ledgers keep these for ever, so their form cannot change.
std::string ContentKey(const std::string& content, const std::string& fingerprint) {
  if (fingerprint.empty()) return "csv:" + content;
  return absl::StrFormat("csv:%s:%016x", content,
                         XXH3_64bits(fingerprint.data(), fingerprint.size()));
}

}  // namespace

absl::StatusOr<CsvFillResult> FillFromCsv(const Book& book, File file, const std::string& name,
                                          const CsvFillOptions& options) {
  BF_ASSIGN_OR_RETURN(const CsvPlan plan, CsvPlan::Create(book, options.columns));
  std::string content;
  if (!options.key) {
    BF_ASSIGN_OR_RETURN(content, HashContent(file));
  }
  BF_ASSIGN_OR_RETURN(const std::string head, file.Read(kCsvHeadBytes));
  BF_ASSIGN_OR_RETURN(const CsvHeader header,
                      FindCsvHeader(name, head, plan.requests(), options.dialect));
  CsvFillResult result = {
      .key = {options.key.value_or(ContentKey(content, plan.Fingerprint(header)))}};
  BF_ASSIGN_OR_RETURN(const bool counted, book.IsCounted(result.key));
  if (counted) return result;

  Task task = book.NewTask(result.key);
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
  if (!options.key && hash.Hex() != content) {
    return absl::AbortedError(name + ": the file changed while it was read");
  }
  const absl::StatusOr<Outcome> outcome = task.Commit();
  BF_RETURN_IF_ERROR(Annotate(outcome.status(), name));
  result.outcome = *outcome;
  return result;
}

}  // namespace binfleet
