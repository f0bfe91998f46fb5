#include "server/worker/checkpoint.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

#include "core/cell_memory.h"
#include "core/limits.h"
#include "core/status.h"
#include "core/tile_lists.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "server/protocol/change_codec.h"
#include "server/storage/frame.h"

namespace binfleet {
namespace {

constexpr uint32_t kCheckpointVersion = 1;

bool Ascends(std::span<const uint64_t> tiles) {
  return std::ranges::adjacent_find(tiles, std::greater_equal()) == tiles.end();
}

// Takes the checkpoints from the newest to the oldest, so that each tile is written once.
class CheckpointLoader {
 public:
  CheckpointLoader(ObjectAccess& store, Backend& backend) : reader_(store), backend_(backend) {}

  absl::Status LoadPart(const worker_pb::Checkpoint& checkpoint, uint32_t part, bool is_newest) {
    BF_RETURN_IF_ERROR(reader_.Read(checkpoint, part));
    if (!std::exchange(begun_, true)) BF_RETURN_IF_ERROR(Reserve(reader_.part().manifest()));
    std::span<const Word> rest = reader_.words();
    for (const stored_pb::Piece& piece : reader_.part().pieces()) {
      if (piece.words() > rest.size()) return reader_.Damaged();
      const std::span<const Word> words = rest.first(piece.words());
      if (piece.singles() == 0) BF_RETURN_IF_ERROR(LoadTiles(piece, words));
      if (piece.singles() > 0 && is_newest) BF_RETURN_IF_ERROR(LoadSingles(piece, words));
      rest = rest.subspan(piece.words());
    }
    return absl::OkStatus();
  }

  HistogramShards Finish() && {
    for (auto& [index, histogram] : histograms_) histogram.MarkSaved();
    return std::move(histograms_);
  }

 private:
  absl::Status Reserve(const stored_pb::Manifest& manifest) {
    for (const stored_pb::Manifest::Histogram& listed : manifest.histograms()) {
      const std::span<const uint64_t> tiles = ViewTiles(listed.tiles());
      absl::StatusOr<HistogramShard> opened = HistogramShard::Open(listed.spec(), backend_);
      if (absl::IsInvalidArgument(opened.status())) {
        return absl::DataLossError(
            absl::StrCat(reader_.Damaged().message(), ": ", opened.status().message()));
      }
      BF_ASSIGN_OR_RETURN(HistogramShard histogram, std::move(opened));
      const uint64_t last_tile = (kMaxCells - 1) >> histogram.layout().tile_shift();
      if (!Ascends(tiles) || (!tiles.empty() && tiles.back() > last_tile)) return reader_.Damaged();
      BF_RETURN_IF_ERROR(histogram.cells().Reserve(tiles));
      histograms_.insert_or_assign(listed.index(), std::move(histogram));
    }
    return absl::OkStatus();
  }

  absl::Status LoadSingles(const stored_pb::Piece& piece, std::span<const Word> words) {
    const auto found = histograms_.find(piece.histogram());
    if (found == histograms_.end()) return reader_.Damaged();
    const Layout& layout = found->second.layout();
    const size_t count = words.size() / (1 + layout.cell_words());
    const std::span<const uint64_t> numbers = words.first(count);
    if (count != piece.singles() || words.size() % (1 + layout.cell_words()) != 0 ||
        !Ascends(numbers) || numbers.back() / layout.cells_per_block() >= layout.max_blocks()) {
      return reader_.Damaged();
    }
    return found->second.cells().Add(numbers, words.subspan(count));
  }

  absl::Status LoadTiles(const stored_pb::Piece& piece, std::span<const Word> words) {
    const auto found = histograms_.find(piece.histogram());
    if (found == histograms_.end()) return absl::OkStatus();  // It has been removed since.
    HistogramShard& histogram = found->second;
    const size_t step = histogram.layout().tile_words();
    const std::span<const uint64_t> tiles = ViewTiles(piece.tiles());
    if (words.size() != tiles.size() * step || !Ascends(tiles)) return reader_.Damaged();

    TileSet& loaded = loaded_[piece.histogram()];
    const auto is_wanted = [&](uint64_t tile) {
      return histogram.cells().tiles().Contains(tile) && !loaded.Contains(tile);
    };
    for (size_t first = 0; first < tiles.size();) {
      const size_t end =
          std::find_if_not(tiles.begin() + first, tiles.end(), is_wanted) - tiles.begin();
      BF_RETURN_IF_ERROR(
          histogram.cells().Set({RunsOfTiles(tiles.subspan(first, end - first), histogram.layout()),
                                 words.subspan(first * step, (end - first) * step)}));
      first = end + 1;
    }
    for (const uint64_t tile : tiles) loaded.Insert(tile);
    for (const uint64_t tile : piece.empty().tiles()) loaded.Insert(tile);
    return absl::OkStatus();
  }

  CheckpointReader reader_;
  Backend& backend_;
  bool begun_ = false;
  HistogramShards histograms_;
  std::map<uint32_t, TileSet> loaded_;
};

// Writes these of the dense tiles, and all other cells.
absl::Status WriteCells(uint32_t index, const HybridStore& cells, std::span<const uint64_t> tiles,
                        RunOnDevice on_device, CheckpointWriter& writer) {
  const Layout& layout = cells.layout();
  for (const auto piece : IntoPieces(tiles, layout, CheckpointWriter::kPieceBytes)) {
    BF_RETURN_IF_ERROR(writer.Add(index, piece, layout.tile_words(), [&](std::span<Word> words) {
      return on_device([&] { return cells.CopyTiles(piece, words); });
    }));
  }
  const size_t limit = CheckpointWriter::kPieceBytes / ListedCellBytes(layout);
  for (SparseCells piece = {.end = 0}; cells.listed_count() > 0 && piece.end != kNoEnd;) {
    BF_RETURN_IF_ERROR(on_device([&]() -> absl::Status {
      BF_ASSIGN_OR_RETURN(piece, cells.ReadListed(piece.end, limit));
      return absl::OkStatus();
    }));
    BF_RETURN_IF_ERROR(writer.Add(index, piece, layout.cell_words()));
  }
  return absl::OkStatus();
}

}  // namespace

CheckpointWriter::CheckpointWriter(ObjectAccess& store, const std::string& name,
                                   stored_pb::Manifest manifest)
    : store_(store) {
  written_.set_name(name);
  *written_.mutable_place() = manifest.place();
  *part_.mutable_manifest() = std::move(manifest);
}

absl::Status CheckpointWriter::Add(uint32_t histogram, std::span<const uint64_t> tiles,
                                   size_t tile_words,
                                   absl::FunctionRef<absl::Status(std::span<Word>)> fetch) {
  if (used_ * sizeof(Word) >= kPieceBytes) BF_RETURN_IF_ERROR(PutPart());
  const size_t first = used_;
  words_.resize(std::max(words_.size(), first + tiles.size() * tile_words));
  BF_RETURN_IF_ERROR(fetch(std::span(words_).subspan(first, tiles.size() * tile_words)));
  stored_pb::Piece& piece = *part_.add_pieces();
  piece.set_histogram(histogram);
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Word* cells = &words_[first + i * tile_words];
    const bool empty = IsEmpty(cells, tile_words);
    (empty ? piece.mutable_empty() : piece.mutable_tiles())->add_tiles(tiles[i]);
    if (empty) continue;
    if (cells != &words_[used_]) std::copy_n(cells, tile_words, &words_[used_]);
    used_ += tile_words;
  }
  piece.set_words(used_ - first);
  return absl::OkStatus();
}

absl::Status CheckpointWriter::Add(uint32_t histogram, const SparseCells& cells,
                                   size_t cell_words) {
  const size_t count = CountFilled(cells.words, cell_words);
  if (count == 0) return absl::OkStatus();
  if (used_ * sizeof(Word) >= kPieceBytes) BF_RETURN_IF_ERROR(PutPart());
  stored_pb::Piece& piece = *part_.add_pieces();
  piece.set_histogram(histogram);
  piece.set_singles(count);
  piece.set_words(count * (1 + cell_words));
  words_.resize(std::max(words_.size(), used_ + piece.words()));
  Word* number = &words_[used_];
  Word* next = number + count;
  for (size_t i = 0; i < cells.numbers.size(); ++i) {
    const Word* cell = &cells.words[i * cell_words];
    if (IsEmpty(cell, cell_words)) continue;
    *number++ = cells.numbers[i];
    next = std::copy_n(cell, cell_words, next);
  }
  used_ += piece.words();
  return absl::OkStatus();
}

absl::Status CheckpointWriter::PutPart() {
  const std::string name = PartName(written_.name(), written_.parts());
  part_.set_version(kCheckpointVersion);
  part_.set_name(name);
  const std::string_view cells(reinterpret_cast<const char*>(words_.data()), used_ * sizeof(Word));
  const std::string head = FrameHeader(cells);
  std::string tail;
  AppendFrame(part_, tail);
  BF_RETURN_IF_ERROR(store_.Put(name, std::array<std::string_view, 3>{head, cells, tail}));
  written_.set_parts(written_.parts() + 1);
  written_.set_bytes(written_.bytes() + head.size() + cells.size() + tail.size());
  part_.Clear();
  used_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<worker_pb::Checkpoint> CheckpointWriter::Finish() {
  BF_RETURN_IF_ERROR(PutPart());
  return written_;
}

absl::Status CheckpointReader::Read(const worker_pb::Checkpoint& checkpoint, uint32_t part) {
  name_ = PartName(checkpoint.name(), part);
  BF_RETURN_IF_ERROR(MissingIsLoss(store_.Get(name_, bytes_), store_, name_));
  std::string_view rest = bytes_;
  const std::optional<std::string_view> cells = TakeFrame(rest);
  const std::optional<std::string_view> listing = TakeFrame(rest);
  if (!cells || !listing || !rest.empty() ||
      !part_.ParseFromArray(listing->data(), static_cast<int>(listing->size()))) {
    return Damaged();
  }
  if (part_.version() > kCheckpointVersion) {
    return absl::FailedPreconditionError(store_.Describe(name_) +
                                         " needs a newer release of binfleet");
  }
  words_ = {reinterpret_cast<const Word*>(cells->data()), cells->size() / sizeof(Word)};
  return part_.name() == name_ ? absl::OkStatus() : Damaged();
}

absl::Status CheckpointReader::Damaged() const {
  return absl::DataLossError(store_.Describe(name_) + " is damaged");
}

absl::StatusOr<worker_pb::Checkpoint> WriteCheckpoint(ObjectAccess& store, const std::string& name,
                                                      LogPosition position,
                                                      const HistogramShards& histograms,
                                                      bool allow_delta, RunOnDevice on_device) {
  stored_pb::Manifest manifest;
  *manifest.mutable_place() = position.ToProto();
  uint64_t all_bytes = 0;
  uint64_t unchanged_bytes = 0;
  for (const auto& [index, histogram] : histograms) {
    HybridStore& cells = histogram.cells();
    BF_RETURN_IF_ERROR(on_device([&cells] { return cells.Settle(); }));
    stored_pb::Manifest::Histogram& listed = *manifest.add_histograms();
    listed.set_index(index);
    *listed.mutable_spec() = ToProto(histogram.layout().spec());
    *listed.mutable_tiles() = ToProto(cells.tiles().Sorted());
    all_bytes += cells.bytes();
    unchanged_bytes +=
        (cells.tile_count() - histogram.ChangedTiles().Count()) * histogram.layout().tile_bytes();
  }
  const bool delta = allow_delta && 2 * unchanged_bytes >= all_bytes;

  CheckpointWriter writer(store, name, std::move(manifest));
  for (const auto& [index, histogram] : histograms) {
    const HybridStore& cells = histogram.cells();
    const std::vector<uint64_t> tiles = (delta ? histogram.ChangedTiles() : cells.tiles()).Sorted();
    BF_RETURN_IF_ERROR(WriteCells(index, cells, tiles, on_device, writer));
  }
  BF_ASSIGN_OR_RETURN(worker_pb::Checkpoint written, writer.Finish());
  written.set_delta(delta);
  for (const auto& [index, histogram] : histograms) {
    if (const auto use = UseOf(index, histogram)) *written.add_uses() = *use;
  }
  return written;
}

absl::StatusOr<HistogramShards> LoadCheckpoints(
    ObjectAccess& store,
    const google::protobuf::RepeatedPtrField<worker_pb::Checkpoint>& checkpoints, Backend& backend,
    const CancelCheck& check) {
  CheckpointLoader loader(store, backend);
  for (int i = checkpoints.size() - 1; i >= 0; --i) {
    for (uint32_t part = 0; part < checkpoints[i].parts(); ++part) {
      BF_RETURN_IF_ERROR(check());
      BF_RETURN_IF_ERROR(loader.LoadPart(checkpoints[i], part, i + 1 == checkpoints.size()));
    }
  }
  return std::move(loader).Finish();
}

}  // namespace binfleet
