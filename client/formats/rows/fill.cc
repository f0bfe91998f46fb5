#include "client/formats/rows/fill.h"

#include <random>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "client/formats/io/content_hash.h"
#include "client/formats/io/magic.h"
#include "client/formats/io/text_stream.h"
#include "client/formats/rows/columnar_reader.h"
#include "core/stable_hash.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Rows go to the task after this much text. It bounds the memory of the columns.
constexpr uint64_t kBytesPerFill = uint64_t{2} << 20;

absl::StatusOr<BufferedFile> NewTemporaryFile() {
  BF_ASSIGN_OR_RETURN(const std::string folder, TemporaryFolder());
  return BufferedFile::Scratch(folder);
}

// One file on its way into a book.
class FileFill {
 public:
  FileFill(const Book& book, BufferedFile file, const std::string& name, const FillPlan& plan,
           const FileFillOptions& options)
      : book_(book),
        file_(std::move(file)),
        name_(name),
        plan_(plan),
        options_(options),
        python_(options.python != nullptr ? *options.python : own_python_) {}

  absl::StatusOr<FileFillResult> Run() {
    BF_ASSIGN_OR_RETURN(start_, file_.Read(kMagicBytes));
    const Magic magic = FindMagic(start_);
    const bool streams = magic == Magic::kOther || magic == Magic::kGzip;
    if (!file_.Size() && (!options_.key || !streams)) BF_RETURN_IF_ERROR(CopyPipe());
    if (magic == Magic::kRoot || magic == Magic::kParquet) return FillColumnar(magic);
    if (!streams) BF_RETURN_IF_ERROR(Annotate(Unpack(magic), name_));
    return FillText();
  }

 private:
  // Replaces a pipe by a copy that can be read again.
  absl::Status CopyPipe() {
    BF_ASSIGN_OR_RETURN(BufferedFile copy, NewTemporaryFile());
    BF_RETURN_IF_ERROR(copy.Write(start_));
    BF_RETURN_IF_ERROR(file_.ReadAll([&](absl::string_view bytes) { return copy.Write(bytes); }));
    file_ = std::move(copy);
    return Rewind();
  }

  absl::Status Unpack(Magic magic) {
    BF_ASSIGN_OR_RETURN(BufferedFile text, NewTemporaryFile());
    const PythonHelper::Message request = {"unpack", MagicName(magic), file_.DescriptorPath(),
                                           text.DescriptorPath()};
    BF_RETURN_IF_ERROR(python_.Ask(MagicName(magic), request).status());
    file_ = std::move(text);
    return Rewind();
  }

  absl::Status Rewind() {
    BF_RETURN_IF_ERROR(file_.Seek(0));
    BF_ASSIGN_OR_RETURN(start_, file_.Read(kMagicBytes));
    return absl::OkStatus();
  }

  // Of the unpacked bytes, so that a file counts once however it is compressed.
  absl::StatusOr<std::string> HashContent() {
    ContentHash hash;
    BF_RETURN_IF_ERROR(TextStream(file_, name_, start_).ReadAll([&](absl::string_view bytes) {
      hash.Add(bytes);
      return absl::OkStatus();
    }));
    BF_RETURN_IF_ERROR(Rewind());
    return hash.Hex();
  }

  absl::StatusOr<FileFillResult> FillText() {
    std::string content;
    if (file_.Size()) {
      BF_ASSIGN_OR_RETURN(content, HashContent());
    }
    TextStream text(file_, name_, start_);
    BF_ASSIGN_OR_RETURN(const std::string head, text.Read(kCsvHeadBytes));
    BF_ASSIGN_OR_RETURN(const CsvHeader header,
                        FindCsvHeader(name_, head, plan_.requests(), options_.dialect));
    return FillOnce("csv:", content, "", header,
                    [&](Task& task) { return AddText(text, head, header, content, task); });
  }

  absl::StatusOr<uint64_t> AddText(TextStream& text, absl::string_view head,
                                   const CsvHeader& header, const std::string& content,
                                   Task& task) const {
    CsvReader reader(name_, header, plan_.requests(), options_.dialect.decimal);
    uint64_t rows = 0;
    const auto add_rows = [&] {
      const absl::Status status = plan_.AddRows(reader, task);
      rows += reader.rows();
      reader.Clear();
      return Annotate(status, name_);
    };
    ContentHash hash;
    hash.Add(head);
    BF_RETURN_IF_ERROR(reader.Feed(head.substr(header.offset)));
    uint64_t waiting = head.size();
    BF_RETURN_IF_ERROR(text.ReadAll([&](absl::string_view bytes) {
      hash.Add(bytes);
      BF_RETURN_IF_ERROR(reader.Feed(bytes));
      if (options_.progress) options_.progress(text.bytes_read(), file_.Size());
      waiting += bytes.size();
      if (waiting < kBytesPerFill) return absl::OkStatus();
      waiting = 0;
      return add_rows();
    }));
    BF_RETURN_IF_ERROR(reader.Finish());
    BF_RETURN_IF_ERROR(add_rows());
    if (!content.empty() && hash.Hex() != content) return Changed();
    return rows;
  }

  absl::StatusOr<FileFillResult> FillColumnar(Magic magic) {
    const std::string path = file_.DescriptorPath();
    const std::optional<FileStamp> stamp = FileStamp::Of(path);
    absl::StatusOr<ColumnarReader> reader =
        ColumnarReader::Open(python_, magic, path, options_.tree, plan_);
    BF_RETURN_IF_ERROR(Annotate(reader.status(), name_));
    BF_ASSIGN_OR_RETURN(const std::string content, HashContent());
    const auto progress = [&, size = file_.Size().value_or(0)](uint64_t entries) {
      const double share = static_cast<double>(entries) / static_cast<double>(reader->entries());
      if (options_.progress) options_.progress(static_cast<uint64_t>(share * size), size);
    };
    const auto add = [&](Task& task) -> absl::StatusOr<uint64_t> {
      BF_RETURN_IF_ERROR(Annotate(reader->AddAll(task, progress), name_));
      if (FileStamp::Of(path) != stamp) return Changed();
      return reader->entries();
    };
    const std::string tree = reader->tree().empty() ? "" : ":" + reader->tree();
    return FillOnce(absl::StrCat(MagicName(magic), ":"), content, tree, reader->header(), add);
  }

  absl::Status Changed() const {
    return absl::AbortedError(name_ + ": the file changed while it was read");
  }

  // Calls `add`, which returns the number of rows, unless the file has counted. Ledgers keep names,
  // locations and former names for ever, so their form cannot change.
  absl::StatusOr<FileFillResult> FillOnce(
      const std::string& prefix, const std::string& content, const std::string& tree,
      const CsvHeader& header, absl::FunctionRef<absl::StatusOr<uint64_t>(Task&)> add) const {
    FileFillResult result = {.key = {options_.key.value_or(prefix + content + tree)}};
    TaskOptions task_options = {.allow_changes = options_.allow_changes,
                                .fingerprint = Fingerprint(content, tree, header),
                                .partial = !plan_.whole_book()};
    if (!options_.key) {
      if (!options_.path.empty()) task_options.location = StableHash(prefix + options_.path + tree);
      const std::string choices = plan_.DescribeColumns(header, /*with_histograms=*/true);
      if (!choices.empty()) {
        task_options.former_name =
            absl::StrFormat("%s:%016x", result.key.name, StableHash(choices));
      }
    }
    const absl::StatusOr<bool> counted =
        book_.IsCounted(result.key, task_options, plan_.histograms());
    BF_RETURN_IF_ERROR(Annotate(counted.status(), name_));
    if (*counted) {
      // An empty partial task changes no cell, and has the ledger record the file's path.
      if (task_options.location != 0) {
        task_options.partial = true;
        BF_RETURN_IF_ERROR(book_.NewTask(result.key, task_options).Commit().status());
      }
      return result;
    }
    Task task = book_.NewTask(result.key, task_options);
    BF_ASSIGN_OR_RETURN(result.rows, add(task));
    const absl::StatusOr<Outcome> outcome = task.Commit();
    BF_RETURN_IF_ERROR(Annotate(outcome.status(), name_));
    result.outcome = *outcome;
    return result;
  }

  uint64_t Fingerprint(const std::string& content, const std::string& tree,
                       const CsvHeader& header) const {
    // Nothing is known of a pipe that is not copied, so its fingerprint must match no other.
    std::string text = content.empty() ? absl::StrCat(std::random_device()()) : content;
    text += {header.separator, options_.dialect.decimal};
    absl::StrAppend(&text, plan_.DescribeColumns(header, /*with_histograms=*/false), tree);
    for (const std::string& name : options_.dialect.names) absl::StrAppend(&text, ",", name);
    return StableHash(text);
  }

  const Book& book_;
  BufferedFile file_;
  std::string start_;  // What has been read of the file.
  const std::string& name_;
  const FillPlan& plan_;
  const FileFillOptions& options_;
  PythonHelper own_python_;
  PythonHelper& python_;
};

}  // namespace

absl::StatusOr<FileFillResult> FillFromFile(const Book& book, BufferedFile file,
                                            const std::string& name,
                                            const FileFillOptions& options) {
  BF_ASSIGN_OR_RETURN(const FillPlan plan, FillPlan::Create(book, options.columns));
  return FileFill(book, std::move(file), name, plan, options).Run();
}

}  // namespace binfleet
