#include "client/formats/json/file_writer.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "client/formats/uhi/fields.h"
#include "client/formats/uhi/names.h"
#include "client/formats/uhi/writer.h"
#include "core/status.h"
#include "nlohmann/json.hpp"

namespace binfleet {
namespace {

// Base64 pieces join only at multiples of three bytes.
constexpr size_t kBase64Bytes = size_t{3} << 12;

// Writes further members of the object that has this key, such as the arrays of "storage".
using MemberWriter = std::function<void(absl::string_view object)>;

void WriteValue(const nlohmann::json& value, const MemberWriter& add, JsonWriter& json,
                absl::string_view key = "") {
  if (value.is_boolean()) return json.Value(value.get<bool>());
  if (value.is_number_integer()) return json.Value(value.get<int64_t>());
  if (value.is_number()) return json.Value(value.get<double>());
  if (value.is_string()) return json.Value(value.get_ref<const std::string&>());
  if (value.is_array()) {
    json.BeginArray();
    for (const nlohmann::json& item : value) WriteValue(item, {}, json);
    return json.EndArray();
  }
  json.BeginObject();
  for (const auto& item : value.items()) {
    WriteValue(item.value(), add, json.Key(item.key()), item.key());
  }
  if (add) add(key);
  json.EndObject();
}

// Removes the NaN bins, in place.
void FoldNan(Histogram& histogram) {
  std::vector<Word>& words = histogram.words;
  size_t inner = CellWords(histogram.spec.storage);
  for (auto axis = histogram.spec.axes.rbegin(); axis != histogram.spec.axes.rend(); ++axis) {
    if (std::exchange(axis->nanflow, false)) {
      const size_t kept = axis->extent() * inner;
      size_t end = 0;
      for (size_t from = 0; from < words.size(); from += kept + inner, end += kept) {
        if (axis->overflow) {
          AddCells(histogram.spec.storage, {&words[from + kept - inner], inner},
                   {&words[from + kept], inner});
        }
        if (end != from) std::copy_n(&words[from], kept, &words[end]);
      }
      words.resize(end);
    }
    inner *= axis->extent();
  }
}

void WriteNested(std::span<const Axis> axes, const std::function<void()>& write_next_cell,
                 JsonWriter& json) {
  if (axes.empty()) return write_next_cell();
  json.BeginArray();
  for (uint64_t bin = axes[0].extent(); bin > 0 && json.status().ok(); --bin) {
    WriteNested(axes.subspan(1), write_next_cell, json);
  }
  json.EndArray();
}

void WriteField(Storage storage, size_t field, std::span<const Word> cell, JsonWriter& json) {
  Word number = 0;
  ExtractField(storage, field, cell, {&number, 1});
  if (storage == Storage::kInt64) return json.Value(BitCast<int64_t>(number));
  json.Value(AsDouble(number));
}

// The histogram has no NaN bins.
void WriteDenseArrays(const Histogram& histogram, JsonWriter& json) {
  const Spec& spec = histogram.spec;
  const size_t words = CellWords(spec.storage);
  for (size_t field = 0; field < FieldsOf(spec.storage).size(); ++field) {
    const Word* next = histogram.words.data();
    const auto write_next_cell = [&] {
      WriteField(spec.storage, field, {std::exchange(next, next + words), words}, json);
    };
    json.Key(FieldsOf(spec.storage)[field].key);
    if (histogram.cells() > 0 && !spec.axes.empty()) {
      WriteNested(spec.axes, write_next_cell, json);
    } else {
      json.BeginArray();
      if (spec.axes.empty()) write_next_cell();
      json.EndArray();
    }
  }
}

absl::Status WriteSparseArrays(const SortedCells& cells, JsonWriter& json) {
  const auto write_array = [&](const auto& write) {
    json.BeginArray();
    BF_RETURN_IF_ERROR(cells.ForEach([&](auto bins, auto cell) {
      write(bins, cell);
      return json.status();
    }));
    json.EndArray();
    return absl::OkStatus();
  };
  json.Key("index").BeginArray();
  for (size_t axis = 0; axis < cells.order.extents().size(); ++axis) {
    BF_RETURN_IF_ERROR(write_array([&](auto bins, auto /*cell*/) { json.Value(bins[axis]); }));
  }
  json.EndArray();
  for (size_t field = 0; field < FieldsOf(cells.storage).size(); ++field) {
    json.Key(FieldsOf(cells.storage)[field].key);
    BF_RETURN_IF_ERROR(write_array(
        [&](auto /*bins*/, auto cell) { WriteField(cells.storage, field, cell, json); }));
  }
  return absl::OkStatus();
}

// boost-histogram reads dense storage alone, so whatever is small stays dense.
absl::Status WriteArrays(const Spec& spec, const SortedCells& cells, JsonWriter& json) {
  const double count = CountCells(cells.order.extents());
  if (count > kSmallCells) return WriteSparseArrays(cells, json);
  const size_t words = CellWords(cells.storage);
  Histogram dense = {RoundedSpec(WithoutNanBins(spec)),
                     std::vector<Word>(static_cast<size_t>(count) * words)};
  BF_RETURN_IF_ERROR(cells.read([&](CellKey first, std::span<const Word> some) {
    std::ranges::copy(some, &dense.words[static_cast<size_t>(first) * words]);
    return absl::OkStatus();
  }));
  WriteDenseArrays(dense, json);
  return absl::OkStatus();
}

absl::Status WriteExactCells(const SortedCells& cells, JsonWriter& json) {
  json.Key("cells").BeginString();
  std::string bytes;
  BF_RETURN_IF_ERROR(cells.ForEach([&](std::span<const uint64_t> bins, std::span<const Word> cell) {
    bytes.append(reinterpret_cast<const char*>(bins.data()), bins.size_bytes());
    bytes.append(reinterpret_cast<const char*>(cell.data()), cell.size_bytes());
    if (bytes.size() >= kBase64Bytes) {
      json.AppendString(absl::Base64Escape({bytes.data(), kBase64Bytes}));
      bytes.erase(0, kBase64Bytes);
    }
    return json.status();
  }));
  json.AppendString(absl::Base64Escape(bytes));
  json.EndString();
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteJsonFile(const Contents& contents, std::span<const HistogramCells> cells,
                           PendingFile& file) {
  JsonWriter json([&](absl::string_view text) { return file.Write(text); });
  json.BeginObject();
  for (size_t i = 0; i < cells.size(); ++i) {
    const Spec& spec = contents.histograms[i].spec();
    absl::Status status;
    const auto add = [&](absl::string_view object) {
      if (object == "storage") status.Update(WriteArrays(spec, cells[i].uhi, json));
      if (object == kBinfleetSection && NeedsExactCells(spec) && status.ok()) {
        status = WriteExactCells(cells[i].exact, json);
      }
    };
    WriteValue(Describe(contents, i), add, json.Key(contents.histograms[i].name));
    BF_RETURN_IF_ERROR(status);
  }
  json.EndObject();
  BF_RETURN_IF_ERROR(json.Flush());
  return file.Write("\n");
}

void WriteUhi(Histogram histogram, JsonWriter& json) {
  const nlohmann::json description = DescribeSpec(histogram.spec);
  FoldNan(histogram);
  histogram.Round();
  const auto add = [&](absl::string_view object) {
    if (object == "storage") WriteDenseArrays(histogram, json);
  };
  WriteValue(description, add, json);
}

}  // namespace binfleet
