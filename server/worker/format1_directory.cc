#include "server/worker/format1_directory.h"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "server/protocol/change_codec.h"
#include "server/storage/frame.h"
#include "server/worker/checkpoint.h"

namespace binfleet {
namespace {

constexpr char kIdentityName[] = "identity";

std::string ManifestName(BookNumber book) { return absl::StrCat("book-", book, ".manifest"); }

std::string TilesName(BookNumber book, uint64_t generation) {
  return absl::StrCat("book-", book, ".", generation, ".tiles");
}

bool IsBookFile(const std::string& name) {
  const std::vector<std::string> parts = absl::StrSplit(name, absl::ByAnyChar("-."));
  BookNumber book = 0;
  if (parts.size() < 3 || !absl::SimpleAtoi(parts[1], &book)) return false;
  if (name == ManifestName(book) || name == ManifestName(book) + ".new") return true;
  uint64_t generation = 0;
  return absl::SimpleAtoi(parts[2], &generation) && name == TilesName(book, generation);
}

// The sum of these over a checkpoint does not depend on the order of its tiles.
uint64_t HashTile(uint32_t histogram, uint64_t tile, std::span<const Word> words) {
  if (IsEmpty(words.data(), words.size())) return 0;
  return XXH3_64bits_withSeed(words.data(), words.size_bytes(), tile * 0x10001 + histogram);
}

// A file of tiles has every version of a tile that was saved, and the last one counts.
class TileImporter {
 public:
  TileImporter(const File& file, const stored_pb::Manifest& manifest, const CancelCheck& check)
      : file_(file), manifest_(manifest), check_(check) {}

  absl::StatusOr<worker_pb::Checkpoint> Import(ObjectAccess& store, const std::string& name) {
    for (const stored_pb::Manifest::Histogram& listed : manifest_.histograms()) {
      const auto layout = LayoutFromProto(listed.spec());
      if (!layout.ok()) {
        return absl::DataLossError(absl::StrCat("the manifest of ", file_.path(),
                                                " is damaged: ", layout.status().message()));
      }
      Histogram& histogram = histograms_[listed.index()];
      histogram.tile_words = (*layout)->tile_words();
      for (const uint64_t tile : listed.tiles().tiles()) histogram.last_piece[tile] = 0;
    }
    BF_RETURN_IF_ERROR(ForEachPiece([this](Histogram& histogram) {
      for (const worker_pb::Tiles* tiles : {&piece_.tiles(), &piece_.empty()}) {
        for (const uint64_t tile : tiles->tiles()) {
          if (histogram.last_piece.contains(tile)) histogram.last_piece[tile] = piece_number_;
        }
      }
      return absl::OkStatus();
    }));
    stored_pb::Manifest manifest = manifest_;
    manifest.clear_generation();
    manifest.clear_length();
    CheckpointWriter writer(store, name, std::move(manifest));
    BF_RETURN_IF_ERROR(ForEachPiece([&](Histogram& one) { return CopyPiece(one, writer); }));
    BF_ASSIGN_OR_RETURN(worker_pb::Checkpoint written, writer.Finish());
    BF_RETURN_IF_ERROR(Verify(store, written));
    return written;
  }

 private:
  struct Histogram {
    size_t tile_words = 0;
    absl::flat_hash_map<uint64_t, uint64_t> last_piece;  // By tile.
  };

  absl::Status ForEachPiece(absl::FunctionRef<absl::Status(Histogram&)> visit) {
    BF_ASSIGN_OR_RETURN(const uint64_t size, file_.Size());
    FrameReader frames(file_, 0, std::min(size, manifest_.length()));
    BF_RETURN_IF_ERROR(frames.ReadFormat("tiles"));
    for (piece_number_ = 1; frames.offset() < manifest_.length(); ++piece_number_) {
      BF_RETURN_IF_ERROR(check_());
      BF_RETURN_IF_ERROR(frames.Read(piece_));
      BF_RETURN_IF_ERROR(frames.Read(cells_));
      const auto found = histograms_.find(piece_.histogram());
      if (found == histograms_.end()) continue;
      if (cells_.size() != piece_.tiles().tiles_size() * found->second.tile_words * sizeof(Word)) {
        return frames.Damaged();
      }
      BF_RETURN_IF_ERROR(visit(found->second));
    }
    return absl::OkStatus();
  }

  absl::Status CopyPiece(const Histogram& histogram, CheckpointWriter& writer) {
    std::vector<uint64_t> tiles;
    std::vector<std::span<const Word>> sources;
    std::span<const Word> rest = ViewAs<Word>(cells_);
    for (const uint64_t tile : piece_.tiles().tiles()) {
      const std::span<const Word> words = rest.first(histogram.tile_words);
      rest = rest.subspan(words.size());
      const auto last = histogram.last_piece.find(tile);
      if (last == histogram.last_piece.end() || last->second != piece_number_) continue;
      tiles.push_back(tile);
      sources.push_back(words);
      hash_ += HashTile(piece_.histogram(), tile, words);
    }
    return writer.Add(piece_.histogram(), tiles, histogram.tile_words, [&](std::span<Word> out) {
      auto next = out.begin();
      for (const std::span<const Word> words : sources) next = std::ranges::copy(words, next).out;
      return absl::OkStatus();
    });
  }

  absl::Status Verify(ObjectAccess& store, const worker_pb::Checkpoint& written) {
    CheckpointReader reader(store);
    uint64_t hash = 0;
    for (uint32_t part = 0; part < written.parts(); ++part) {
      BF_RETURN_IF_ERROR(check_());
      // The old files are still whole, so this is no DATA_LOSS.
      const absl::Status read = reader.Read(written, part);
      if (!read.ok()) return absl::InternalError(read.message());
      std::span<const Word> rest = reader.words();
      for (const stored_pb::Piece& piece : reader.part().pieces()) {
        const size_t step = histograms_.at(piece.histogram()).tile_words;
        for (const uint64_t tile : piece.tiles().tiles()) {
          hash += HashTile(piece.histogram(), tile, rest.first(step));
          rest = rest.subspan(step);
        }
      }
    }
    if (hash == hash_) return absl::OkStatus();
    return absl::InternalError("the copy of " + file_.path() + " in the store differs from it");
  }

  const File& file_;
  const stored_pb::Manifest& manifest_;
  const CancelCheck& check_;
  std::map<uint32_t, Histogram> histograms_;
  uint64_t piece_number_ = 0;
  stored_pb::Piece piece_;
  std::string cells_;
  uint64_t hash_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Format1Directory>> Format1Directory::Open(Directory& directory) {
  stored_pb::Identity identity;
  const absl::Status status = ReadFile(directory, kIdentityName, kIdentityName, identity);
  if (!status.ok() && !absl::IsNotFound(status)) return status;
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
  if (!status.ok()) {
    if (std::ranges::none_of(names, IsBookFile)) return nullptr;
    return absl::DataLossError(directory.PathOf(kIdentityName) + " is missing");
  }
  uint64_t position = 0;
  for (const std::string& name : names) {
    stored_pb::Manifest manifest;
    if (!IsBookFile(name) || !name.ends_with(".manifest")) continue;
    // Import reports one that is damaged.
    const absl::Status read = ReadFile(directory, name, "manifest", manifest);
    if (!absl::IsDataLoss(read)) BF_RETURN_IF_ERROR(read);
    position = std::max({position, manifest.place().position(), uint64_t{1}});
  }
  return std::unique_ptr<Format1Directory>(
      new Format1Directory(directory, std::move(identity), position));
}

absl::StatusOr<worker_pb::Checkpoint> Format1Directory::Import(BookNumber book,
                                                               const std::string& name,
                                                               ObjectAccess& store,
                                                               const CancelCheck& check) const {
  stored_pb::Manifest manifest;
  BF_RETURN_IF_ERROR(ReadFile(directory_, ManifestName(book), "manifest", manifest));
  BF_ASSIGN_OR_RETURN(const auto file,
                      OpenWritten(directory_, TilesName(book, manifest.generation())));
  return TileImporter(*file, manifest, check).Import(store, name);
}

absl::Status Format1Directory::RemoveFiles() const {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory_.List());
  for (const std::string& name : names) {
    if (IsBookFile(name) || name == "spare" || name == "identity.new") {
      BF_RETURN_IF_ERROR(directory_.Remove(name));
    }
  }
  // The identity goes last, so that a worker that is killed meanwhile resumes.
  BF_RETURN_IF_ERROR(directory_.Sync());
  return directory_.Remove(kIdentityName);
}

}  // namespace binfleet
