#include "proto/cell_encoder.h"

#include <algorithm>
#include <string>

#include "core/cell_memory.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

// The form is chosen for this many cells at a time.
constexpr size_t kSegmentCells = 1024;
// A shorter run is not worth ending a dense batch for.
constexpr size_t kMinDenseBytes = 1024;
// Leaves room for the segment that fills a batch up.
constexpr size_t kFullBytes = kBatchBytes - kSegmentCells * (kMaxCellWords + 1) * sizeof(Word);

}  // namespace

absl::Status SendBlocks(std::span<const BlockLabels> blocks, const BatchSink& sink) {
  for (size_t next = 0; next < blocks.size();) {
    v1::Batch batch;
    for (size_t bytes = 0; next < blocks.size() && bytes < kBatchBytes / 2; ++next) {
      bytes += (*batch.add_new_blocks() = ToProto(blocks[next])).ByteSizeLong();
    }
    BF_RETURN_IF_ERROR(sink(std::move(batch)));
  }
  return absl::OkStatus();
}

absl::Status CellEncoder::Add(uint64_t first, std::span<const Word> words) {
  for (size_t done = 0; done < words.size(); done += kSegmentCells * cell_words_) {
    const size_t count = std::min(kSegmentCells * cell_words_, words.size() - done);
    BF_RETURN_IF_ERROR(AddSegment(first + done / cell_words_, words.subspan(done, count)));
  }
  return absl::OkStatus();
}

absl::Status CellEncoder::AddSegment(uint64_t first, std::span<const Word> words) {
  const size_t cells = words.size() / cell_words_;
  const size_t filled = CountFilled(words, cell_words_);
  if (filled == 0) return absl::OkStatus();

  const bool interrupts = dense_.has_dense() && dense_end_ != first;
  if (filled * (cell_words_ + 1) >= words.size() &&
      (!interrupts || words.size_bytes() >= kMinDenseBytes)) {
    if (interrupts) BF_RETURN_IF_ERROR(Send(dense_));
    if (!dense_.has_dense()) dense_.mutable_dense()->set_first(first);
    AppendBytes(words, *dense_.mutable_dense()->mutable_cells());
    dense_end_ = first + cells;
    return dense_.dense().cells().size() < kFullBytes ? absl::OkStatus() : Send(dense_);
  }

  v1::Sparse& sparse = *sparse_.mutable_sparse();
  auto* index =
      static_cast<uint64_t*>(GrowArray(ColumnType::kUint64, filled, *sparse.mutable_indices()));
  std::string& bytes = *sparse.mutable_cells();
  const size_t before = bytes.size();
  bytes.resize(before + filled * cell_words_ * sizeof(Word));
  auto* out = reinterpret_cast<Word*>(bytes.data() + before);
  for (size_t i = 0; i < cells; ++i) {
    const Word* cell = &words[i * cell_words_];
    if (IsEmpty(cell, cell_words_)) continue;
    *index++ = first + i;
    for (size_t word = 0; word < cell_words_; ++word) *out++ = cell[word];
  }
  return SendSparseIfFull();
}

absl::Status CellEncoder::AddSingles(std::span<const uint64_t> numbers,
                                     std::span<const Word> words) {
  for (size_t first = 0; first < numbers.size();) {
    const size_t last = std::min(first + kSegmentCells, numbers.size());
    size_t end = first;
    while (end < last && !IsEmpty(&words[end * cell_words_], cell_words_)) ++end;
    if (end > first) {
      v1::Sparse& sparse = *sparse_.mutable_sparse();
      void* indices = GrowArray(ColumnType::kUint64, end - first, *sparse.mutable_indices());
      std::copy(&numbers[first], numbers.data() + end, static_cast<uint64_t*>(indices));
      AppendBytes(words.subspan(first * cell_words_, (end - first) * cell_words_),
                  *sparse.mutable_cells());
      BF_RETURN_IF_ERROR(SendSparseIfFull());
    }
    first = std::max(end, first + 1);
  }
  return absl::OkStatus();
}

absl::Status CellEncoder::SendSparseIfFull() {
  const size_t bytes = sparse_.sparse().cells().size() + sparse_.sparse().indices().data().size();
  return bytes < kFullBytes ? absl::OkStatus() : Send(sparse_);
}

absl::Status CellEncoder::Flush() {
  BF_RETURN_IF_ERROR(Send(dense_));
  return Send(sparse_);
}

absl::Status CellEncoder::Send(v1::Batch& batch) {
  if (batch.content_case() == v1::Batch::CONTENT_NOT_SET) return absl::OkStatus();
  return sink_(std::exchange(batch, {}));
}

}  // namespace binfleet
