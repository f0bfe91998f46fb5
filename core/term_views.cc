#include "core/term_views.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "core/growing_bins.h"
#include "core/numbering.h"
#include "core/status.h"

namespace binfleet {
namespace {

// One term, part of the way through its indices. It stops at each UniteLabels.
class TermViewer {
 public:
  TermViewer(const Selection& selection, const Layout& layout)
      : selection_(&selection),
        layout_(&layout),
        views_(layout.axes().begin(), layout.axes().end()) {}

  absl::Status Advance() {
    for (; next_ < selection_->indices.size(); ++next_) {
      BF_RETURN_IF_ERROR(CheckKept(index().axis));
      if (waiting() != nullptr) break;
      const auto apply = [this]<typename Action>(const Action& action) {
        if constexpr (std::is_same_v<Action, UniteLabels>) {
          return absl::OkStatus();
        } else {
          return views_[index().axis].Apply(action);
        }
      };
      BF_RETURN_IF_ERROR(AnnotateWithAxis(std::visit(apply, index().action)));
    }
    return absl::OkStatus();
  }

  // The step at which it has stopped. Null at the end.
  const UniteLabels* waiting() const {
    return next_ < selection_->indices.size() ? std::get_if<UniteLabels>(&index().action) : nullptr;
  }
  const Axis& waiting_axis() const { return views_[index().axis].axis(); }
  bool reproducible() const { return layout_->spec().reproducible; }

  absl::Status Resume(const Choose& labels) {
    if (!waiting_axis().growth) {
      return AnnotateWithAxis(Invalid("only a growing axis unites its labels"));
    }
    BF_RETURN_IF_ERROR(AnnotateWithAxis(views_[index().axis].Apply(labels)));
    ++next_;
    return Advance();
  }

  absl::Status CheckLike(const Axis& other) const {
    if (waiting_axis().BinsLike(other)) return absl::OkStatus();
    return Invalid("the operands differ in ", layout_->DescribeAxis(index().axis));
  }

  absl::Status Resume(const Axis& united) {
    if (united.growth) views_[index().axis].Widen(united);
    ++next_;
    return Advance();
  }

  absl::StatusOr<std::vector<AxisView>> Project() {
    const auto& kept = selection_->project;
    if (!kept) return std::move(views_);
    BF_RETURN_IF_ERROR(layout_->CheckAxes(*kept));
    for (size_t axis = 0; axis < views_.size(); ++axis) {
      if (std::ranges::count(*kept, axis) > 0) {
        BF_RETURN_IF_ERROR(CheckKept(axis));
      } else if (!views_[axis].removed()) {
        BF_RETURN_IF_ERROR(views_[axis].Apply(Sum()));
      }
    }
    return std::move(views_);
  }

 private:
  const Index& index() const { return selection_->indices[next_]; }

  absl::Status AnnotateWithAxis(const absl::Status& status) const {
    return Annotate(status, layout_->DescribeAxis(index().axis));
  }

  absl::Status CheckKept(size_t axis) const {
    BF_RETURN_IF_ERROR(layout_->CheckAxes({&axis, 1}));
    if (!views_[axis].removed()) return absl::OkStatus();
    return Invalid(layout_->DescribeAxis(axis), " has been removed by an earlier index");
  }

  const Selection* selection_;
  const Layout* layout_;
  std::vector<AxisView> views_;
  size_t next_ = 0;
};

absl::Status UnmatchedUnion() {
  return Invalid("terms that unite their labels must each have that step, and count one another");
}

// Rebinning may have made the axes fixed ones, which must then agree as they are.
absl::Status UniteRanges(std::span<TermViewer> group) {
  Axis united = group[0].waiting_axis();
  for (const TermViewer& viewer : group) {
    BF_RETURN_IF_ERROR(viewer.CheckLike(united));
    if (united.growth) UniteBins(united, viewer.waiting_axis());
  }
  for (TermViewer& viewer : group) BF_RETURN_IF_ERROR(viewer.Resume(united));
  return absl::OkStatus();
}

// The labels come in the order that the sum of these terms would give them.
absl::Status UniteGroup(std::span<TermViewer> group) {
  Numbering<Label> united;
  for (size_t i = 0; i < group.size(); ++i) {
    const UniteLabels* step = group[i].waiting();
    if (step == nullptr || step->before != i || step->after != group.size() - 1 - i) {
      return UnmatchedUnion();
    }
    for (const Label& label : group[i].waiting_axis().labels) united.Number(label);
  }
  if (!group[0].waiting_axis().is_category()) return UniteRanges(group);
  std::vector<Label> labels = united.keys();
  if (labels.size() > group[0].waiting_axis().labels.size() &&
      std::ranges::all_of(group, &TermViewer::reproducible)) {
    std::ranges::sort(labels);
  }
  Choose all = {.allow_missing = true};
  for (const Label& label : labels) {
    all.bins.push_back(std::visit([](const auto& value) { return Locator::At(value); }, label));
  }
  for (TermViewer& viewer : group) BF_RETURN_IF_ERROR(viewer.Resume(all));
  return absl::OkStatus();
}

}  // namespace

// A group goes on once its last term has come. An inner sum ends no later than the sum around it.
absl::Status ViewTerms(std::span<const Term> terms, std::span<const Layout* const> layouts,
                       TermViewSink sink) {
  std::vector<TermViewer> open;
  size_t done = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    TermViewer& last = open.emplace_back(terms[i].selection, *layouts[i]);
    BF_RETURN_IF_ERROR(last.Advance());
    while (last.waiting() != nullptr && last.waiting()->after == 0) {
      if (last.waiting()->before >= open.size()) return UnmatchedUnion();
      BF_RETURN_IF_ERROR(UniteGroup(std::span(open).last(last.waiting()->before + 1)));
    }
    if (last.waiting() != nullptr) continue;
    for (TermViewer& viewer : open) {
      if (viewer.waiting() != nullptr) return UnmatchedUnion();
      BF_ASSIGN_OR_RETURN(std::vector<AxisView> views, viewer.Project());
      BF_RETURN_IF_ERROR(sink(done++, std::move(views)));
    }
    open.clear();
  }
  return open.empty() ? absl::OkStatus() : UnmatchedUnion();
}

}  // namespace binfleet
