#include "server/worker/checkpoint.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/limits.h"
#include "core/status.h"
#include "core/tile_lists.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

constexpr char kManifestKind[] = "manifest";
constexpr char kTilesKind[] = "tiles";
constexpr size_t kPieceBytes = size_t{8} << 20;
// Syncing after this many bytes keeps one large sync from stalling other users of the disk.
constexpr uint64_t kSyncBytes = uint64_t{64} << 20;

std::string ManifestName(BookNumber book) { return absl::StrCat("book-", book, ".manifest"); }

std::string TilesName(BookNumber book, uint64_t file_number) {
  return absl::StrCat("book-", book, ".", file_number, ".tiles");
}

// Gives 0 for a name that no checkpoint writes. Such a file is the user's, and is never removed.
BookNumber BookOf(const std::string& name) {
  const std::vector<std::string> parts = absl::StrSplit(name, absl::ByAnyChar("-."));
  BookNumber book = 0;
  if (parts.size() < 3 || !absl::SimpleAtoi(parts[1], &book)) return 0;
  if (name == ManifestName(book) || name == DraftName(ManifestName(book))) return book;
  uint64_t file_number = 0;
  return absl::SimpleAtoi(parts[2], &file_number) && name == TilesName(book, file_number) ? book
                                                                                          : 0;
}

// Moves the tiles that are not all zero to the front of `words`, and returns their bytes.
std::string_view CompactNonEmpty(std::span<const uint64_t> tiles, std::span<Word> words,
                                 stored_pb::Piece& piece) {
  const size_t step = words.size() / tiles.size();
  size_t kept = 0;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Word* cells = &words[i * step];
    const bool empty = IsEmpty(cells, step);
    (empty ? piece.mutable_empty() : piece.mutable_tiles())->add_tiles(tiles[i]);
    if (empty) continue;
    if (kept != i * step) std::copy_n(cells, step, &words[kept]);
    kept += step;
  }
  return {reinterpret_cast<const char*>(words.data()), kept * sizeof(Word)};
}

// Skips tiles that the manifest no longer lists, as after a histogram was closed and opened again.
absl::Status LoadPiece(const stored_pb::Piece& piece, std::span<const Word> words,
                       HistogramShard& shard) {
  const size_t step = shard.layout().tile_words();
  const auto is_kept = [&shard](uint64_t tile) { return shard.tiles().Contains(tile); };
  const std::span<const uint64_t> tiles = ViewTiles(piece.tiles());
  for (size_t first = 0; first < tiles.size();) {
    const size_t end =
        std::find_if_not(tiles.begin() + first, tiles.end(), is_kept) - tiles.begin();
    BF_RETURN_IF_ERROR(shard.Set(tiles.subspan(first, end - first),
                                 words.subspan(first * step, (end - first) * step)));
    first = end + 1;
  }
  std::vector<uint64_t> empty;
  std::ranges::copy_if(piece.empty().tiles(), std::back_inserter(empty), is_kept);
  return shard.Clear(empty);
}

bool Ascends(std::span<const uint64_t> tiles) {
  return std::ranges::adjacent_find(tiles, std::greater_equal()) == tiles.end();
}

}  // namespace

absl::StatusOr<std::set<BookNumber>> Checkpoint::List(const Directory& directory) {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
  std::set<BookNumber> books;
  for (const std::string& name : names) {
    if (name.ends_with(".manifest") && BookOf(name) != 0) books.insert(BookOf(name));
  }
  return books;
}

absl::Status Checkpoint::RemoveOrphans(Directory& directory) {
  BF_ASSIGN_OR_RETURN(const std::set<BookNumber> books, List(directory));
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
  for (const std::string& name : names) {
    const BookNumber book = BookOf(name);
    if (book != 0 && !books.contains(book)) BF_RETURN_IF_ERROR(directory.Remove(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<HistogramShards> Checkpoint::Load(Backend& backend) {
  stored_pb::Manifest manifest;
  BF_RETURN_IF_ERROR(ReadFile(directory_, ManifestName(book_), kManifestKind, manifest));
  file_number_ = manifest.generation();
  length_ = manifest.length();
  HistogramShards shards;
  for (const stored_pb::Manifest::Histogram& histogram : manifest.histograms()) {
    const std::span<const uint64_t> tiles = ViewTiles(histogram.tiles());
    // The checksum is right, so a later release may have written this manifest. The error is not
    // DATA_LOSS, which would get the files deleted.
    const std::string unusable = directory_.PathOf(ManifestName(book_)) + " makes no sense";
    absl::StatusOr<HistogramShard> shard = HistogramShard::Open(histogram.spec(), backend);
    BF_RETURN_IF_ERROR(Annotate(shard.status(), unusable));
    if (!Ascends(tiles) ||
        (!tiles.empty() && tiles.back() > kMaxCells >> shard->layout().tile_shift())) {
      return Invalid(unusable);
    }
    BF_RETURN_IF_ERROR(shard->Reserve(tiles));
    shards.insert_or_assign(histogram.index(), *std::move(shard));
  }
  BF_RETURN_IF_ERROR(LoadTiles(shards));
  for (auto& [index, shard] : shards) shard.MarkSaved();
  position_ = LogPosition::Of(manifest.place());
  RemoveTilesExcept(file_number_).IgnoreError();  // Leftovers of a crash only waste space.
  return shards;
}

absl::Status Checkpoint::LoadTiles(HistogramShards& shards) const {
  BF_ASSIGN_OR_RETURN(const auto file, OpenWritten(directory_, TilesName(book_, file_number_)));
  BF_ASSIGN_OR_RETURN(const uint64_t size, file->Size());
  FrameReader frames(*file, 0, std::min(size, length_));
  BF_RETURN_IF_ERROR(frames.ReadFormat(kTilesKind));
  stored_pb::Piece piece;
  std::string bytes;
  while (frames.offset() < length_) {
    BF_RETURN_IF_ERROR(frames.Read(piece));
    BF_RETURN_IF_ERROR(frames.Read(bytes));
    const auto shard = shards.find(piece.histogram());
    if (shard == shards.end()) continue;
    if (bytes.size() != piece.tiles().tiles_size() * shard->second.layout().tile_bytes() ||
        !Ascends(ViewTiles(piece.tiles())) || !Ascends(ViewTiles(piece.empty()))) {
      return frames.Damaged();
    }
    BF_RETURN_IF_ERROR(LoadPiece(piece, ViewAs<Word>(bytes), shard->second));
  }
  return absl::OkStatus();
}

// Keeps the tiles file within twice the size of the cells, which bounds the time of a restart.
bool Checkpoint::ShouldRewrite(const HistogramShards& shards) const {
  uint64_t live = 0;
  uint64_t changed = 0;
  for (const auto& [index, shard] : shards) {
    live += shard.tiles().Count() * shard.layout().tile_bytes();
    changed += shard.changed().Count() * shard.layout().tile_bytes();
  }
  return length_ == 0 || changed == live || length_ + changed > 2 * live;
}

absl::Status Checkpoint::Save(LogPosition position, HistogramShards& shards, Fetch fetch) {
  if (position == position_) return absl::OkStatus();
  const bool rewrite = ShouldRewrite(shards);
  const uint64_t file_number = file_number_ + (rewrite ? 1 : 0);
  BF_ASSIGN_OR_RETURN(const uint64_t length,
                      WriteTiles(file_number, rewrite ? 0 : length_, shards, fetch));
  stored_pb::Manifest manifest;
  *manifest.mutable_place() = position.ToProto();
  manifest.set_generation(file_number);
  manifest.set_length(length);
  for (const auto& [index, shard] : shards) {
    stored_pb::Manifest::Histogram& histogram = *manifest.add_histograms();
    histogram.set_index(index);
    *histogram.mutable_spec() = ToProto(shard.layout().spec());
    *histogram.mutable_tiles() = ToProto(shard.tiles().Sorted());
  }
  // If this fails, either manifest may be the one on the disk, so both tiles files are kept.
  file_number_ = file_number;
  length_ = 0;
  BF_RETURN_IF_ERROR(ReplaceFile(directory_, ManifestName(book_), kManifestKind, manifest));
  length_ = length;
  position_ = position;
  for (auto& [index, shard] : shards) shard.MarkSaved();
  return rewrite ? RemoveTilesExcept(file_number) : absl::OkStatus();
}

absl::StatusOr<uint64_t> Checkpoint::WriteTiles(uint64_t file_number, uint64_t offset,
                                                const HistogramShards& shards, Fetch fetch) const {
  const bool rewrite = offset == 0;
  BF_ASSIGN_OR_RETURN(const auto file,
                      directory_.Open(TilesName(book_, file_number), Directory::Mode::kCreate));
  // What a failed checkpoint has written must not fill the disk.
  absl::Cleanup undo = [&file, offset] { file->Truncate(offset).IgnoreError(); };
  BF_RETURN_IF_ERROR(file->Truncate(offset));
  uint64_t synced = offset;
  const auto write = [&](std::string_view bytes) -> absl::Status {
    BF_RETURN_IF_ERROR(file->Write(offset, bytes));
    offset += bytes.size();
    if (offset - synced < kSyncBytes) return absl::OkStatus();
    synced = offset;
    return file->Sync();
  };
  if (rewrite) BF_RETURN_IF_ERROR(write(FormatFrame(kTilesKind)));
  std::vector<Word> words;
  for (const auto& [index, shard] : shards) {
    const std::vector<uint64_t> all = (rewrite ? shard.tiles() : shard.changed()).Sorted();
    for (const auto tiles : IntoPieces(all, shard.layout(), kPieceBytes)) {
      words.resize(tiles.size() * shard.layout().tile_words());
      BF_RETURN_IF_ERROR(fetch(shard, tiles, words));
      stored_pb::Piece piece;
      piece.set_histogram(index);
      const std::string_view cells = CompactNonEmpty(tiles, words, piece);
      std::string head;
      AppendFrame(piece, head);
      BF_RETURN_IF_ERROR(write(head + FrameHeader(cells)));
      BF_RETURN_IF_ERROR(write(cells));
    }
  }
  BF_RETURN_IF_ERROR(file->Sync());
  if (rewrite) BF_RETURN_IF_ERROR(directory_.Sync());
  std::move(undo).Cancel();
  return offset;
}

absl::Status Checkpoint::RemoveTilesExcept(uint64_t file_number) const {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory_.List());
  for (const std::string& name : names) {
    if (BookOf(name) == book_ && name != ManifestName(book_) &&
        name != TilesName(book_, file_number)) {
      BF_RETURN_IF_ERROR(directory_.Remove(name));
    }
  }
  return absl::OkStatus();
}

absl::Status Checkpoint::Remove() {
  BF_RETURN_IF_ERROR(directory_.Remove(ManifestName(book_)));
  BF_RETURN_IF_ERROR(directory_.Sync());
  position_ = {};
  file_number_ = length_ = 0;
  return RemoveTilesExcept(0);
}

}  // namespace binfleet
