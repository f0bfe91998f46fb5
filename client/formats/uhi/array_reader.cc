#include "client/formats/uhi/array_reader.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/chunk_threads.h"
#include "client/formats/io/progress_counter.h"
#include "client/formats/uhi/checksum.h"
#include "client/formats/uhi/fields.h"
#include "core/status.h"

namespace binfleet {
namespace {

// A longer gap of empty cells ends a row.
constexpr size_t kMaxGapCells = 8;
// Bounds the bookkeeping where a file's chunks are tiny.
constexpr size_t kMaxRoundChunks = 4096;
// A round of listed cells stays in the last-level cache.
constexpr uint64_t kListedRoundWords = kRoundWords / 4;
// Numbers that take time and room to read, although the file does not store them.
constexpr double kMaxUnstoredNumbers = 1 << 24;

absl::Status Decode(const StoredArray::Decoder& decoder, std::span<Word> numbers) {
  if (decoder) return decoder(numbers);
  std::ranges::fill(numbers, 0);
  return absl::OkStatus();
}

absl::Status WrongShape(absl::string_view key, const StoredArray& array,
                        std::span<const uint64_t> wanted) {
  return Invalid("'", key, "' has the shape (", absl::StrJoin(array.shape(), ", "),
                 "), and needs (", absl::StrJoin(wanted, ", "), ")");
}

absl::Status CheckShape(absl::string_view key, const StoredArray& array,
                        const std::vector<uint64_t>& wanted) {
  // JSON cannot show the shape of an empty array, and no axes may be written as one cell.
  const bool both_empty = CountCells(array.shape()) == 0 && CountCells(wanted) == 0;
  const bool one_cell = wanted.empty() && array.shape() == std::vector<uint64_t>{1};
  if (array.shape() == wanted || both_empty || one_cell) return absl::OkStatus();
  return WrongShape(key, array, wanted);
}

absl::Status CheckStored(absl::string_view key, const StoredArray& array) {
  if (array.CountUnstored() <= kMaxUnstoredNumbers) return absl::OkStatus();
  return Invalid("'", key, "' declares ", array.CountUnstored(), " numbers that the file does not ",
                 "store; only a dense array with a fill value of 0 may leave out so many");
}

// Reads the fields of a storage, or the words of exact cells.
class ArrayReader {
 public:
  // Without `assemble`, a cell is its number from each field.
  ArrayReader(const Spec& spec, const CellRowSink& sink, const Watcher& watcher,
              bool assemble = true)
      : storage_(spec.storage),
        assemble_(assemble),
        cell_words_(assemble ? CellWords(storage_) : FieldsOf(storage_).size()),
        extents_(ExtentsOf(spec)),
        sink_(sink),
        watcher_(watcher) {}

  absl::Status ReadStorage(const StoredArrays& arrays) {
    for (const Field& field : FieldsOf(storage_)) {
      const auto found = arrays.storage.find(field.key);
      if (found == arrays.storage.end()) return Invalid("'", field.key, "' is missing");
      fields_.push_back(found->second.get());
    }
    const auto index = arrays.storage.find("index");
    const bool sparse = index != arrays.storage.end();
    if (arrays.storage.size() > fields_.size() + (sparse ? 1 : 0)) {
      return Invalid("the storage has an array that does not belong to its type");
    }
    const uint64_t listed = fields_[0]->shape().empty() ? 0 : fields_[0]->shape()[0];
    for (size_t i = 0; i < fields_.size(); ++i) {
      BF_RETURN_IF_ERROR(CheckShape(FieldsOf(storage_)[i].key, *fields_[i],
                                    sparse ? std::vector{listed} : extents_));
      if (sparse || !fields_[i]->UnstoredAreZero()) {
        BF_RETURN_IF_ERROR(CheckStored(FieldsOf(storage_)[i].key, *fields_[i]));
      }
    }
    if (!sparse) return ReadDense();
    BF_RETURN_IF_ERROR(CheckShape("index", *index->second, {extents_.size(), listed}));
    return ReadListed(*index->second, listed);
  }

  absl::Status ReadExact(StoredArray& table) {
    const uint64_t listed = table.shape().empty() ? 0 : table.shape().back();
    BF_RETURN_IF_ERROR(CheckShape("cells", table, {extents_.size() + cell_words_, listed}));
    BF_RETURN_IF_ERROR(CheckStored("cells", table));
    return ReadListed(table, listed);
  }

 private:
  struct Chunk {
    Box box;
    std::vector<StoredArray::Decoder> decoders;
    size_t offset;  // Of its cells among those of the round.
  };

  using Starts = std::set<std::vector<uint64_t>>;

  void Assemble(std::span<const Word> numbers, std::span<Word> cells) const {
    if (assemble_ && !fields_.empty()) return AssembleCells(storage_, numbers, cells);
    const size_t count = cells.size() / cell_words_;
    for (size_t field = 0; field < cell_words_; ++field) {
      for (size_t i = 0; i < count; ++i)
        cells[i * cell_words_ + field] = numbers[field * count + i];
    }
  }

  // Where the boxes of this shape start in which any field stores something.
  absl::StatusOr<Starts> FindStoredBoxes(const std::vector<uint64_t>& shape) const {
    Starts starts;
    ProgressCounter progress(watcher_, std::nullopt);
    const auto add = [&](Box stored) {
      for (size_t i = 0; i < shape.size(); ++i) {
        stored.shape[i] += stored.start[i] % shape[i];
        stored.start[i] -= stored.start[i] % shape[i];
      }
      std::vector<uint64_t> inside(shape.size());
      std::vector<uint64_t> start(shape.size());
      do {
        std::ranges::transform(stored.start, inside, start.begin(), std::plus<>());
        starts.insert(start);
      } while (NextBins(inside, shape, stored.shape));
      return progress.Advance(stored.cells() * sizeof(Word));
    };
    for (const StoredArray* field : fields_) BF_RETURN_IF_ERROR(field->VisitStored(add));
    return starts;
  }

  // The table has a row for each axis. The contents are in the fields, or else in its further rows.
  absl::Status ReadListed(StoredArray& table, uint64_t listed) {
    ProgressCounter progress(watcher_, listed * cell_words_ * sizeof(Word));
    const size_t rows = extents_.size() + (fields_.empty() ? cell_words_ : 0);
    const size_t columns = rows + fields_.size();
    const uint64_t round_cells =
        std::max<uint64_t>(kListedRoundWords / kChunkCells / columns, 1) * kChunkCells;
    for (uint64_t begin = 0; begin < listed; begin += round_cells) {
      const uint64_t end = std::min(begin + round_cells, listed);
      numbers_.resize((end - begin) * columns);
      std::vector<std::pair<StoredArray::Decoder, std::span<Word>>> parts;
      Word* next = numbers_.data();
      for (uint64_t first = begin; first < end; first += kChunkCells) {
        const uint64_t count = std::min(kChunkCells, end - first);
        for (size_t i = 0; i < columns; ++i, next += count) {
          BF_ASSIGN_OR_RETURN(StoredArray::Decoder decoder,
                              i < rows
                                  ? table.Fetch({{i, first}, {1, count}}, NumberType::kInt64)
                                  : fields_[i - rows]->Fetch({{first}, {count}}, TypeOf(storage_)));
          parts.emplace_back(std::move(decoder), std::span(next, count));
        }
      }
      BF_RETURN_IF_ERROR(threads_.ForEach(
          parts.size(), [&](size_t i) { return Decode(parts[i].first, parts[i].second); }));
      for (size_t i = 0; i < parts.size(); i += columns) {
        const size_t count = parts[i].second.size();
        BF_RETURN_IF_ERROR(PassOnListed({parts[i].second.data(), count * columns}, count));
        BF_RETURN_IF_ERROR(progress.Advance(count * cell_words_ * sizeof(Word)));
      }
    }
    return absl::OkStatus();
  }

  // `numbers` has the bins of `count` cells, axis by axis, and then their contents.
  absl::Status PassOnListed(std::span<const Word> numbers, size_t count) {
    std::vector<uint64_t> bins(extents_.size());
    cells_.resize(count * cell_words_);
    Assemble(numbers.subspan(bins.size() * count), cells_);
    for (size_t i = 0; i < count; ++i) {
      for (size_t axis = 0; axis < bins.size(); ++axis) {
        bins[axis] = numbers[axis * count + i];
        if (bins[axis] < extents_[axis]) continue;
        return Invalid("the index lists bin ", BitCast<int64_t>(bins[axis]), " of axis ", axis,
                       ", which has ", extents_[axis]);
      }
      BF_RETURN_IF_ERROR(sink_({bins, 0, {&cells_[i * cell_words_], cell_words_}}));
    }
    return absl::OkStatus();
  }

  absl::Status ReadDense() {
    const std::vector<uint64_t>& extents = fields_[0]->shape();  // No axes may be one cell.
    const double cells = CountCells(extents);
    if (cells == 0) return absl::OkStatus();
    std::vector<uint64_t> shape = fields_[0]->ChunkShape();
    if (shape.empty() || CountCells(shape) > kRoundWords) {
      shape = CellOrder(extents).BoxShape(kChunkCells);
    }
    std::optional<Starts> stored;
    if (std::ranges::all_of(fields_, &StoredArray::IsMostlyUnstored)) {
      BF_ASSIGN_OR_RETURN(stored, FindStoredBoxes(shape));
      if (stored->empty()) return absl::OkStatus();
    }
    std::vector<uint64_t> start(extents.size());
    const auto advance = [&] {
      if (!stored) return NextBins(start, shape, extents);
      if (stored->empty()) return false;
      start = std::move(stored->extract(stored->begin()).value());
      return true;
    };
    const double visited = stored ? static_cast<double>(stored->size()) * CountCells(shape) : cells;
    ProgressCounter progress(watcher_, static_cast<uint64_t>(visited) * cell_words_ * sizeof(Word));
    if (stored) advance();
    std::vector<Chunk> round;
    size_t words = 0;
    for (bool more = true; more;) {
      Chunk chunk = {Box::Clipped(start, shape, extents), {}, words};
      for (StoredArray* field : fields_) {
        BF_ASSIGN_OR_RETURN(chunk.decoders.emplace_back(),
                            field->Fetch(chunk.box, TypeOf(storage_)));
      }
      BF_RETURN_IF_ERROR(progress.Advance(chunk.box.cells() * cell_words_ * sizeof(Word)));
      if (std::ranges::any_of(chunk.decoders, [](const auto& one) { return one != nullptr; })) {
        words += chunk.box.cells() * cell_words_;
        round.push_back(std::move(chunk));
      }
      more = advance();
      if (more && words < kRoundWords && round.size() < kMaxRoundChunks) continue;
      BF_RETURN_IF_ERROR(PassOn(std::exchange(round, {}), std::exchange(words, 0)));
    }
    return absl::OkStatus();
  }

  absl::Status PassOn(const std::vector<Chunk>& round, size_t words) {
    cells_.resize(words);
    numbers_.resize(words);
    BF_RETURN_IF_ERROR(threads_.ForEach(round.size(), [&](size_t i) {
      const size_t count = round[i].box.cells();
      const std::span<Word> numbers(&numbers_[round[i].offset], count * fields_.size());
      for (size_t field = 0; field < fields_.size(); ++field) {
        BF_RETURN_IF_ERROR(Decode(round[i].decoders[field], numbers.subspan(field * count, count)));
      }
      Assemble(numbers, {&cells_[round[i].offset], count * cell_words_});
      return absl::OkStatus();
    }));
    for (const Chunk& chunk : round) {
      BF_RETURN_IF_ERROR(PassOnBox(chunk.box, &cells_[chunk.offset]));
    }
    return absl::OkStatus();
  }

  absl::Status PassOnBox(const Box& box, const Word* cells) const {
    if (extents_.empty()) return sink_({{}, 0, {cells, cell_words_}});
    size_t axis = extents_.size() - 1;
    while (axis > 0 && box.shape[axis] == 1) --axis;
    const size_t length = box.shape[axis];
    std::vector<uint64_t> steps(extents_.size(), 1);
    steps[axis] = length;
    std::vector<uint64_t> inside(extents_.size());
    std::vector<uint64_t> bins(extents_.size());
    do {
      std::ranges::transform(box.start, inside, bins.begin(), std::plus<>());
      for (size_t next = 0; next < length;) {
        const size_t first = next;
        size_t end = first;  // After the last filled cell.
        for (; next < length && next - end <= (end == first ? 0 : kMaxGapCells); ++next) {
          if (!IsEmpty(cells + next * cell_words_, cell_words_)) end = next + 1;
        }
        if (end == first) continue;
        bins[axis] = box.start[axis] + first;
        BF_RETURN_IF_ERROR(
            sink_({bins, axis, {cells + first * cell_words_, (end - first) * cell_words_}}));
      }
      cells += length * cell_words_;
    } while (NextBins(inside, steps, box.shape));
    return absl::OkStatus();
  }

  const Storage storage_;
  const bool assemble_;
  const size_t cell_words_;
  const std::vector<uint64_t> extents_;
  const CellRowSink& sink_;
  const Watcher& watcher_;
  std::vector<StoredArray*> fields_;  // None for exact cells.
  std::vector<Word> numbers_;
  std::vector<Word> cells_;
  ChunkThreads threads_;
};

}  // namespace

absl::Status ReadExactCells(const Spec& spec, StoredArray& table, const CellRowSink& sink,
                            const Watcher& watcher) {
  return ArrayReader(spec, sink, watcher).ReadExact(table);
}

absl::Status ReadUhiCells(const Spec& spec, const StoredArrays& arrays, const CellRowSink& sink,
                          const Watcher& watcher) {
  return ArrayReader(spec, sink, watcher).ReadStorage(arrays);
}

absl::Status ReadUhiNumbers(const Spec& spec, const StoredArrays& arrays, const CellRowSink& sink,
                            const Watcher& watcher) {
  return ArrayReader(spec, sink, watcher, /*assemble=*/false).ReadStorage(arrays);
}

absl::Status ReadArrays(const StoredHistogram& histogram, const StoredArrays& arrays,
                        const CellRowSink& sink, const Watcher& watcher) {
  const Spec& spec = histogram.spec();
  if (arrays.exact != nullptr) {
    CellChecksum checksum(ExtentsOf(spec), CellWords(spec.storage), NumberType::kInt64);
    const CellRowSink checked = [&](const CellRow& row) {
      checksum.Add(row);
      return sink(row);
    };
    BF_RETURN_IF_ERROR(ReadExactCells(spec, *arrays.exact, checked, watcher));
    if (histogram.checksums && histogram.checksums->exact != checksum.value()) {
      return Invalid("damaged: its exact 'cells' fail their checksum");
    }
    if (LosesState(spec.storage)) return absl::OkStatus();
  }
  if (arrays.storage.empty()) return absl::OkStatus();
  if (IsFixed(spec.storage)) {
    return Invalid("it is reproducible, but its exact 'cells' are missing");
  }
  const CellRowSink unless_exact = [&](const CellRow& row) {
    return ForEachCell(row, spec.storage, [&](auto bins, auto cell) {
      return IsFolded(spec, bins) ? absl::OkStatus() : sink({bins, 0, cell});
    });
  };
  return ReadUhiCells(WithoutNanBins(spec), arrays, arrays.exact != nullptr ? unless_exact : sink,
                      watcher);
}

}  // namespace binfleet
