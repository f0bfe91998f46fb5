// The input makes the objects of a checkpoint and its deltas, or a worker's files of format 1. What
// is refused must be named, and what loads must come back the same from the next checkpoints.
#include <array>
#include <map>

#include "absl/strings/match.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "proto/spec_codec.h"
#include "server/protocol/change_codec.h"
#include "server/storage/frame.h"
#include "server/store/folder_store.h"
#include "server/worker/checkpoint.h"
#include "server/worker/format1_directory.h"
#include "tests/disk/memory_disks.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/specs.h"

namespace binfleet {
namespace {

enum Kind : uint8_t {
  kManifest,  // For the checkpoints from here on. In format 1 with no length, all the tiles count.
  kPiece,     // It gets cells of the right size.
  kFrame,     // These two go after the object's frames, or among the tiles of format 1.
  kBytes,
  kPart,     // Ends an object, and overrides the fields of its CheckpointPart.
  kDelta,    // Ends an object and its checkpoint.
  kFormat1,  // The input is imported first.
  kKinds
};

using Checkpoints = google::protobuf::RepeatedPtrField<worker_pb::Checkpoint>;

constexpr uint64_t kMemoryBytes = 1 << 20;

uint64_t CellBytes(const stored_pb::Piece& piece, const stored_pb::Manifest& manifest) {
  for (const stored_pb::Manifest::Histogram& histogram : manifest.histograms()) {
    if (histogram.index() != piece.histogram()) continue;
    const auto layout = LayoutFromProto(histogram.spec());
    if (!layout.ok()) break;
    return std::min(kMemoryBytes, (*layout)->tile_bytes() * piece.tiles().tiles_size());
  }
  return 0;
}

std::string Frame(const std::string& bytes) { return FrameHeader(bytes) + bytes; }

// Writes the input in both formats.
class Builder {
 public:
  absl::Status Add(size_t kind, const std::string& bytes) {
    if (kind == kManifest && !manifest_.ParseFromString(bytes)) return Invalid("no manifest");
    if (kind == kPart && !part_.MergeFromString(bytes)) return Invalid("no part");
    for (const stored_pb::Manifest& manifest : {manifest_, part_.manifest()}) {
      for (const stored_pb::Manifest::Histogram& histogram : manifest.histograms()) {
        if (IsSlow(histogram.spec())) return Invalid("too many bins");
      }
    }
    if (kind == kFrame || kind == kBytes) {
      for (std::string* file : {&tail_, &tiles_}) *file += kind == kFrame ? Frame(bytes) : bytes;
    }
    if (stored_pb::Piece piece; kind == kPiece && piece.ParseFromString(bytes)) {
      const std::string cells(CellBytes(piece, manifest_), static_cast<char>(tiles_.size()));
      tiles_ += Frame(bytes) + Frame(cells);
      cells_ += cells;
      if (piece.words() == 0) piece.set_words(cells.size() / sizeof(Word));
      *part_.add_pieces() = piece;
    }
    if (kind == kPart || kind == kDelta) EndObject();
    if (kind == kDelta) checkpoints.Add();
    imports = imports || kind == kFormat1;
    return absl::OkStatus();
  }

  void EndObject() {
    worker_pb::Checkpoint& checkpoint =
        checkpoints.empty() ? *checkpoints.Add() : *checkpoints.rbegin();
    checkpoint.set_name(absl::StrCat("given", checkpoints.size()));
    const std::string name = PartName(checkpoint.name(), checkpoint.parts());
    if (part_.name().empty()) part_.set_name(name);
    if (checkpoint.parts() == 0 && !part_.has_manifest()) *part_.mutable_manifest() = manifest_;
    objects[name] = Frame(std::exchange(cells_, {})) +
                    Frame(std::exchange(part_, {}).SerializeAsString()) + std::exchange(tail_, {});
    checkpoint.set_parts(checkpoint.parts() + 1);
  }

  Files Format1Files() {
    if (manifest_.length() == 0) manifest_.set_length(tiles_.size());
    return {{"identity", FormatFrame("identity") + Frame("")},
            {"book-1.manifest", FormatFrame("manifest") + Frame(manifest_.SerializeAsString())},
            {absl::StrCat("book-1.", manifest_.generation(), ".tiles"), tiles_}};
  }

  bool imports = false;
  Checkpoints checkpoints;
  Files objects;

 private:
  stored_pb::Manifest manifest_;
  stored_pb::CheckpointPart part_;
  std::string cells_;
  std::string tail_;
  std::string tiles_ = FormatFrame("tiles");
};

absl::StatusOr<HistogramShards> Load(Builder& built, Directory& directory, ObjectStore& store,
                                     Backend& backend) {
  if (built.imports) {
    const auto old = Require(Format1Directory::Open(directory));
    built.checkpoints.Clear();
    BF_ASSIGN_OR_RETURN(*built.checkpoints.Add(),
                        old->Import(1, "imported", store, absl::OkStatus));
  }
  return LoadCheckpoints(store, built.checkpoints, backend, absl::OkStatus);
}

absl::Status AtOnce(absl::FunctionRef<absl::Status()> step) { return step(); }

// The numbers of the filled cells, each followed by its words.
std::map<uint32_t, std::vector<Word>> Contents(const HistogramShards& stores) {
  std::map<uint32_t, std::vector<Word>> contents;
  for (const auto& [index, store] : stores) {
    const SparseCells cells = Require(store.cells().ReadFilled(0, SIZE_MAX / 2));
    const size_t size = store.layout().cell_words();
    std::vector<Word>& words = contents[index];
    for (size_t i = 0; i < cells.numbers.size(); ++i) {
      const std::span<const Word> cell = std::span(cells.words).subspan(i * size, size);
      if (IsEmpty(cell.data(), size)) continue;
      words.push_back(cells.numbers[i]);
      words.insert(words.end(), cell.begin(), cell.end());
    }
  }
  return contents;
}

}  // namespace

absl::Status Fuzz(absl::string_view input) {
  Builder built;
  for (const auto& [kind, bytes] : SplitParts(input, kKinds)) {
    BF_RETURN_IF_ERROR(built.Add(kind, bytes));
  }
  built.EndObject();
  MemoryDisks disks({DiskState(built.Format1Files()), DiskState(built.objects)});
  const std::unique_ptr<ObjectStore> store = NewFolderStore(disks.NewDirectory(1));
  const auto backend = cpu::OpenBackend({.memory_bytes = kMemoryBytes, .threads = 1});
  absl::StatusOr<HistogramShards> loaded = Load(built, disks.directory(0), *store, *backend);
  if (const absl::Status& status = loaded.status(); !status.ok()) {
    const bool named = absl::StrContains(status.message(), "disk0/book-1.") ||
                       absl::StrContains(status.message(), "disk1/");
    Require(named || absl::IsResourceExhausted(status),
            "an error names the file: " + status.ToString());
    return status;
  }
  for (auto& [index, histogram] : *loaded) {
    const std::vector<uint64_t> tiles = histogram.cells().tiles().Sorted();
    if (tiles.empty()) continue;
    worker_pb::Change change;
    change.mutable_clear()->add_tiles(tiles.back());
    Require(histogram.Apply(change));
  }
  const auto saved = Contents(*loaded);
  Checkpoints whole;
  *whole.Add() = Require(WriteCheckpoint(*store, "whole", {1}, *loaded, false, AtOnce));
  *built.checkpoints.Add() = Require(WriteCheckpoint(*store, "delta", {1}, *loaded, true, AtOnce));
  loaded->clear();
  const auto reload = [&](const Checkpoints& checkpoints) {
    return Contents(Require(LoadCheckpoints(*store, checkpoints, *backend, absl::OkStatus)));
  };
  Require(reload(whole) == saved, "a checkpoint holds the cells");
  Require(reload(built.checkpoints) == saved, "a delta holds what has changed");
  return absl::OkStatus();
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::array<const google::protobuf::Message*, kKinds> prototypes{};
  prototypes.fill(&stored_pb::Piece::default_instance());
  prototypes[kManifest] = &stored_pb::Manifest::default_instance();
  prototypes[kPart] = &stored_pb::CheckpointPart::default_instance();
  return MutateParts(prototypes, data, size, max_size, seed);
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const Spec& spec : VariedSpecs()) {
    const auto layout = Require(Layout::Create(spec));
    std::vector<uint64_t> tiles = {0};
    if (layout->grows() || layout->cells_per_block() > 8 * layout->tile_cells()) tiles = {0, 1, 5};
    stored_pb::Manifest manifest;
    manifest.mutable_place()->set_position(9);
    manifest.set_generation(1);
    *manifest.add_histograms()->mutable_spec() = ToProto(layout->spec());
    *manifest.mutable_histograms(0)->mutable_tiles() = ToProto(tiles);
    stored_pb::Piece whole;
    *whole.mutable_tiles() = ToProto(tiles);
    stored_pb::Piece later;
    later.mutable_empty()->add_tiles(0);
    later.mutable_tiles()->add_tiles(1);
    for (const Kind last : {kManifest, kFormat1}) {
      seeds.push_back(JoinParts({{kManifest, manifest.SerializeAsString()},
                                 {kPiece, whole.SerializeAsString()},
                                 {kPart, ""},
                                 {kDelta, ""},
                                 {kPiece, later.SerializeAsString()},
                                 {last, manifest.SerializeAsString()}}));
    }
  }
  seeds.push_back(seeds[1] + JoinParts({{kFrame, ""}, {kFrame, ""}}));
  seeds.back() += JoinParts({{kBytes, Frame("") + Frame("")}});
  return seeds;
}

}  // namespace binfleet
