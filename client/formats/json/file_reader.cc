#include "client/formats/json/file_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <istream>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "client/formats/io/content_hash.h"
#include "client/formats/io/progress_counter.h"
#include "client/formats/uhi/names.h"
#include "core/limits.h"
#include "core/status.h"
#include "nlohmann/json.hpp"

namespace binfleet {
namespace {

using Json = nlohmann::json;
using ParseEvent = Json::parse_event_t;
// A storage's type may come after its arrays.
using Number = AnyNumber;

constexpr size_t kTextBytes = size_t{256} << 10;
// The parser holds a string twice. Those of the binfleet section grow with the book, and may be
// longer.
constexpr size_t kMaxStringBytes = kMaxMessageBytes;

// Python writes NaN, Infinity and -Infinity, which JSON lacks. They are given to the parser as
// strings with this prefix.
constexpr absl::string_view kWordMark("\0", 1);
constexpr std::array<std::pair<absl::string_view, double>, 3> kWords = {
    {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}}};

void RestoreWord(Json& value) {
  if (!value.is_string()) return;
  const absl::string_view text = value.get_ref<const std::string&>();
  for (const auto& [word, number] : kWords) {
    if (!absl::StartsWith(text, kWordMark) || text.substr(1) != word) continue;
    value = number;
    return;
  }
}

// Reads a file, and quotes NaN and the infinities. It ends early once `status` holds an error.
class QuotingBuffer : public std::streambuf {
 public:
  // `path` holds the keys that lead to where the parser is.
  QuotingBuffer(const ByteSource& source, ProgressCounter& progress,
                const std::vector<std::string>& path, absl::Status& status)
      : source_(source), progress_(progress), path_(path), status_(status) {}

 private:
  int_type underflow() override {
    const absl::StatusOr<std::string> piece = source_(kTextBytes);
    status_.Update(piece.ok() ? progress_.Advance(piece->size()) : piece.status());
    if (string_bytes_ > kMaxStringBytes &&
        (path_.size() < 3 || path_[path_.size() - 2] != kBinfleetSection)) {
      status_.Update(Invalid("a string is longer than ", kMaxStringBytes >> 20, " MiB"));
    }
    if (!status_.ok()) return traits_type::eof();
    text_ += *piece;
    quoted_.clear();
    // A word may go on in the next piece.
    const size_t end = text_.size() - (piece->size() < kTextBytes ? 0 : kWords[2].first.size());
    size_t at = 0;
    while (at < end) at += Quote(absl::string_view(text_).substr(at));
    text_.erase(0, at);
    setg(quoted_.data(), quoted_.data(), quoted_.data() + quoted_.size());
    return quoted_.empty() ? traits_type::eof() : traits_type::to_int_type(quoted_[0]);
  }

  // Returns how many bytes it took.
  size_t Quote(absl::string_view rest) {
    for (const auto& [word, number] : kWords) {
      if (in_string_ || rest[0] != word[0] || !absl::StartsWith(rest, word)) continue;
      absl::StrAppend(&quoted_, "\"\\u0000", word, "\"");
      return word.size();
    }
    if (rest[0] == '"') in_string_ = !in_string_;
    string_bytes_ = in_string_ ? string_bytes_ + 1 : 0;
    quoted_ += rest[0];
    if (rest[0] != '\\' || rest.size() == 1) return 1;
    quoted_ += rest[1];
    return 2;
  }

  const ByteSource& source_;
  ProgressCounter& progress_;
  const std::vector<std::string>& path_;
  absl::Status& status_;
  std::string text_;
  std::string quoted_;
  bool in_string_ = false;
  size_t string_bytes_ = 0;
};

// Where an array waits in the spill buffer.
struct SpilledArray {
  uint64_t offset = 0;
  uint64_t count = 0;
  std::vector<uint64_t> shape;
  std::optional<std::string> elsewhere;  // Its name, if the JSON does not hold it.
};

class SpilledNumbers : public StoredArray {
 public:
  SpilledNumbers(const SpillBuffer& spilled, SpilledArray array)
      : spilled_(spilled), array_(std::move(array)) {}

  const std::vector<uint64_t>& shape() const override { return array_.shape; }

  absl::StatusOr<Decoder> Fetch(const Box& box, NumberType type) override {
    const auto first = static_cast<uint64_t>(CellOrder(shape()).Key(box.start));
    return [this, first, type](std::span<Word> words) -> absl::Status {
      std::vector<Number> numbers(words.size());
      BF_RETURN_IF_ERROR(spilled_.Read(array_.offset + first * sizeof(Number),
                                       std::as_writable_bytes(std::span(numbers))));
      for (size_t i = 0; i < words.size(); ++i) {
        BF_ASSIGN_OR_RETURN(words[i], ToWord(numbers[i], type));
      }
      return absl::OkStatus();
    };
  }

 private:
  const SpillBuffer& spilled_;
  const SpilledArray array_;
};

// The exact cells, which lie record by record.
class SpilledRecords : public StoredArray {
 public:
  SpilledRecords(const SpillBuffer& spilled, const SpilledArray& words, uint64_t record_words)
      : spilled_(spilled),
        offset_(words.offset),
        shape_{record_words, words.count / record_words} {}

  const std::vector<uint64_t>& shape() const override { return shape_; }

  absl::StatusOr<Decoder> Fetch(const Box& box, NumberType /*type*/) override {
    return [this, box](std::span<Word> row) {
      std::vector<Word> records(row.size() * shape_[0]);
      BF_RETURN_IF_ERROR(spilled_.Read(offset_ + box.start[1] * shape_[0] * sizeof(Word),
                                       std::as_writable_bytes(std::span(records))));
      for (size_t i = 0; i < row.size(); ++i) row[i] = records[i * shape_[0] + box.start[0]];
      return absl::OkStatus();
    };
  }

 private:
  const SpillBuffer& spilled_;
  const uint64_t offset_;
  const std::vector<uint64_t> shape_;
};

// Watches the parser, and moves the cells to the spill buffer as they pass.
struct CellFilter {
  struct Arrays {
    std::map<std::string, SpilledArray> storage;
    std::optional<SpilledArray> exact;
  };

  bool Keep(int depth, ParseEvent event, Json& value) {
    if (event == ParseEvent::value) RestoreWord(value);
    if (event == ParseEvent::key) return NoteKey(depth, value.get<std::string>());
    if (event == ParseEvent::object_end) path.resize(std::min<size_t>(path.size(), depth));
    if (event == ParseEvent::object_end || array == nullptr) {
      array = nullptr;
      return event != ParseEvent::value || KeepValue(value);
    }
    const size_t level = depth - path.size();
    if (event == ParseEvent::array_end) EndList(level);
    if (event != ParseEvent::array_end && level > 0) ++lengths[level - 1];
    if (event == ParseEvent::array_start) lengths.resize(level + 1);
    if (event == ParseEvent::value) AddNumber(level, value);
    if (event == ParseEvent::object_start) Fail("must hold numbers");
    return event == ParseEvent::array_start || event == ParseEvent::object_start;
  }

  bool NoteKey(size_t depth, const std::string& key) {
    path.resize(depth);
    path.back() = key;
    if (depth == 1 && !seen.insert(key).second) {
      status.Update(Invalid("two histograms are named '", key, "'"));
    }
    if (depth == 1) names.push_back(key);
    array = nullptr;
    const bool numbers = key == "index" || key == "values" || key == "variances" ||
                         key == "counts" || absl::StartsWith(key, "sum_of_weights");
    if (numbers && (depth == 2 || depth == 3) && path[depth - 2] == "storage") {
      array = &(Owner(2).storage[key] = {spilled->size()});
      number_level.reset();
    }
    return true;
  }

  bool KeepValue(const Json& value) {
    const size_t depth = path.size();
    if (!value.is_string() || (depth != 3 && depth != 4) || path[depth - 3] != "writer_info" ||
        path[depth - 2] != kBinfleetSection || path.back() != "cells") {
      return true;
    }
    std::string bytes;
    if (!absl::Base64Unescape(value.get_ref<const std::string&>(), &bytes) ||
        bytes.size() % sizeof(Word) != 0) {
      Fail("is damaged");
    }
    Owner(3).exact = {spilled->size(), bytes.size() / sizeof(Word)};
    status.Update(spilled->Append(std::as_bytes(std::span(bytes))));
    return false;
  }

  void EndList(size_t level) {
    if (level >= kMaxAxes || (number_level && level >= *number_level)) return FailShape();
    if (array->shape.size() <= level) array->shape.resize(level + 1, UINT64_MAX);
    const uint64_t length = std::exchange(lengths[level], 0);
    if (array->shape[level] != UINT64_MAX && array->shape[level] != length) FailShape();
    array->shape[level] = length;
  }

  void AddNumber(size_t level, const Json& value) {
    if (open_array && level == 0 && value.is_string()) {
      array->elsewhere = value.get<std::string>();
      return;
    }
    if (!value.is_number()) return Fail("must hold numbers");
    if (number_level.value_or(level) != level || array->shape.size() > level) FailShape();
    number_level = level;
    std::array<Number, 1> number = {};  // Its padding goes to the spill buffer too.
    number[0] = value.get<Number>();
    ++array->count;
    status.Update(spilled->Append(std::as_bytes(std::span(number))));
  }

  // The histogram whose member the path is, at this depth within it.
  Arrays& Owner(size_t depth) { return path.size() == depth ? bare : named[path[0]]; }

  void FailShape() { Fail("has lists of differing shapes"); }
  void Fail(absl::string_view cause) {
    if (status.ok()) status = Invalid("'", path.back(), "' of '", path[0], "' ", cause);
  }

  std::shared_ptr<SpillBuffer> spilled;
  ArrayOpener open_array;
  absl::Status status;
  std::vector<std::string> path;
  std::vector<std::string> names;  // In the file's order.
  std::set<std::string> seen;
  std::map<std::string, Arrays> named;
  Arrays bare;

  // The array that is being read, if any.
  SpilledArray* array = nullptr;
  std::vector<uint64_t> lengths;  // Of its open lists.
  std::optional<size_t> number_level;
};

absl::StatusOr<StoredEntry> MakeEntry(const std::string& name, const Json& object,
                                      CellFilter& filter, bool bare) {
  BF_ASSIGN_OR_RETURN(Description description, ReadDescription(name, object));
  CellFilter::Arrays found = std::move(bare ? filter.bare : filter.named[name]);
  for (const auto& item : object["storage"].items()) {
    if (item.key() == "type" || item.key() == "writer_info") continue;
    if (!found.storage.contains(item.key())) return Invalid("unknown key '", item.key(), "'");
  }
  const Layout& layout = *description.histogram.layout;
  const uint64_t record_words = layout.axes().size() + layout.cell_words();
  if (found.exact && found.exact->count % record_words != 0) return Invalid("'cells' is damaged");
  // uhi.io leaves them behind when it copies from HDF5, which the checksum shows that it did.
  if (IsFixed(layout.storage()) && !found.exact &&
      !object.contains(Json::json_pointer("/writer_info/binfleet/checksum"))) {
    return Invalid("it is reproducible, but its exact 'cells' are missing");
  }
  const auto elsewhere = std::ranges::count_if(
      found.storage, [](const auto& item) { return item.second.elsewhere.has_value(); });
  if (elsewhere != 0 && elsewhere != std::ssize(found.storage)) {
    return Invalid("its storage mixes lists with names of arrays");
  }
  const auto open = [spilled = filter.spilled, open_array = filter.open_array, found,
                     record_words]() -> absl::StatusOr<StoredArrays> {
    StoredArrays arrays;
    for (const auto& [key, array] : found.storage) {
      if (array.elsewhere) {
        BF_ASSIGN_OR_RETURN(arrays.storage[key], open_array(*array.elsewhere));
      } else {
        arrays.storage[key] = std::make_unique<SpilledNumbers>(*spilled, array);
      }
    }
    if (found.exact) {
      arrays.exact = std::make_unique<SpilledRecords>(*spilled, *found.exact, record_words);
    }
    return arrays;
  };
  return StoredEntry{std::move(description), bare, open};
}

// `cause` starts the message of an error in the syntax.
absl::StatusOr<Json> ParseDocument(const ByteSource& source, ProgressCounter progress,
                                   const char* cause, CellFilter& filter) {
  QuotingBuffer buffer(source, progress, filter.path, filter.status);
  std::istream stream(&buffer);
  Json document;
  try {
    document = Json::parse(stream, std::bind_front(&CellFilter::Keep, &filter));
  } catch (const Json::exception& error) {
    const absl::string_view message = error.what();  // Starts with "[json.exception...] ".
    filter.status.Update(Invalid(cause, message.substr(message.find(' ') + 1, 300)));
  }
  BF_RETURN_IF_ERROR(filter.status);
  return absl::StatusOr<Json>(absl::in_place, std::move(document));
}

absl::Status InlineEdges(const ArrayOpener& open_array, Json& axis) {
  if (!axis.contains("edges") || !axis["edges"].is_string()) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<StoredArray> array,
                      open_array(axis["edges"].get<std::string>()));
  if (array->shape().size() != 1 || array->shape()[0] > kMaxListedBins + 1) {
    return Invalid("'edges' must be a list of up to ", kMaxListedBins + 1, " numbers");
  }
  BF_ASSIGN_OR_RETURN(const StoredArray::Decoder decode,
                      array->Fetch({{0}, array->shape()}, NumberType::kFloat64));
  std::vector<Word> words(array->shape()[0]);
  BF_RETURN_IF_ERROR(decode(words));
  Json& edges = axis["edges"] = Json::array();
  for (const Word word : words) edges.push_back(AsDouble(word));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<StoredEntry>> Parse(BufferedFile& file, const std::string& folder,
                                               const Watcher& watcher, ContentHash& hash) {
  CellFilter filter = {std::make_shared<SpillBuffer>(folder)};
  const ByteSource source = [&](size_t size) {
    absl::StatusOr<std::string> piece = file.Read(size);
    if (piece.ok()) hash.Add(*piece);
    return piece;
  };
  const char* cause = file.Size() ? "not HDF5 or zip, and not JSON: " : "a pipe must hold JSON: ";
  BF_ASSIGN_OR_RETURN(Json document, ParseDocument(source, {watcher, file.Size()}, cause, filter));
  if (!document.is_object()) {
    return Invalid("expected histograms by name, as in {\"name\": histogram}");
  }
  const bool bare = document.contains("uhi_schema") && document["uhi_schema"].is_number();
  std::vector<StoredEntry> entries;
  for (const std::string& name : bare ? std::vector<std::string>{kBareName} : filter.names) {
    absl::StatusOr<StoredEntry> entry =
        MakeEntry(name, bare ? document : document[name], filter, bare);
    BF_RETURN_IF_ERROR(Annotate(entry.status(), "histogram '", name, "'"));
    entries.push_back(*std::move(entry));
  }
  return entries;
}

}  // namespace

absl::StatusOr<std::vector<StoredEntry>> OpenJsonFile(const std::string& path,
                                                      const std::string& folder,
                                                      const Watcher& watcher, std::string& hash) {
  BF_ASSIGN_OR_RETURN(BufferedFile file, BufferedFile::Open(path));
  ContentHash bytes;
  absl::StatusOr<std::vector<StoredEntry>> entries = Parse(file, folder, watcher, bytes);
  BF_RETURN_IF_ERROR(Annotate(entries.status(), path));
  hash = bytes.Hex();
  return entries;
}

absl::StatusOr<StoredEntry> ReadJsonHistogram(const std::string& name, const ByteSource& source,
                                              const ArrayOpener& open_array,
                                              std::shared_ptr<SpillBuffer> spilled,
                                              const Watcher& watcher) {
  CellFilter filter = {std::move(spilled), open_array};
  BF_ASSIGN_OR_RETURN(Json document,
                      ParseDocument(source, {watcher, std::nullopt}, "not JSON: ", filter));
  if (document.contains("axes")) {
    for (Json& axis : document["axes"]) BF_RETURN_IF_ERROR(InlineEdges(open_array, axis));
  }
  BF_ASSIGN_OR_RETURN(StoredEntry entry, MakeEntry(name, document, filter, /*bare=*/true));
  entry.bare = false;
  return entry;
}

}  // namespace binfleet
