#include "proto/spec_codec.h"

#include <string>
#include <utility>

#include "core/axis.h"
#include "core/status.h"

namespace binfleet {
namespace {

using MetadataMessage = google::protobuf::Map<std::string, v1::MetadataValue>;

void Encode(const Metadata& metadata, MetadataMessage& message) {
  for (const auto& [key, value] : metadata) {
    v1::MetadataValue& out = message[key];
    if (const auto* flag = std::get_if<bool>(&value)) out.set_flag(*flag);
    if (const auto* integer = std::get_if<int64_t>(&value)) out.set_integer(*integer);
    if (const auto* number = std::get_if<double>(&value)) out.set_number(*number);
    if (const auto* text = std::get_if<std::string>(&value)) out.set_text(*text);
  }
}

absl::StatusOr<Metadata> Decode(const MetadataMessage& message) {
  Metadata metadata;
  for (const auto& [key, value] : message) {
    if (value.has_flag()) metadata[key] = value.flag();
    if (value.has_integer()) metadata[key] = value.integer();
    if (value.has_number()) metadata[key] = value.number();
    if (value.has_text()) metadata[key] = value.text();
    if (!metadata.contains(key)) return Invalid("metadata '", key, "' has no value");
  }
  return metadata;
}

void EncodeRegular(const Axis& axis, v1::RegularAxis& message) {
  message.set_bins(axis.bins);
  message.set_start(axis.start);
  message.set_stop(axis.stop);
  message.set_transform(static_cast<v1::RegularAxis::Transform>(axis.transform));
  message.set_power(axis.power);
  for (const Step& step : axis.thresholds) {
    message.add_thresholds(FromOrderedKey(step.from));
    message.add_threshold_bins(step.index);
  }
}

absl::StatusOr<Axis> DecodeRegular(const std::string& name, const v1::RegularAxis& message) {
  if (!v1::RegularAxis::Transform_IsValid(message.transform())) {
    return Invalid("unknown transform ", static_cast<int>(message.transform()));
  }
  if (message.thresholds_size() != message.threshold_bins_size()) {
    return Invalid("thresholds and their bins differ in length");
  }
  Axis axis = Axis::Regular(name, message.bins(), message.start(), message.stop());
  axis.transform = static_cast<Transform>(message.transform());
  axis.power = message.power();
  for (int i = 0; i < message.thresholds_size(); ++i) {
    axis.thresholds.push_back({OrderedKey(message.thresholds(i)), message.threshold_bins(i)});
  }
  return axis;
}

void EncodeKind(const Axis& axis, v1::Axis& message) {
  switch (axis.kind) {
    case AxisKind::kRegular:
      EncodeRegular(axis, *message.mutable_regular());
      break;
    case AxisKind::kVariable:
      message.mutable_variable()->mutable_edges()->Add(axis.edges.begin(), axis.edges.end());
      break;
    case AxisKind::kInteger:
      message.mutable_integer()->set_start(axis.integer_start);
      message.mutable_integer()->set_stop(axis.integer_stop);
      break;
    case AxisKind::kBoolean:
      message.mutable_boolean();
      break;
    case AxisKind::kIntCategory: {
      v1::IntCategoryAxis& category = *message.mutable_int_category();
      for (const Label& label : axis.labels) category.add_labels(std::get<int64_t>(label));
      break;
    }
    case AxisKind::kStrCategory: {
      v1::StrCategoryAxis& category = *message.mutable_str_category();
      for (const Label& label : axis.labels) category.add_labels(std::get<std::string>(label));
      break;
    }
  }
}

template <typename Repeated>
auto AsVector(const Repeated& values) {
  return std::vector<typename Repeated::value_type>(values.begin(), values.end());
}

absl::StatusOr<Axis> DecodeKind(const v1::Axis& message) {
  const std::string& name = message.name();
  switch (message.kind_case()) {
    case v1::Axis::kRegular:
      return DecodeRegular(name, message.regular());
    case v1::Axis::kVariable:
      return Axis::Variable(name, AsVector(message.variable().edges()));
    case v1::Axis::kInteger:
      return Axis::Integer(name, message.integer().start(), message.integer().stop());
    case v1::Axis::kBoolean:
      return Axis::Boolean(name);
    case v1::Axis::kIntCategory:
      return Axis::IntCategory(name, AsVector(message.int_category().labels()));
    case v1::Axis::kStrCategory:
      return Axis::StrCategory(name, AsVector(message.str_category().labels()));
    default:
      return Invalid("its kind (regular, variable, ...) is not set");
  }
}

void Encode(const Axis& axis, v1::Axis& message) {
  message.set_name(axis.name);
  message.set_label(axis.label);
  Encode(axis.metadata, *message.mutable_metadata());
  message.set_underflow(axis.underflow);
  message.set_overflow(axis.overflow);
  message.set_circular(axis.circular);
  message.set_growth(axis.growth);
  message.set_nanflow(axis.nanflow);
  if (axis.has_grown()) {
    v1::Grown& grown = *message.mutable_grown();
    grown.set_below(axis.grown.below);
    grown.set_above(axis.grown.above);
    grown.set_booked_start(axis.grown.booked_start);
    grown.set_booked_stop(axis.grown.booked_stop);
  }
  EncodeKind(axis, message);
}

absl::StatusOr<Axis> Decode(const v1::Axis& message) {
  BF_ASSIGN_OR_RETURN(Axis axis, DecodeKind(message));
  axis.label = message.label();
  BF_ASSIGN_OR_RETURN(axis.metadata, Decode(message.metadata()));
  axis.underflow = !message.has_underflow() || message.underflow();
  axis.overflow = !message.has_overflow() || message.overflow();
  axis.circular = message.circular();
  axis.growth = message.growth();
  axis.nanflow = message.nanflow();
  const v1::Grown& grown = message.grown();
  axis.grown = {grown.below(), grown.above(), grown.booked_start(), grown.booked_stop()};
  return axis;
}

}  // namespace

v1::Spec ToProto(const Spec& spec) {
  v1::Spec message;
  for (const Axis& axis : spec.axes) Encode(axis, *message.add_axes());
  message.set_storage(static_cast<v1::Storage>(spec.storage));
  Encode(spec.metadata, *message.mutable_metadata());
  message.set_reproducible(spec.reproducible);
  message.set_max_weight(spec.max_weight);
  return message;
}

absl::StatusOr<Spec> FromProto(const v1::Spec& message) {
  if (!v1::Storage_IsValid(message.storage())) {
    return Invalid("unknown storage ", static_cast<int>(message.storage()));
  }
  Spec spec = {.storage = static_cast<Storage>(message.storage()),
               .reproducible = message.reproducible(),
               .max_weight = message.max_weight()};
  for (const v1::Axis& axis_message : message.axes()) {
    absl::StatusOr<Axis> axis = Decode(axis_message);
    if (!axis.ok()) return Annotate(axis.status(), AxisName(axis_message.name(), spec.axes.size()));
    spec.axes.push_back(*std::move(axis));
  }
  BF_ASSIGN_OR_RETURN(spec.metadata, Decode(message.metadata()));
  return spec;
}

absl::StatusOr<std::shared_ptr<const Layout>> LayoutFromProto(const v1::Spec& message) {
  BF_ASSIGN_OR_RETURN(Spec spec, FromProto(message));
  return Layout::Create(std::move(spec));
}

v1::Booking ToProto(const Booking& booking) {
  v1::Booking message;
  message.set_name(booking.name);
  *message.mutable_spec() = ToProto(booking.spec);
  message.set_placement(static_cast<v1::Placement>(booking.placement));
  return message;
}

absl::StatusOr<Booking> FromProto(const v1::Booking& message) {
  if (!v1::Placement_IsValid(message.placement())) {
    return Invalid("unknown placement ", static_cast<int>(message.placement()));
  }
  BF_ASSIGN_OR_RETURN(Spec spec, FromProto(message.spec()));
  return Booking{message.name(), std::move(spec), static_cast<Placement>(message.placement())};
}

v1::Block ToProto(const BlockLabels& labels) {
  v1::Block message;
  for (const Label& label : labels) {
    v1::Label& out = *message.add_labels();
    if (const auto* integer = std::get_if<int64_t>(&label)) out.set_integer(*integer);
    if (const auto* text = std::get_if<std::string>(&label)) out.set_text(*text);
  }
  return message;
}

absl::StatusOr<BlockLabels> FromProto(const v1::Block& message, const Layout& layout) {
  BlockLabels labels;
  labels.reserve(layout.growing_axes().size());
  for (const v1::Label& label : message.labels()) {
    if (!label.has_text() && !label.has_integer()) return Invalid("a label has no value");
    labels.push_back(label.has_text() ? Label(label.text()) : Label(label.integer()));
  }
  BF_RETURN_IF_ERROR(layout.CheckBlock(labels));
  return labels;
}

v1::BookRef ToProto(const BookRef& ref) {
  v1::BookRef message;
  message.set_name(ref.name);
  message.set_id(ref.id);
  message.set_generation(ref.generation);
  message.set_revision(ref.revision);
  return message;
}

BookRef FromProto(const v1::BookRef& message) {
  return {message.name(), message.id(), message.generation(), message.revision()};
}

v1::TaskKey ToProto(const TaskKey& key) {
  v1::TaskKey message;
  message.set_name(key.name);
  if (key.range) {
    message.mutable_range()->set_start(key.range->start);
    message.mutable_range()->set_stop(key.range->stop);
  }
  return message;
}

TaskKey FromProto(const v1::TaskKey& message) {
  TaskKey key = {message.name()};
  if (message.has_range()) key.range = EntryRange{message.range().start(), message.range().stop()};
  return key;
}

}  // namespace binfleet
