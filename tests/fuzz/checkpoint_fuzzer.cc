// The input makes a manifest and a file of tiles. What is refused must be named, and what loads
// must come back the same from the next checkpoint.
#include <array>
#include <map>

#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "proto/spec_codec.h"
#include "server/worker/checkpoint.h"
#include "tests/disk/memory_disks.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/specs.h"

namespace binfleet {
namespace {

enum Kind : uint8_t {
  kManifest,  // With no length, all the tiles count.
  kPiece,     // Cells of the right size follow it.
  kFrame,     // These two go among the tiles.
  kBytes,
  kManifestBytes,
  kKinds
};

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

absl::StatusOr<Files> MakeFiles(absl::string_view input) {
  stored_pb::Manifest manifest;
  std::string head = FormatFrame("manifest");
  std::string tiles = FormatFrame("tiles");
  for (const auto& [kind, bytes] : SplitParts(input, kKinds)) {
    if (kind == kManifestBytes) head = bytes;
    if (kind == kManifest && !manifest.ParseFromString(bytes)) return Invalid("no manifest");
    for (const stored_pb::Manifest::Histogram& histogram : manifest.histograms()) {
      if (IsSlow(histogram.spec())) return Invalid("too many bins");
    }
    if (kind == kPiece || kind == kFrame) tiles += FrameHeader(bytes) + bytes;
    if (kind == kBytes) tiles += bytes;
    if (stored_pb::Piece piece; kind == kPiece && piece.ParseFromString(bytes)) {
      const std::string cells(CellBytes(piece, manifest), static_cast<char>(tiles.size()));
      tiles += FrameHeader(cells) + cells;
    }
  }
  if (manifest.length() == 0) manifest.set_length(tiles.size());
  AppendFrame(manifest, head);
  return Files{{"book-1.manifest", head},
               {absl::StrCat("book-1.", manifest.generation(), ".tiles"), tiles}};
}

absl::Status Fetch(const HistogramShard& store, std::span<const uint64_t> tiles,
                   std::span<Word> words) {
  return Require(store.cells().Gather(tiles))->Read(0, words);
}

// The tiles' numbers, and then their cells.
std::map<uint32_t, std::vector<Word>> Contents(const HistogramShards& stores) {
  std::map<uint32_t, std::vector<Word>> contents;
  for (const auto& [index, store] : stores) {
    const std::vector<uint64_t> tiles = store.tiles().Sorted();
    std::vector<Word>& words = contents[index] = {tiles.begin(), tiles.end()};
    words.resize(tiles.size() * (1 + store.layout().tile_words()));
    if (!tiles.empty()) Require(Fetch(store, tiles, std::span(words).subspan(tiles.size())));
  }
  return contents;
}

}  // namespace

absl::Status Fuzz(absl::string_view input) {
  BF_ASSIGN_OR_RETURN(const Files files, MakeFiles(input));
  MemoryDisks disks({DiskState(files)});
  const auto backend = cpu::OpenBackend({.memory_bytes = kMemoryBytes, .threads = 1});
  Checkpoint checkpoint(disks.directory(0), 1);
  absl::StatusOr<HistogramShards> stores = checkpoint.Load(*backend);
  if (const absl::Status& status = stores.status(); !status.ok()) {
    const bool named = status.message().find("disk0/book-1.") != absl::string_view::npos;
    Require(named || absl::IsResourceExhausted(status), "an error names the file");
    return status;
  }
  for (auto& [index, store] : *stores) {
    const std::vector<uint64_t> tiles = store.tiles().Sorted();
    if (!tiles.empty()) Require(store.Clear({&tiles.back(), 1}));
  }
  const auto saved = Contents(*stores);
  Require(checkpoint.Save({checkpoint.position().position + 1}, *stores, Fetch));
  stores->clear();
  Require(Contents(Require(Checkpoint(disks.directory(0), 1).Load(*backend))) == saved,
          "a checkpoint holds the cells");
  return absl::OkStatus();
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::array<const google::protobuf::Message*, kKinds> prototypes{};
  prototypes.fill(&stored_pb::Piece::default_instance());
  prototypes[kManifest] = &stored_pb::Manifest::default_instance();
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
    seeds.push_back(JoinParts({{kManifest, manifest.SerializeAsString()},
                               {kPiece, whole.SerializeAsString()},
                               {kPiece, later.SerializeAsString()}}));
  }
  const std::string format = FormatFrame("manifest");
  seeds.push_back(seeds[0] + JoinParts({{kManifestBytes, format}, {kFrame, ""}, {kFrame, ""}}));
  seeds.back() += JoinParts({{kBytes, FrameHeader("") + FrameHeader("")}});
  return seeds;
}

}  // namespace binfleet
