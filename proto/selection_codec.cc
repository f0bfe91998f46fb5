#include "proto/selection_codec.h"

#include <algorithm>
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

absl::Status Encode(const Index& index, v1::Index& message) {
  message.set_axis(Narrow(index.axis));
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
  Selection selection = {message.histogram()};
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
