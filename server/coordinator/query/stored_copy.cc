#include "server/coordinator/query/stored_copy.h"

#include <algorithm>
#include <vector>

#include "core/bytes.h"
#include "core/status.h"
#include "kernels/sparse/sparse_cells.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// In one call, so that a slow reader keeps no thread of a worker for long.
constexpr uint64_t kCallBytes = uint64_t{32} << 20;

class PieceEncoder {
 public:
  PieceEncoder(const TermSource& source, CellEncoder& encoder)
      : layout_(*source.histogram->layout), blocks_(source.numbers), encoder_(encoder) {}

  absl::Status Add(const worker_pb::Piece& piece) {
    const std::span<const uint64_t> tiles = ViewTiles(piece.tiles());
    const std::span<const uint64_t> numbers = ViewAs<uint64_t>(piece.numbers());
    const std::span<const Word> words = ViewAs<Word>(piece.words());
    const size_t tile_words = layout_.tile_words();
    if (words.size() != tiles.size() * tile_words + numbers.size() * layout_.cell_words()) {
      return absl::InternalError("a worker sent malformed cells");
    }
    for (size_t i = 0; i < tiles.size(); ++i) {
      BF_RETURN_IF_ERROR(AddTile(tiles[i], words.subspan(i * tile_words, tile_words)));
    }
    return AddListed(numbers, words.subspan(tiles.size() * tile_words));
  }

 private:
  absl::Status AddTile(uint64_t tile, std::span<const Word> words) {
    const uint64_t cells = layout_.cells_per_block();
    const uint64_t begin = tile << layout_.tile_shift();
    const uint64_t end = begin + layout_.tile_cells();
    for (auto block = std::ranges::lower_bound(blocks_, begin / cells);
         block != blocks_.end() && *block * cells < end; ++block) {
      const uint64_t from = std::max(begin, *block * cells);
      const uint64_t to = std::min(end, (*block + 1) * cells);
      BF_RETURN_IF_ERROR(encoder_.Add((block - blocks_.begin()) * cells + from % cells,
                                      words.subspan((from - begin) * layout_.cell_words(),
                                                    (to - from) * layout_.cell_words())));
    }
    return absl::OkStatus();
  }

  absl::Status AddListed(std::span<const uint64_t> numbers, std::span<const Word> words) {
    const uint64_t cells = layout_.cells_per_block();
    while (!numbers.empty()) {
      const uint64_t block = numbers.front() / cells;
      const size_t count = std::ranges::lower_bound(numbers, (block + 1) * cells) - numbers.begin();
      const auto found = std::ranges::lower_bound(blocks_, block);
      if (found != blocks_.end() && *found == block) {
        const uint64_t shift = (block - (found - blocks_.begin())) * cells;
        renumbered_.assign(numbers.begin(), numbers.begin() + static_cast<ptrdiff_t>(count));
        for (uint64_t& number : renumbered_) number -= shift;
        BF_RETURN_IF_ERROR(
            encoder_.AddSingles(renumbered_, words.first(count * layout_.cell_words())));
      }
      numbers = numbers.subspan(count);
      words = words.subspan(count * layout_.cell_words());
    }
    return absl::OkStatus();
  }

  const Layout& layout_;
  const std::vector<uint64_t>& blocks_;
  CellEncoder& encoder_;
  std::vector<uint64_t> renumbered_;
};

}  // namespace

absl::Status CopyStoredCells(const PinnedRead& read, const TermSource& source,
                             CellEncoder& encoder) {
  PieceEncoder pieces(source, encoder);
  for (const Cut::Holder& holder : source.holders) {
    // A call that breaks off goes on from here, wherever the shard is then.
    uint64_t next = 0;
    const auto describe = [&](HomeId home) {
      worker_pb::CollectRequest request;
      request.set_home(home);
      request.mutable_stored()->set_histogram(source.histogram->index);
      request.mutable_stored()->set_first(next);
      request.mutable_stored()->set_max_bytes(kCallBytes);
      return request;
    };
    absl::Status encoded;  // Kept from Retry, since the client may have had a part of the piece.
    const auto encode = [&](const worker_pb::Piece& piece) {
      encoded = pieces.Add(piece);
      next = piece.end();
      return encoded.ok() ? encoded : absl::CancelledError();
    };
    while (next != kNoEnd) {
      const absl::Status status = read.Retry([&] {
        return read.Collect({source.book, holder.shard}, describe, encode);
      });
      BF_RETURN_IF_ERROR(encoded);
      BF_RETURN_IF_ERROR(status);
    }
  }
  return absl::OkStatus();
}

}  // namespace binfleet
