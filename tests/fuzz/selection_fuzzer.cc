// The input is a Terms message, which is read from small histograms. A read that is taken must give
// the axes that were promised for it.
#include <algorithm>
#include <memory>

#include "client/local/local_histogram.h"
#include "core/plan.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "proto/selection_codec.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/message_mutator.h"

namespace binfleet {
namespace {

std::vector<LocalHistogram> MakeHistograms() {
  static Backend& backend = *cpu::OpenBackend({.threads = 1}).release();
  const Axis x = Axis::Regular("x", 4, 0, 4);
  Axis with_nan = x;
  with_nan.nanflow = true;
  const Axis growing = Axis::StrCategory("s", {"a", "b", "ab"}, true);
  const std::vector<Spec> specs = {
      {{x, growing}, Storage::kWeight},
      {{Axis::StrCategory("s", {"c", "a"}, true), Axis::Regular("y", 2, 0, 1), with_nan}},
      {{Axis::StrCategory("f", {"a", "b"}, false), x}, Storage::kInt64},
      {{x, Axis::StrCategory("s", {}, true)}},
      {{growing}, Storage::kMean}};
  std::vector<LocalHistogram> histograms;
  for (const Spec& spec : specs) {
    const std::shared_ptr<const Layout> layout = Require(Layout::Create(spec));
    uint64_t words = layout->cell_words();
    for (const Axis& axis : layout->axes()) words *= axis.extent();
    const std::vector<Word> cells(words, spec.storage == Storage::kInt64 ? 2 : AsWord(2));
    histograms.push_back(Require(LocalHistogram::Create(spec, backend, cells)));
  }
  return histograms;
}

Terms Of(Operation::Kind kind, std::vector<Terms> operands, size_t axis = 0) {
  return {{{.operation = std::make_shared<Operation>(Operation{kind, std::move(operands), axis})}}};
}

}  // namespace

absl::Status Fuzz(absl::string_view input) {
  static const auto& all = *new std::vector<LocalHistogram>(MakeHistograms());
  v1::Terms message;
  if (!message.ParseFromArray(input.data(), static_cast<int>(input.size()))) {
    return Invalid("not a Terms message");
  }
  BF_ASSIGN_OR_RETURN(const Terms terms, FromProto(message));
  std::vector<const LocalHistogram*> histograms;
  std::vector<Spec> specs;
  for (const Term* term : StoredTerms(terms)) {
    histograms.push_back(&all[term->selection.book % all.size()]);
    specs.push_back(histograms.back()->spec());
  }
  BF_ASSIGN_OR_RETURN(const Histogram result, LocalHistogram::ReadSum(terms, histograms));
  Require(std::ranges::equal(result.spec.axes, Require(ResultSpec(terms, specs)).axes,
                             [](const Axis& a, const Axis& b) { return a.BinsLike(b); }),
          "a result has the axes that were promised");
  return absl::OkStatus();
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  return MutateMessage(v1::Terms(), data, size, max_size, seed);
}

std::vector<std::string> Seeds() {
  using Kind = Operation::Kind;
  const auto whole = [](size_t book) { return Terms{{{.book = book}}}; };
  const auto stepped = [](Index index) { return Terms{{{.indices = {std::move(index)}}}}; };
  const std::vector<Terms> sums = {
      stepped({0, Slice{Locator::At(1.5), {}, 2}}),
      stepped({0, Rebin{.edges = {0, 1, 3}}}),
      stepped({0, Rebin{.groups = {1, 3}}}),
      stepped({1, GroupLabels{{{"g", {"a*"}}, {"h", {"b"}}}}}),
      stepped({1, ScaleBins{{2}, {Locator::At("a")}}}),
      {{{.project = {{0}}}}, {{.indices = {{1, Pick{Locator::At("a")}}}}, 1, true}},
      Of(Kind::kQuotient, {whole(0), whole(1)}),
      Of(Kind::kProduct, {whole(2), whole(3)}),
      Of(Kind::kMismatch, {whole(0), whole(3)}),
      Of(Kind::kScale, {whole(0), {{{.project = {{1}}}}}}),
      Of(Kind::kMax, {Of(Kind::kReciprocal, {whole(1)})}, 2),
      Of(Kind::kRss, {Of(Kind::kMin, {whole(0)}, 1)})};
  std::vector<std::string> seeds;
  seeds.reserve(sums.size());
  for (const Terms& terms : sums) seeds.push_back(Require(ToProto(terms)).SerializeAsString());
  return seeds;
}

}  // namespace binfleet
