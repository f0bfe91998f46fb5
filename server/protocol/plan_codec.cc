#include "server/protocol/plan_codec.h"

#include <algorithm>
#include <memory>
#include <span>

#include "core/limits.h"
#include "core/status.h"
#include "proto/column_codec.h"

namespace binfleet {
namespace {

absl::Status MalformedRead() { return Invalid("a read from the coordinator is malformed"); }

void WriteAxes(const Projection& projection, worker_pb::Term& message) {
  for (const AxisMap& axis : projection.axes) {
    worker_pb::AxisMap& out = *message.add_axes();
    out.set_extent(axis.extent);
    out.set_stride(axis.stride);
    AppendBytes(std::span(axis.bins), *out.mutable_bins());
  }
}

void WriteAllBlocks(const Projection& projection, worker_pb::Term& message) {
  message.mutable_bases()->Add(projection.bases.begin(), projection.bases.end());
  message.mutable_block_factors()->Add(projection.block_factors.begin(),
                                       projection.block_factors.end());
}

absl::StatusOr<Projection> ReadProjection(const worker_pb::Term& message) {
  if (message.axes_size() > static_cast<int>(kMaxAxes) ||
      (message.block_factors_size() != 0 && message.block_factors_size() != message.bases_size())) {
    return MalformedRead();
  }
  Projection projection = {
      .bases = {message.bases().begin(), message.bases().end()},
      .block_factors = {message.block_factors().begin(), message.block_factors().end()}};
  for (const worker_pb::AxisMap& axis : message.axes()) {
    const std::span<const Segment> bins = ViewAs<Segment>(axis.bins());
    if (axis.extent() == 0 || bins.empty() || bins[0].from != 0 ||
        std::ranges::count(bins, 0U, &Segment::merge) > 0) {
      return MalformedRead();
    }
    projection.axes.push_back({axis.extent(), axis.stride(), {bins.begin(), bins.end()}});
  }
  return projection;
}

absl::StatusOr<std::shared_ptr<ComputedCells>> ReadComputed(
    const worker_pb::Computed& message, std::vector<const worker_pb::Term*>& stored) {
  const std::span<const CellFunction> function = ViewAs<CellFunction>(message.function());
  if (function.size() != 1 || message.operands().empty() || message.operands_size() > 2)
    return MalformedRead();
  auto computed = std::make_shared<ComputedCells>(
      ComputedCells{.function = function[0],
                    .storage = static_cast<Storage>(message.storage()),
                    .count = message.cells(),
                    .stored_cells = message.stored_cells(),
                    .keeps_zeros = message.keeps_zeros()});
  for (const worker_pb::Computed::Operand& one : message.operands()) {
    ComputedCells::Operand& operand = computed->operands.emplace_back();
    BF_ASSIGN_OR_RETURN(operand.sum, FromProto(one.sum(), stored));
    BF_ASSIGN_OR_RETURN(operand.lookup, ReadProjection(one.lookup()));
    operand.count = one.sum().count();
    operand.variance = static_cast<VarianceSource>(one.variance());
    const std::span<const Word> cells = ViewAs<Word>(one.cells());
    operand.cells.assign(cells.begin(), cells.end());
  }
  return computed;
}

}  // namespace

worker_pb::Term ToProto(const PlannedTerm& term) {
  worker_pb::Term message;
  WriteAxes(term.projection, message);
  message.set_value_factor(term.factors.value);
  message.set_variance_factor(term.factors.variance);
  return message;
}

worker_pb::Window ToProto(const PlannedSum& sum, Run window) {
  worker_pb::Window message;
  message.set_first(window.first);
  message.set_count(window.count);
  message.set_storage(static_cast<v1::Storage>(sum.storage));
  message.set_reduction(static_cast<uint32_t>(sum.reduction));
  return message;
}

worker_pb::Term ToProto(const PlannedTerm& term, StoredTermWriter write) {
  const ComputedCells& computed = *term.computed;
  worker_pb::Term message = ToProto(term);
  WriteAllBlocks(term.projection, message);
  worker_pb::Computed& out = *message.mutable_computed();
  AppendBytes(std::span(&computed.function, 1), *out.mutable_function());
  out.set_storage(static_cast<v1::Storage>(computed.storage));
  out.set_cells(computed.count);
  out.set_stored_cells(computed.stored_cells);
  out.set_keeps_zeros(computed.keeps_zeros);
  for (const ComputedCells::Operand& operand : computed.operands) {
    worker_pb::Computed::Operand& one = *out.add_operands();
    worker_pb::Window& sum = *one.mutable_sum() = ToProto(operand.sum, {0, operand.count});
    for (const PlannedTerm& inner : operand.sum.terms) {
      if (inner.computed == nullptr) {
        write(inner, sum);
      } else {
        *sum.add_terms() = ToProto(inner, write);
      }
    }
    WriteAxes(operand.lookup, *one.mutable_lookup());
    WriteAllBlocks(operand.lookup, *one.mutable_lookup());
    one.set_variance(static_cast<uint32_t>(operand.variance));
    AppendBytes(std::span(operand.cells), *one.mutable_cells());
  }
  return message;
}

absl::StatusOr<PlannedSum> FromProto(const worker_pb::Window& message,
                                     std::vector<const worker_pb::Term*>& stored) {
  PlannedSum sum = {.storage = static_cast<Storage>(message.storage()),
                    .reduction = static_cast<Reduction>(message.reduction())};
  for (const worker_pb::Term& one : message.terms()) {
    PlannedTerm& term = sum.terms.emplace_back();
    BF_ASSIGN_OR_RETURN(term.projection, ReadProjection(one));
    term.factors = {one.value_factor(), one.variance_factor()};
    if (one.has_computed()) {
      BF_ASSIGN_OR_RETURN(term.computed, ReadComputed(one.computed(), stored));
    } else {
      term.stored = stored.size();
      stored.push_back(&one);
    }
  }
  return sum;
}

absl::Status CheckTerm(const worker_pb::Term& message, const Projection& projection,
                       const Layout& layout) {
  const auto is_block = [&layout](uint64_t block) { return block < layout.max_blocks(); };
  const bool fits =
      message.blocks_size() == message.bases_size() &&
      std::ranges::all_of(message.blocks(), is_block) && std::ranges::is_sorted(message.blocks()) &&
      std::ranges::equal(projection.axes, layout.binners(), {}, &AxisMap::extent, &Binner::extent);
  return fits ? absl::OkStatus() : MalformedRead();
}

}  // namespace binfleet
