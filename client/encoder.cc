#include "client/encoder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "core/status.h"

namespace binfleet {
namespace {

// Estimates the sum of the squared weights from up to 1,024 of them, evenly spread.
absl::StatusOr<double> EstimateWeightSquares(const Events& events, Backend& backend) {
  constexpr size_t kSamples = 1024;
  const size_t count = events.rows * events.width;
  Column weight = events.weight;
  std::vector<double> fetched;
  if (weight.on_device) {
    weight = weight.Slice(0, std::min(count, kSamples));
    fetched.resize(weight.size);
    BF_RETURN_IF_ERROR(backend.Fetch(weight, fetched.data()));
    weight = {weight.type, fetched.data(), weight.size};
  }
  const size_t size = weight.is_array() ? weight.size : 1;
  const size_t samples = std::min(size, kSamples);
  double squares = 0;
  for (size_t i = 0; i < samples; ++i)
    squares += std::pow(weight.At<double>(i * size / samples), 2);
  return squares / static_cast<double>(samples) * static_cast<double>(count);
}

}  // namespace

Encoder::Encoder(std::shared_ptr<const Layout> layout, BatchSink sink)
    : layout_(std::move(layout)),
      sink_(std::move(sink)),
      rows_(*layout_, std::bind_front(&Encoder::Send, this)),
      cells_(layout_->storage(), [this](v1::Batch batch) {
        batch.set_weighted(weighted_);
        batch.set_weight_squares(std::exchange(weight_squares_, 0));
        return Send(std::move(batch));
      }) {}

absl::Status Encoder::Admit(const ResolvedFill& fill) const {
  BF_RETURN_IF_ERROR(AddMagnitudes(magnitude_, fill.magnitude()).status());
  return CheckRoomForBlocks(*layout_, blocks_, fill);
}

absl::Status Encoder::Add(ResolvedFill& fill, Backend& backend, uint64_t spare_bytes) {
  if (fill.events().rows == 0) return absl::OkStatus();
  BF_RETURN_IF_ERROR(precision_.AddFill(fill, std::bind_front(&Backend::Fetch, &backend)));
  magnitude_ += fill.magnitude();
  weighted_ = weighted_ || fill.events().weight.present();
  const std::vector<uint64_t> blocks = NumberBlocks(fill.blocks());
  fill.Renumber(blocks);

  const Events& events = fill.events();
  DenseAccumulator& accumulator =
      accumulators_.try_emplace(&backend, layout_, backend).first->second;
  const uint64_t fill_bytes = events.rows * RowPacker::RowBytes(events, cells());
  const uint64_t affordable = fill_bytes + std::min(row_bytes_, spare_bytes);
  const uint64_t new_cells = accumulator.CountMissing(blocks) * layout_->cells_per_block();
  if (new_cells <= affordable / layout_->cell_bytes()) {
    if (new_cells > 0) row_bytes_ = 0;
    if (events.weight.present() && !HasSquares(layout_->storage())) {
      BF_ASSIGN_OR_RETURN(const double squares, EstimateWeightSquares(events, backend));
      weight_squares_ += squares;
    }
    return accumulator.Add(events, blocks);
  }
  row_bytes_ += fill_bytes;
  return rows_.Add(events, cells(), backend);
}

absl::StatusOr<std::vector<uint64_t>> Encoder::AddBlocks(std::span<const BlockLabels> blocks) {
  std::vector<uint64_t> numbers = NumberBlocks(blocks);
  BF_RETURN_IF_ERROR(DeclareBlocks());
  return numbers;
}

std::vector<uint64_t> Encoder::NumberBlocks(std::span<const BlockLabels> blocks) {
  std::vector<uint64_t> numbers;
  numbers.reserve(blocks.size());
  for (const BlockLabels& labels : blocks) numbers.push_back(blocks_.Number(labels));
  return numbers;
}

absl::Status Encoder::DeclareBlocks() {
  if (!layout_->grows()) return absl::OkStatus();
  const size_t declared = std::exchange(declared_blocks_, blocks_.size());
  return SendBlocks(std::span(blocks_.keys()).subspan(declared), sink_);
}

absl::Status Encoder::Send(v1::Batch batch) {
  BF_RETURN_IF_ERROR(DeclareBlocks());
  return sink_(std::move(batch));
}

absl::Status Encoder::AddCells(const Sums& sums, bool weighted) {
  weighted_ = weighted_ || weighted;
  std::span<const Word> rest = sums.words;
  for (const Run& run : sums.runs) {
    BF_RETURN_IF_ERROR(cells_.Add(run.first, rest.first(run.count * layout_->cell_words())));
    rest = rest.subspan(run.count * layout_->cell_words());
  }
  cell_bytes_ = cells_.held_bytes();
  return absl::OkStatus();
}

absl::Status Encoder::Flush() {
  BF_RETURN_IF_ERROR(DeclareBlocks());  // Labels count even if all their rows were dropped.
  for (const auto& [backend, accumulator] : accumulators_) {
    BF_RETURN_IF_ERROR(
        accumulator.Read(blocks_.size(), std::bind_front(&CellEncoder::Add, &cells_)));
  }
  accumulators_.clear();
  BF_RETURN_IF_ERROR(cells_.Flush());
  cell_bytes_ = 0;
  return rows_.Flush();
}

uint64_t Encoder::held_bytes() const {
  uint64_t bytes = rows_.held_bytes() + cell_bytes_;
  for (const auto& [backend, accumulator] : accumulators_) bytes += accumulator.bytes();
  return bytes;
}

}  // namespace binfleet
