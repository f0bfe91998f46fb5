#include "client/formats/hdf5/file_writer.h"

#include <algorithm>
#include <utility>

#include "client/chunk_threads.h"
#include "client/formats/hdf5/array.h"
#include "client/formats/hdf5/description.h"
#include "client/formats/uhi/fields.h"
#include "client/formats/uhi/names.h"
#include "core/status.h"

namespace binfleet {
namespace {

using h5::Id;

// A histogram is sparse if it is larger than this and has fewer than one cell in kSparseRatio
// filled. Compressing the zeros would then take longer than the index, and few readers could hold
// the dense form.
constexpr double kMaxDenseCells = 1 << 26;
constexpr double kSparseRatio = 8;

// Compresses chunks a round at a time, and writes them.
class ChunkQueue {
 public:
  // Fills in all of a chunk's numbers, on any thread.
  using Maker = std::function<void(std::span<Word>)>;

  void Add(hid_t array, std::vector<uint64_t> start, size_t numbers, size_t width, Maker make) {
    chunks_.push_back({array, std::move(start), numbers, width, std::move(make)});
  }

  absl::Status Flush() {
    BF_RETURN_IF_ERROR(threads_.ForEach(chunks_.size(), [this](size_t i) {
      thread_local std::vector<Word> numbers;
      numbers.resize(chunks_[i].numbers);
      chunks_[i].make(numbers);
      chunks_[i].encoded = h5::EncodeChunk(numbers, chunks_[i].width);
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
    size_t width;
    Maker make;
    std::string encoded;
  };

  std::vector<Chunk> chunks_;
  ChunkThreads threads_;
};

absl::StatusOr<std::vector<Id>> CreateFields(hid_t group, Storage storage,
                                             std::span<const uint64_t> shape,
                                             std::span<const uint64_t> chunk_shape) {
  std::vector<Id> arrays;
  for (const Field& field : FieldsOf(storage)) {
    BF_ASSIGN_OR_RETURN(Id array,
                        h5::CreateArray(group, field.key, TypeOf(storage), shape, chunk_shape));
    arrays.push_back(std::move(array));
  }
  return arrays;
}

void QueueFields(std::span<const Id> arrays, const std::vector<uint64_t>& start, Storage storage,
                 std::span<const Word> cells, ChunkQueue& queue) {
  for (size_t field = 0; field < arrays.size(); ++field) {
    queue.Add(*arrays[field], start, cells.size() / CellWords(storage), sizeof(Word),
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
                      CreateFields(group, cells.storage, order.extents(), shape));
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

// The bytes of the narrowest signed integer that holds any bin.
size_t BinWidth(std::span<const uint64_t> extents) {
  size_t width = 1;
  for (const uint64_t extent : extents) {
    while (width < sizeof(Word) && extent > uint64_t{1} << (8 * width - 1)) width *= 2;
  }
  return width;
}

// Lists the filled cells. A table gets a row for each axis. Their contents go to UHI's fields, or
// with `exact` to further rows.
class ListWriter {
 public:
  ListWriter(const SortedCells& cells, bool exact, ChunkQueue& queue)
      : cells_(cells),
        queue_(queue),
        exact_(exact),
        cell_words_(CellWords(cells.storage)),
        rank_(cells.order.extents().size()),
        rows_(rank_ + (exact ? cell_words_ : 0)),
        width_(exact ? sizeof(Word) : BinWidth(cells.order.extents())),
        length_(std::clamp<uint64_t>(cells.filled, 1, kChunkCells)) {}

  absl::Status Write(hid_t group, const char* name) {
    if (!exact_) {
      BF_ASSIGN_OR_RETURN(fields_,
                          CreateFields(group, cells_.storage, {{cells_.filled}}, {{length_}}));
    }
    BF_ASSIGN_OR_RETURN(Id table,
                        h5::CreateArray(group, name, NumberType::kInt64, {{rows_, cells_.filled}},
                                        {{1, length_}}, width_));
    const size_t round_cells = std::min(kRoundChunks, cells_.filled / length_ + 1) * length_;
    keys_.resize(round_cells);
    words_.resize(round_cells * cell_words_);
    size_t held = 0;
    BF_RETURN_IF_ERROR(cells_.read([&](CellKey key, std::span<const Word> words) {
      for (size_t at = 0; at < words.size(); at += cell_words_, ++key) {
        if (IsEmpty(&words[at], cell_words_)) continue;
        keys_[held] = key;
        std::copy_n(&words[at], cell_words_, &words_[held * cell_words_]);
        if (++held == round_cells) BF_RETURN_IF_ERROR(WriteRound(*table, std::exchange(held, 0)));
      }
      return absl::OkStatus();
    }));
    BF_RETURN_IF_ERROR(WriteRound(*table, held));
    BF_RETURN_IF_ERROR(table.Close());
    return CloseAll(fields_);
  }

 private:
  static constexpr uint64_t kRoundChunks = 16;

  absl::Status WriteRound(hid_t table, size_t count) {
    // The last chunk's padding, which lies beyond the arrays' end.
    std::fill(keys_.begin() + count, keys_.end(), 0);
    std::fill(words_.begin() + count * cell_words_, words_.end(), 0);
    for (size_t at = 0; at < count; at += length_, written_ += length_) {
      const auto keys = std::span(keys_).subspan(at, length_);
      const auto words = std::span(words_).subspan(at * cell_words_, length_ * cell_words_);
      QueueFields(fields_, {written_}, cells_.storage, words, queue_);
      for (size_t row = 0; row < rows_; ++row) {
        const auto make = [this, keys, words, row](std::span<Word> numbers) {
          if (row < rank_) return cells_.order.FindBinsOnAxis(keys, row, numbers);
          for (size_t i = 0; i < length_; ++i) numbers[i] = words[i * cell_words_ + row - rank_];
        };
        queue_.Add(table, {row, written_}, length_, width_, make);
      }
    }
    return queue_.Flush();
  }

  const SortedCells& cells_;
  ChunkQueue& queue_;
  const bool exact_;
  const size_t cell_words_;
  const size_t rank_;
  const size_t rows_;
  const size_t width_;     // Of the table's numbers, in bytes.
  const uint64_t length_;  // Of a chunk.
  std::vector<Id> fields_;
  uint64_t written_ = 0;
  // The cells of one round.
  std::vector<CellKey> keys_;
  std::vector<Word> words_;
};

absl::Status WriteHistogram(hid_t file, const Contents& contents, size_t position,
                            const HistogramCells& cells, ChunkQueue& queue) {
  const StoredHistogram& histogram = contents.histograms[position];
  BF_ASSIGN_OR_RETURN(const Id group, h5::CreateGroup(file, h5::EscapeName(histogram.name)));
  BF_RETURN_IF_ERROR(h5::WriteDescription(*group, contents, position));
  BF_ASSIGN_OR_RETURN(const Id storage, h5::OpenMember(*group, "storage"));
  const bool sparse =
      CountCells(cells.uhi.order.extents()) >
      std::max(kMaxDenseCells, kSparseRatio * static_cast<double>(cells.uhi.filled));
  BF_RETURN_IF_ERROR(sparse ? ListWriter(cells.uhi, /*exact=*/false, queue).Write(*storage, "index")
                            : WriteDense(*storage, cells.uhi, queue));
  if (!NeedsExactCells(histogram.spec())) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const Id section, h5::OpenMember(*group, kSectionPath));
  return ListWriter(cells.exact, /*exact=*/true, queue).Write(*section, "cells");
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
