#include "client/formats/hdf5/file_writer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "client/formats/cells/chunk_threads.h"
#include "client/formats/hdf5/array.h"
#include "client/formats/hdf5/description.h"
#include "client/formats/uhi/fields.h"
#include "client/formats/uhi/names.h"
#include "core/status.h"

namespace binfleet {
namespace {

using h5::Id;

// A histogram is sparse if it is larger than this and has fewer than one cell in kSparseRatio
// filled. Chunks would then be mostly zeros, and no reader could hold the dense form.
constexpr double kMaxDenseCells = 1 << 26;
constexpr double kSparseRatio = 64;

// Compresses chunks a round at a time, and writes them.
class ChunkQueue {
 public:
  // Fills in all of a chunk's numbers, on any thread.
  using Maker = std::function<void(std::span<Word>)>;

  void Add(hid_t array, std::vector<uint64_t> start, size_t numbers, Maker make) {
    chunks_.push_back({array, std::move(start), numbers, std::move(make)});
  }

  absl::Status Flush() {
    BF_RETURN_IF_ERROR(threads_.ForEach(chunks_.size(), [this](size_t i) {
      thread_local std::vector<Word> numbers;
      numbers.resize(chunks_[i].numbers);
      chunks_[i].make(numbers);
      chunks_[i].encoded = h5::EncodeChunk(numbers);
      return absl::OkStatus();
    }));
    for (const Chunk& chunk : chunks_) {
      BF_RETURN_IF_ERROR(h5::WriteChunk(chunk.array, chunk.start, chunk.encoded));
    }
    chunks_.clear();
    return absl::OkStatus();
  }

 private:
  struct Chunk {
    hid_t array;
    std::vector<uint64_t> start;
    size_t numbers;
    Maker make;
    std::string encoded;
  };

  std::vector<Chunk> chunks_;
  ChunkThreads threads_;
};

absl::StatusOr<std::vector<Id>> CreateFields(hid_t group, Storage storage,
                                             std::span<const uint64_t> shape,
                                             std::span<const uint64_t> chunk_shape, bool grows) {
  std::vector<Id> arrays;
  for (const Field& field : FieldsOf(storage)) {
    BF_ASSIGN_OR_RETURN(
        Id array, h5::CreateArray(group, field.key, TypeOf(storage), shape, chunk_shape, grows));
    arrays.push_back(std::move(array));
  }
  return arrays;
}

void QueueFields(std::span<const Id> arrays, const std::vector<uint64_t>& start, Storage storage,
                 std::span<const Word> cells, ChunkQueue& queue) {
  for (size_t field = 0; field < arrays.size(); ++field) {
    queue.Add(*arrays[field], start, cells.size() / CellWords(storage),
              std::bind_front(ExtractField, storage, field, cells));
  }
}

absl::Status CloseAll(std::span<Id> arrays) {
  for (Id& array : arrays) BF_RETURN_IF_ERROR(array.Close());
  return absl::OkStatus();
}

// A chunk that no cell falls into is left out.
absl::Status WriteDense(hid_t group, const SortedCells& cells, ChunkQueue& queue) {
  // HDF5 cannot compress a scalar, so no axes are written as one cell.
  const CellOrder order = cells.order.extents().empty() ? CellOrder({1}) : cells.order;
  const std::vector<uint64_t> shape = order.BoxShape(kChunkCells);
  BF_ASSIGN_OR_RETURN(std::vector<Id> arrays,
                      CreateFields(group, cells.storage, order.extents(), shape, false));
  const size_t cell_words = CellWords(cells.storage);
  const size_t chunk_words = Box{{}, shape}.cells() * cell_words;
  std::vector<Word> round;
  round.reserve(kRoundWords + chunk_words);  // Queued chunks point into it.
  CellKey begin = 0;                         // Of the latest chunk, and its end.
  CellKey end = 0;
  std::vector<uint64_t> start(shape.size());
  BF_RETURN_IF_ERROR(cells.read([&](CellKey key, std::span<const Word> words) {
    while (!words.empty()) {
      if (key >= end) {
        if (round.size() >= kRoundWords) {
          BF_RETURN_IF_ERROR(queue.Flush());
          round.clear();
        }
        order.FindBins(key, start);
        for (size_t i = 0; i < start.size(); ++i) start[i] -= start[i] % shape[i];
        begin = order.Key(start);
        end = begin + Box::Clipped(start, shape, order.extents()).cells();
        round.resize(round.size() + chunk_words);
        QueueFields(arrays, start, cells.storage, std::span(round).last(chunk_words), queue);
      }
      const size_t count = std::min(words.size(), static_cast<size_t>(end - key) * cell_words);
      const size_t at = round.size() - chunk_words + static_cast<size_t>(key - begin) * cell_words;
      std::copy_n(words.begin(), count, &round[at]);
      key += count / cell_words;
      words = words.subspan(count);
    }
    return absl::OkStatus();
  }));
  BF_RETURN_IF_ERROR(queue.Flush());
  return CloseAll(arrays);
}

// Lists the filled cells. `table` gets a row for each axis. Their contents go to UHI's fields, or
// with `exact` to further rows.
absl::Status WriteListed(hid_t group, const char* table, bool exact, const SortedCells& cells,
                         ChunkQueue& queue) {
  const size_t rank = cells.order.extents().size();
  const size_t cell_words = CellWords(cells.storage);
  const size_t rows = rank + (exact ? cell_words : 0);
  const uint64_t length = std::clamp<uint64_t>(cells.filled, 1, kChunkCells);
  std::vector<Id> fields;
  if (!exact) {
    BF_ASSIGN_OR_RETURN(fields, CreateFields(group, cells.storage, {{0}}, {{length}}, true));
  }
  BF_ASSIGN_OR_RETURN(Id index, h5::CreateArray(group, table, NumberType::kInt64, {{rows, 0}},
                                                {{1, length}}, true));
  std::vector<Word> columns(rows * length);
  std::vector<Word> words(cell_words * length);
  uint64_t listed = 0;
  // What is left of the chunk before lies beyond the arrays' end, as padding.
  const auto write_chunk = [&] {
    const uint64_t first = (listed - 1) / length * length;
    const std::array<hsize_t, 2> extent = {rows, listed};
    BF_RETURN_IF_ERROR(h5::Check(H5Dset_extent(*index, extent.data())));
    for (const Id& field : fields) BF_RETURN_IF_ERROR(h5::Check(H5Dset_extent(*field, &extent[1])));
    for (size_t row = 0; row < rows; ++row) {
      queue.Add(*index, {row, first}, length, [&, row](std::span<Word> numbers) {
        std::copy_n(&columns[row * length], length, numbers.begin());
      });
    }
    QueueFields(fields, {first}, cells.storage, words, queue);
    return queue.Flush();
  };
  BF_RETURN_IF_ERROR(cells.ForEach([&](std::span<const uint64_t> bins, std::span<const Word> cell) {
    const size_t at = listed++ % length;
    for (size_t row = 0; row < rows; ++row) {
      columns[row * length + at] = row < rank ? bins[row] : cell[row - rank];
    }
    std::ranges::copy(cell, &words[at * cell_words]);
    return at + 1 == length ? write_chunk() : absl::OkStatus();
  }));
  if (listed % length != 0) BF_RETURN_IF_ERROR(write_chunk());
  BF_RETURN_IF_ERROR(index.Close());
  return CloseAll(fields);
}

absl::Status WriteHistogram(hid_t file, const Contents& contents, size_t position,
                            const HistogramCells& cells, ChunkQueue& queue) {
  const StoredHistogram& histogram = contents.histograms[position];
  BF_ASSIGN_OR_RETURN(const Id group, h5::CreateGroup(file, h5::EscapeName(histogram.name)));
  BF_RETURN_IF_ERROR(h5::WriteDescription(*group, contents, position));
  BF_ASSIGN_OR_RETURN(const Id storage, h5::OpenMember(*group, "storage"));
  const bool sparse =
      CountCells(cells.uhi.order.extents()) >
      std::max(kMaxDenseCells, kSparseRatio * static_cast<double>(cells.uhi.filled));
  BF_RETURN_IF_ERROR(sparse ? WriteListed(*storage, "index", /*exact=*/false, cells.uhi, queue)
                            : WriteDense(*storage, cells.uhi, queue));
  if (!NeedsExactCells(histogram.spec())) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const Id section, h5::OpenMember(*group, kSectionPath));
  return WriteListed(*section, "cells", /*exact=*/true, cells.exact, queue);
}

absl::Status Write(const Contents& contents, std::span<const HistogramCells> cells,
                   const std::string& path) {
  h5::SilenceErrors();
  BF_ASSIGN_OR_RETURN(const Id access, h5::FileAccess());
  BF_ASSIGN_OR_RETURN(Id file,
                      Id::Of(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *access)));
  ChunkQueue queue;
  for (size_t i = 0; i < cells.size(); ++i) {
    BF_RETURN_IF_ERROR(WriteHistogram(*file, contents, i, cells[i], queue));
  }
  return file.Close();
}

}  // namespace

absl::Status WriteHdf5File(const Contents& contents, std::span<const HistogramCells> cells,
                           PendingFile& file) {
  return Annotate(Write(contents, cells, file.draft()), file.path());
}

}  // namespace binfleet
