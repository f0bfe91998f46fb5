#include "server/monitor/page_data.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "nlohmann/json.hpp"
#include "server/monitor/book_progress.h"

namespace binfleet {
namespace {

using Json = nlohmann::json;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json JsonNumber(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  return number;
}

Json CoordinatorJson(const v1::FleetStatus::Coordinator& coordinator) {
  return {{"address", coordinator.address()},     {"lead", coordinator.lead()},
          {"staged", coordinator.staged_bytes()}, {"routed", coordinator.routed_bytes()},
          {"errors", coordinator.store_errors()}, {"trouble", coordinator.store_error()}};
}

Json WorkerJson(const v1::FleetStatus::Worker& worker) {
  return {{"id", worker.id()},
          {"address", worker.address()},
          {"device", worker.device()},
          {"model", worker.model()},
          {"used", worker.memory_used()},
          {"budget", worker.memory_budget()},
          {"away", worker.away()},
          {"draining", worker.draining()},
          {"trouble", worker.checkpoint_error()}};
}

Json BookJson(const BookState& book) {
  const BookProgress progress(book);
  return {{"name", book.ref().name},
          {"edition", absl::StrCat(book.ref().id, ".", book.ref().generation)},
          {"revision", progress.revision},
          {"histograms", progress.histograms},
          {"incomplete", progress.incomplete},
          {"tasks", progress.tasks},
          {"bytes", progress.bytes},
          {"damaged", progress.damaged},
          {"trouble", progress.trouble}};
}

Json AxisJson(const Axis& axis) {
  Json json = {{"name", axis.name}, {"label", axis.label}, {"size", axis.size()}};
  if (!HasLabels(axis)) return json;
  Json& labels = json["labels"] = Json::array();
  for (int64_t bin = 0; bin < std::min(axis.size(), kMaxPlotLabels); ++bin) {
    labels.push_back(LabelOfBin(axis, bin));
  }
  return json;
}

// [value, error]. A mean of nothing has no value, and the error is null where it is not known.
Json PointJson(const Plot& plot, const CellSummary& cell) {
  double variance = plot.has_variances ? cell.variance : NAN;
  if (IsMean(plot.source->storage())) {
    if (cell.sum_of_weights_squared == 0) return Json::array({nullptr, nullptr});
    const double samples = cell.sum_of_weights * cell.sum_of_weights / cell.sum_of_weights_squared;
    variance = samples > 1 ? variance / samples : NAN;
  }
  const double error = std::sqrt(variance);
  return Json::array({JsonNumber(cell.value), std::isfinite(error) ? Json(error) : Json()});
}

}  // namespace

std::string StatusJson(const Coordinator& coordinator, const std::vector<BookPtr>& books) {
  const v1::FleetStatus status = coordinator.Describe();
  Json json = {{"version", status.version()},
               {"uptime", status.uptime_seconds()},
               {"durable", status.durable()},
               {"tasks", status.fills().tasks()},
               {"rows", status.fills().rows()},
               {"bytes", status.fills().bytes()},
               {"duplicates", status.fills().duplicates()},
               {"failures", status.fills().failures()},
               {"staged", status.staged_bytes()},
               {"backlog", status.backlog_bytes()},
               {"journal", status.journal_bytes()},
               {"checkpoints", status.checkpoint_bytes()},
               {"unloaded", status.unloaded_bytes()},
               {"database", status.database()},
               {"store", status.store()},
               {"term", status.term()},
               {"commitLag", status.commit_lag_seconds()},
               {"foldLag", status.fold_lag_entries()},
               {"coordinators", Json::array()},
               {"workers", Json::array()},
               {"books", Json::array()}};
  for (const auto& one : status.coordinators()) {
    json["coordinators"].push_back(CoordinatorJson(one));
  }
  for (const auto& worker : status.workers()) json["workers"].push_back(WorkerJson(worker));
  for (const BookPtr& book : books) json["books"].push_back(BookJson(*book));
  return Dump(json);
}

std::string HistogramsJson(const BookState& book) {
  Json names = Json::array();
  const SchemaPtr schema = book.schema();
  for (const HistogramPtr& histogram : schema->histograms()) names.push_back(histogram->name);
  return Dump(names);
}

std::string CoverageJson(const BookState& book) {
  const v1::BookSummary summary = SummarizeBook(book);
  Json histograms = Json::array();
  for (const auto& one : summary.histograms())
    histograms.push_back(Json::array({one.name(), one.tasks()}));
  return Dump({{"tasks", summary.tasks()}, {"histograms", std::move(histograms)}});
}

std::string PlotJson(const Plot& plot) {
  Json json = {{"storage", StorageName(RoundedStorage(plot.source->storage()))},
               {"merge", plot.merge},
               {"axes", Json::array()},
               {"points", Json::array()},
               {"flow", Json::object()}};
  for (const Axis& axis : plot.source->axes()) json["axes"].push_back(AxisJson(axis));
  auto cell = plot.cells.begin();
  const auto next = [&] { return PointJson(plot, *cell++); };
  if (!plot.axis) {
    json["points"].push_back(next());
    return Dump(json);
  }

  const Axis& axis = plot.source->axes()[*plot.axis];
  json["axis"] = *plot.axis;
  if (axis.underflow) json["flow"]["underflow"] = next();
  for (int64_t bin = 0; bin < plot.bins; ++bin) json["points"].push_back(next());
  if (axis.overflow) json["flow"]["overflow"] = next();
  if (axis.nanflow) json["flow"]["NaN"] = next();
  if (HasLabels(axis)) return Dump(json);

  json["integer"] = axis.kind == AxisKind::kInteger;
  json["logarithmic"] = axis.transform == Transform::kLog;
  for (int64_t bin = 0; bin <= plot.bins; ++bin) {
    json["edges"].push_back(JsonNumber(axis.Edge(std::min(bin * plot.merge, axis.size()))));
  }
  return Dump(json);
}

}  // namespace binfleet
