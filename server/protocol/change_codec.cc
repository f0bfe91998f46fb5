#include "server/protocol/change_codec.h"

#include <algorithm>

#include "core/status.h"
#include "proto/column_codec.h"

namespace binfleet {
namespace {

absl::Status Malformed() { return Invalid("a change's parts do not agree in length"); }

absl::StatusOr<Column> ViewRows(const v1::Column& message, size_t rows) {
  BF_ASSIGN_OR_RETURN(const Column column, ViewNumbers(message));
  if (column.is_array() && column.size != rows) return Malformed();
  return column;
}

absl::StatusOr<Column> ViewSample(const v1::Column& message, size_t rows, const Layout& layout) {
  BF_ASSIGN_OR_RETURN(const Column sample, ViewRows(message, rows));
  if (sample.present() != IsMean(layout.storage())) return Malformed();
  return sample;
}

}  // namespace

worker_pb::Events ToProto(const Events& events) {
  worker_pb::Events message;
  message.set_rows(events.rows);
  message.set_width(events.width);
  for (const Column& column : events.coordinates) SetColumn(column, *message.add_coordinates());
  SetColumn(events.group, *message.mutable_group());
  message.mutable_bases()->Add(events.bases.begin(), events.bases.end());
  SetColumn(events.weight, *message.mutable_weight());
  SetColumn(events.sample, *message.mutable_sample());
  return message;
}

worker_pb::Tiles ToProto(std::span<const uint64_t> tiles) {
  worker_pb::Tiles message;
  message.mutable_tiles()->Add(tiles.begin(), tiles.end());
  return message;
}

std::span<const uint64_t> ViewTiles(const worker_pb::Tiles& message) {
  return {message.tiles().data(), static_cast<size_t>(message.tiles_size())};
}

absl::StatusOr<Events> ViewEvents(const worker_pb::Events& message, const Layout& layout) {
  Events events = {.rows = message.rows(), .width = message.width()};
  for (const v1::Column& column : message.coordinates()) {
    BF_ASSIGN_OR_RETURN(events.coordinates.emplace_back(), ViewRows(column, events.rows));
  }
  events.bases = std::span(message.bases().data(), message.bases().size());
  if (events.coordinates.size() != layout.fixed_axes().size() || events.width == 0 ||
      events.bases.size() < events.width) {
    return Malformed();
  }
  BF_ASSIGN_OR_RETURN(events.group, ViewRows(message.group(), events.rows));
  BF_ASSIGN_OR_RETURN(events.weight, ViewRows(message.weight(), events.rows * events.width));
  BF_ASSIGN_OR_RETURN(events.sample, ViewSample(message.sample(), events.rows, layout));
  return events;
}

absl::StatusOr<Entries> ViewEntries(const worker_pb::Entries& message, const Layout& layout) {
  Entries entries;
  BF_ASSIGN_OR_RETURN(entries.cells, ViewArray(message.cells()));
  BF_ASSIGN_OR_RETURN(entries.weight, ViewRows(message.weight(), entries.cells.size));
  BF_ASSIGN_OR_RETURN(entries.sample, ViewSample(message.sample(), entries.cells.size, layout));
  return entries;
}

absl::StatusOr<Sums> ViewSums(const worker_pb::Sums& message, const Layout& layout) {
  const Sums sums = {ViewAs<Run>(message.runs()), ViewAs<Word>(message.words())};
  uint64_t cells = 0;
  for (const Run& run : sums.runs) cells += run.count;
  if (cells * layout.cell_words() != sums.words.size()) return Malformed();
  return sums;
}

EntriesForm FormOf(const worker_pb::Entries& entries) {
  const auto scalar = [](const v1::Column& column) {
    return column.has_array() ? "" : column.SerializeAsString();
  };
  return {entries.cells().type(), entries.weight().array().type(), scalar(entries.weight()),
          entries.sample().array().type(), scalar(entries.sample())};
}

void Append(const worker_pb::Entries& from, worker_pb::Entries& to) {
  const auto append = [](const v1::Array& values, v1::Array* array) {
    array->mutable_data()->append(values.data());
  };
  append(from.cells(), to.mutable_cells());
  if (from.weight().has_array())
    append(from.weight().array(), to.mutable_weight()->mutable_array());
  if (from.sample().has_array())
    append(from.sample().array(), to.mutable_sample()->mutable_array());
}

}  // namespace binfleet
