#include <algorithm>

#include "absl/strings/escaping.h"
#include "client/formats/file_writer.h"
#include "client/formats/uhi_cells.h"
#include "client/formats/uhi_names.h"
#include "client/formats/uhi_writer.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Base64 pieces join only at multiples of three bytes.
constexpr size_t kBase64Bytes = size_t{3} << 12;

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
    WriteDescription(contents, i, add, json.Key(contents.histograms[i].name));
    BF_RETURN_IF_ERROR(status);
  }
  json.EndObject();
  BF_RETURN_IF_ERROR(json.Flush());
  return file.Write("\n");
}

}  // namespace binfleet
