#include "proto/selection_codec.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "core/label.h"
#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

using Kind = Locator::Kind;

// A position that is too large for its field must stay too large.
uint32_t Narrow(size_t axis) { return std::min<size_t>(axis, UINT32_MAX); }

absl::Status Encode(const Locator& locator, v1::Locator& message) {
  message.set_offset(locator.offset);
  if (locator.kind == Kind::kUnderflow) message.set_flow(v1::Locator::FLOW_UNDERFLOW);
  if (locator.kind == Kind::kOverflow) message.set_flow(v1::Locator::FLOW_OVERFLOW);
  if (locator.kind == Kind::kNan) message.set_flow(v1::Locator::FLOW_NAN);
  if (locator.kind != Kind::kValue) return absl::OkStatus();
  if (const auto* number = std::get_if<double>(&locator.value)) message.set_number(*number);
  if (const auto* integer = std::get_if<int64_t>(&locator.value)) message.set_integer(*integer);
  if (const auto* text = std::get_if<std::string>(&locator.value)) message.set_text(*text);
  return CheckText("a label", message.text());
}

absl::StatusOr<Locator> Decode(const v1::Locator& message) {
  if (message.has_number()) return Locator::At(message.number(), message.offset());
  if (message.has_integer()) return Locator::At(message.integer(), message.offset());
  if (message.has_text()) return Locator::At(message.text(), message.offset());
  Locator locator = Locator::Index(message.offset());
  if (message.flow() == v1::Locator::FLOW_UNDERFLOW) locator.kind = Kind::kUnderflow;
  if (message.flow() == v1::Locator::FLOW_OVERFLOW) locator.kind = Kind::kOverflow;
  if (message.flow() == v1::Locator::FLOW_NAN) locator.kind = Kind::kNan;
  if (message.has_flow() && locator.kind == Kind::kIndex) return Invalid("unknown flow bin");
  return locator;
}

template <typename Range>
absl::Status EncodeRange(const Range& range, v1::Index::Range& message) {
  if (range.start) BF_RETURN_IF_ERROR(Encode(*range.start, *message.mutable_start()));
  return range.stop ? Encode(*range.stop, *message.mutable_stop()) : absl::OkStatus();
}

template <typename Range>
absl::Status DecodeRange(const v1::Index::Range& message, Range& range) {
  if (message.has_start()) {
    BF_ASSIGN_OR_RETURN(range.start, Decode(message.start()));
  }
  if (message.has_stop()) {
    BF_ASSIGN_OR_RETURN(range.stop, Decode(message.stop()));
  }
  return absl::OkStatus();
}

absl::Status EncodeLabel(const Label& label, v1::Locator& message) {
  return Encode(std::visit([](const auto& value) { return Locator::At(value); }, label), message);
}

absl::StatusOr<Label> DecodeLabel(const v1::Locator& message) {
  if (message.offset() == 0 && message.has_text()) return message.text();
  if (message.offset() == 0 && message.has_integer()) return message.integer();
  return Invalid("a group and its members are named by plain labels");
}

absl::Status Encode(const GroupLabels& group, v1::Index::Groups& message) {
  message.set_drop_overflow(group.drop_overflow);
  for (const auto& [label, members] : group.groups) {
    v1::Index::Groups::Group& out = *message.add_groups();
    BF_RETURN_IF_ERROR(EncodeLabel(label, *out.mutable_label()));
    for (const Label& member : members) BF_RETURN_IF_ERROR(EncodeLabel(member, *out.add_members()));
  }
  return absl::OkStatus();
}

absl::Status Decode(const v1::Index::Groups& message, GroupLabels& group) {
  group.drop_overflow = message.drop_overflow();
  for (const v1::Index::Groups::Group& one : message.groups()) {
    GroupLabels::Group& out = group.groups.emplace_back();
    BF_ASSIGN_OR_RETURN(out.label, DecodeLabel(one.label()));
    for (const v1::Locator& member : one.members()) {
      BF_ASSIGN_OR_RETURN(out.members.emplace_back(), DecodeLabel(member));
    }
  }
  return absl::OkStatus();
}

absl::Status Encode(const ScaleBins& scale, v1::Index::Scale& message) {
  message.mutable_factors()->Add(scale.factors.begin(), scale.factors.end());
  message.set_others(static_cast<v1::Index::Scale::Others>(scale.others));
  for (const Locator& bin : scale.bins) BF_RETURN_IF_ERROR(Encode(bin, *message.add_bins()));
  return absl::OkStatus();
}

absl::Status Decode(const v1::Index::Scale& message, ScaleBins& scale) {
  if (!v1::Index::Scale::Others_IsValid(message.others())) return Invalid("unknown Scale.others");
  scale.factors.assign(message.factors().begin(), message.factors().end());
  scale.others = static_cast<ScaleBins::Others>(message.others());
  for (const v1::Locator& bin : message.bins()) {
    BF_ASSIGN_OR_RETURN(scale.bins.emplace_back(), Decode(bin));
  }
  return absl::OkStatus();
}

absl::Status Encode(const Operation& operation, v1::Operation& message) {
  message.set_kind(static_cast<v1::Operation::Kind>(operation.kind));
  message.set_axis(Narrow(operation.axis));
  message.set_relative_tolerance(operation.relative_tolerance);
  message.set_absolute_tolerance(operation.absolute_tolerance);
  for (const Terms& operand : operation.operands) {
    BF_ASSIGN_OR_RETURN(*message.add_operands(), ToProto(operand));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Operation>> Decode(const v1::Operation& message) {
  if (!v1::Operation::Kind_IsValid(message.kind()))
    return Invalid("an operation is of no known kind");
  Operation operation = {.kind = static_cast<Operation::Kind>(message.kind()),
                         .axis = message.axis(),
                         .relative_tolerance = message.relative_tolerance(),
                         .absolute_tolerance = message.absolute_tolerance()};
  for (const v1::Terms& operand : message.operands()) {
    BF_ASSIGN_OR_RETURN(operation.operands.emplace_back(), FromProto(operand));
  }
  return std::make_shared<const Operation>(std::move(operation));
}

absl::Status Encode(const Index& index, v1::Index& message) {
  message.set_axis(Narrow(index.axis));
  if (const auto* rebin = std::get_if<Rebin>(&index.action)) {
    v1::Index::Rebin& out = *message.mutable_rebin_to();
    out.mutable_edges()->Add(rebin->edges.begin(), rebin->edges.end());
    out.mutable_groups()->Add(rebin->groups.begin(), rebin->groups.end());
    return EncodeRange(*rebin, *out.mutable_range());
  }
  if (const auto* group = std::get_if<GroupLabels>(&index.action))
    return Encode(*group, *message.mutable_group());
  if (const auto* scale = std::get_if<ScaleBins>(&index.action))
    return Encode(*scale, *message.mutable_scale());
  if (const auto* slice = std::get_if<Slice>(&index.action)) {
    message.set_rebin(slice->rebin);
    return EncodeRange(*slice, *message.mutable_slice());
  }
  if (const auto* sum = std::get_if<Sum>(&index.action)) {
    return EncodeRange(*sum, *message.mutable_sum());
  }
  if (const auto* pick = std::get_if<Pick>(&index.action)) {
    return Encode(pick->bin, *message.mutable_pick());
  }
  if (const auto* match = std::get_if<Match>(&index.action)) {
    v1::Index::Patterns& patterns = *message.mutable_match();
    for (const std::string& pattern : match->patterns) {
      BF_RETURN_IF_ERROR(CheckText("a pattern", pattern));
      patterns.add_patterns(pattern);
    }
    return absl::OkStatus();
  }
  if (const auto* unite = std::get_if<UniteLabels>(&index.action)) {
    message.mutable_unite_labels()->set_before(Narrow(unite->before));
    message.mutable_unite_labels()->set_after(Narrow(unite->after));
    return absl::OkStatus();
  }
  v1::Index::List& list = *message.mutable_choose();
  list.set_allow_missing(std::get<Choose>(index.action).allow_missing);
  for (const Locator& bin : std::get<Choose>(index.action).bins) {
    BF_RETURN_IF_ERROR(Encode(bin, *list.add_bins()));
  }
  return absl::OkStatus();
}

absl::Status Decode(const v1::Index& message, Index& index) {
  index.axis = message.axis();
  if (message.has_slice()) {
    Slice& slice = index.action.emplace<Slice>();
    if (message.has_rebin()) slice.rebin = message.rebin();
    return DecodeRange(message.slice(), slice);
  }
  if (message.has_rebin()) return Invalid("rebin goes with a slice");
  if (message.has_rebin_to()) {
    const v1::Index::Rebin& to = message.rebin_to();
    Rebin& rebin = index.action.emplace<Rebin>();
    rebin.edges.assign(to.edges().begin(), to.edges().end());
    rebin.groups.assign(to.groups().begin(), to.groups().end());
    return DecodeRange(to.range(), rebin);
  }
  if (message.has_group()) return Decode(message.group(), index.action.emplace<GroupLabels>());
  if (message.has_scale()) return Decode(message.scale(), index.action.emplace<ScaleBins>());
  if (message.has_sum()) return DecodeRange(message.sum(), index.action.emplace<Sum>());
  if (message.has_pick()) {
    BF_ASSIGN_OR_RETURN(index.action.emplace<Pick>().bin, Decode(message.pick()));
    return absl::OkStatus();
  }
  if (message.has_match()) {
    const auto& patterns = message.match().patterns();
    index.action = Match{{patterns.begin(), patterns.end()}};
    return absl::OkStatus();
  }
  if (message.has_unite_labels()) {
    index.action = UniteLabels{message.unite_labels().before(), message.unite_labels().after()};
    return absl::OkStatus();
  }
  if (!message.has_choose()) return Invalid("an index has no action");
  Choose& choose = index.action.emplace<Choose>();
  choose.allow_missing = message.choose().allow_missing();
  for (const v1::Locator& bin : message.choose().bins()) {
    BF_ASSIGN_OR_RETURN(choose.bins.emplace_back(), Decode(bin));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Selection> ToProto(const Selection& selection) {
  BF_RETURN_IF_ERROR(CheckText("a histogram's name", selection.histogram));
  v1::Selection message;
  message.set_histogram(selection.histogram);
  message.set_book(Narrow(selection.book));
  if (selection.operation != nullptr)
    BF_RETURN_IF_ERROR(Encode(*selection.operation, *message.mutable_operation()));
  for (const Index& index : selection.indices) {
    BF_RETURN_IF_ERROR(Encode(index, *message.add_indices()));
  }
  if (selection.project) {
    v1::Selection::Projection& project = *message.mutable_project();
    for (const size_t axis : *selection.project) project.add_axes(Narrow(axis));
  }
  return message;
}

absl::StatusOr<Selection> FromProto(const v1::Selection& message) {
  if (message.indices_size() > kMaxIndices) {
    return Invalid("a selection has at most ", kMaxIndices, " indices");
  }
  Selection selection = {.histogram = message.histogram(), .book = message.book()};
  if (message.has_operation()) {
    if (!message.histogram().empty())
      return Invalid("a selection has a histogram or an operation, not both");
    BF_ASSIGN_OR_RETURN(selection.operation, Decode(message.operation()));
  }
  for (const v1::Index& index : message.indices()) {
    BF_RETURN_IF_ERROR(Decode(index, selection.indices.emplace_back()));
  }
  if (message.has_project()) {
    selection.project.emplace(message.project().axes().begin(), message.project().axes().end());
  }
  return selection;
}

absl::StatusOr<v1::Terms> ToProto(const Terms& terms) {
  v1::Terms message;
  for (const Term& term : terms) {
    v1::Terms::Term& out = *message.add_terms();
    BF_ASSIGN_OR_RETURN(*out.mutable_selection(), ToProto(term.selection));
    out.set_factor(term.factor);
    out.set_remove(term.remove);
  }
  return message;
}

absl::StatusOr<Terms> FromProto(const v1::Terms& message) {
  Terms terms;
  for (const v1::Terms::Term& term : message.terms()) {
    BF_ASSIGN_OR_RETURN(Selection selection, FromProto(term.selection()));
    terms.push_back({std::move(selection), term.has_factor() ? term.factor() : 1, term.remove()});
  }
  return terms;
}

}  // namespace binfleet
