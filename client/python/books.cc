// The books of a fleet, and offline books.
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "client/book.h"
#include "client/offline/offline_book.h"
#include "client/python/bindings.h"
#include "client/python/book_tuples.h"
#include "core/key_history.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

using KeyTuple = std::tuple<std::string, std::optional<uint64_t>, std::optional<uint64_t>>;
using OptionsTuple = std::tuple<bool, uint64_t, uint32_t, uint64_t, std::string, bool, uint64_t>;

TaskKey ToKey(const KeyTuple& key) {
  const auto& [name, start, stop] = key;
  return {name, start && stop ? std::optional(EntryRange{*start, *stop}) : std::nullopt};
}

TaskOptions ToOptions(const OptionsTuple& options) {
  const auto& [allow_changes, fingerprint, run, location, former_name, partial, booker] = options;
  return {allow_changes, fingerprint, run, location, partial, former_name, booker};
}

nb::tuple ToTuple(const TaskKey& key) {
  return key.range ? nb::make_tuple(key.name, key.range->start, key.range->stop)
                   : nb::make_tuple(key.name, nb::none(), nb::none());
}

template <typename AnyBook>
nb::list ListTasks(const AnyBook& book, bool complete_only) {
  nb::list keys;
  for (const TaskKey& key : ValueOf([&] { return book.ListTasks(complete_only); }))
    keys.append(ToTuple(key));
  return keys;
}

// Makes one Python set for each distinct list of names.
class NameSets {
 public:
  const nb::frozenset& Of(std::vector<std::string> names) {
    const auto found = sets_.find(names);
    if (found != sets_.end()) return found->second;
    nb::frozenset set(nb::cast(names));
    return sets_.emplace(std::move(names), std::move(set)).first->second;
  }

 private:
  std::map<std::vector<std::string>, nb::frozenset> sets_;
};

// See Book.entries in _core.pyi.
nb::list DescribeEntries(std::vector<LedgerEntry> entries, const std::vector<Booking>& histograms) {
  using Key = std::pair<std::string, std::optional<EntryRange>>;
  std::erase_if(entries, [](const LedgerEntry& entry) { return entry.source; });
  std::map<Key, KeyHistory> histories;
  for (const LedgerEntry& entry : entries) {
    histories[{entry.key.name, entry.key.range}].entries.push_back(entry);
  }
  nb::list described;
  std::map<FilledHistograms, size_t> kinds;
  NameSets sets;
  for (const LedgerEntry& entry : entries) {
    const FilledHistograms cells = entry.contents ? entry.contents->histograms : FilledHistograms();
    std::vector<std::string> filled;
    for (const auto& one : cells) filled.push_back(one->name);
    std::vector<std::string> lacking;
    const KeyHistory& history = histories.at({entry.key.name, entry.key.range});
    for (const Booking& booking : histograms) {
      if (!history.CountedFor({booking.name})) lacking.push_back(booking.name);
    }
    const nb::object fingerprint =
        entry.contents ? nb::cast(entry.contents->fingerprint) : nb::none();
    described.append(nb::make_tuple(ToTuple(entry.key), fingerprint, entry.location,
                                    kinds.try_emplace(cells, kinds.size()).first->second,
                                    sets.Of(std::move(filled)), sets.Of(std::move(lacking))));
  }
  return described;
}

nb::list ListEntries(const Book& book) {
  std::vector<LedgerEntry> entries = ValueOf([&] { return book.ListEntries(); });
  return DescribeEntries(std::move(entries), ValueOf([&] { return book.Reopen(); }).histograms());
}

// A single number is an int or a float, and an array is (dtype, shape, bytes).
nb::object NumberToPython(const NamedNumber& number) {
  const auto convert = [&](const auto& values) -> nb::object {
    if (number.shape.empty()) return nb::cast(values[0]);
    const bool integer = std::holds_alternative<std::vector<int64_t>>(number.values);
    return nb::make_tuple(integer ? "int64" : "float64", number.shape,
                          nb::bytes(values.data(), values.size() * sizeof(values[0])));
  };
  return std::visit(convert, number.values);
}

// For each entry that has numbers: its key, and its numbers by name.
template <typename AnyBook>
nb::list ListNumbers(const AnyBook& book) {
  nb::list entries;
  for (const LedgerEntry& entry : ValueOf([&] { return book.ListEntries(); })) {
    if (!entry.contents || entry.contents->numbers.empty()) continue;
    Invoke([&] { return CheckNumbers(entry.contents->numbers); });
    nb::dict numbers;
    for (const NamedNumber& number : UnpackNumbers(entry.contents->numbers)) {
      numbers[nb::cast(number.name)] = NumberToPython(number);
    }
    entries.append(nb::make_tuple(ToTuple(entry.key), numbers));
  }
  return entries;
}

// What Python's Book and Task call on both kinds of book.
template <typename AnyBook>
nb::class_<AnyBook> BindAnyBook(nb::module_& module, const char* name) {
  return nb::class_<AnyBook>(module, name)
      .def_prop_ro("ref",
                   [](const AnyBook& self) {
                     return RefTuple(self.ref().name, self.ref().id, self.ref().generation);
                   })
      .def_prop_ro("revision", [](const AnyBook& self) { return self.ref().revision; })
      .def("names",
           [](const AnyBook& self) {
             std::vector<std::string> names;
             for (const Booking& booking : self.histograms()) names.push_back(booking.name);
             return names;
           })
      .def("spec",
           [](const AnyBook& self, const std::string& histogram) {
             return ValueOf([&] { return self.FindLayout(histogram); })->spec();
           })
      .def(
          "new_task",
          [](const AnyBook& self, const std::optional<KeyTuple>& key, const OptionsTuple& options) {
            return self.NewTask(key ? std::optional(ToKey(*key)) : std::nullopt,
                                ToOptions(options));
          },
          nb::arg().none(), nb::arg())
      .def(
          "is_counted",
          [](const AnyBook& self, const KeyTuple& key, const OptionsTuple& options,
             const std::vector<std::string>& histograms) {
            return ValueOf(
                [&] { return self.IsCounted(ToKey(key), ToOptions(options), histograms); });
          },
          nb::arg(), nb::arg(), nb::arg("histograms") = std::vector<std::string>())
      .def(
          "summarize",
          [](const AnyBook& self) { return ToCoverage(ValueOf([&] { return self.Summarize(); })); })
      .def("add",
           [](const AnyBook& self, const std::vector<BookingTuple>& histograms, uint64_t booker) {
             return ValueOf([&] { return self.Add(ToBookings(histograms), booker); });
           })
      .def("tasks", &ListTasks<AnyBook>, nb::arg("complete_only") = false)
      .def("numbers", &ListNumbers<AnyBook>);
}

void BindFleetBook(nb::module_& module) {
  BindAnyBook<Book>(module, "Book")
      .def("remove",
           [](const Book& self, const std::vector<std::string>& histograms) {
             return ValueOf([&] { return self.Remove(histograms); });
           })
      .def("reset",
           [](const Book& self, const std::vector<std::string>& histograms) {
             return ValueOf([&] { return self.Reset(histograms); });
           })
      .def("drop",
           [](const Book& self, const std::map<std::string, std::vector<Label>>& axes) {
             LabelSelection labels;
             for (const auto& [axis, own] : axes) labels[axis] = {own.begin(), own.end()};
             return ValueOf([&] { return self.Drop(labels); });
           })
      .def("entries", &ListEntries);
}

// No signal handler runs during a write, which holds the book's lock, since it might use the book.
void BindOfflineBook(nb::module_& module) {
  module.def("open_offline", [](const nb::bytes& file, const std::vector<BookingTuple>& histograms,
                                bool force, double save_every) {
    const std::string path = ToPath(file);
    absl::StatusOr<OfflineBook> book;
    InvokeWriting([&] {
      book = OfflineBook::Open(path, ToBookings(histograms), {force, absl::Seconds(save_every)},
                               {Interrupted});
      return book.status();
    });
    return *std::move(book);
  });
  BindAnyBook<OfflineBook>(module, "OfflineBook")
      .def("entries",
           [](const OfflineBook& self) {
             std::vector<LedgerEntry> entries = ValueOf([&] { return self.ListEntries(); });
             return DescribeEntries(std::move(entries), self.histograms());
           })
      .def("save", [](const OfflineBook& self) { InvokeWriting([&] { return self.Save(); }); })
      .def("close", [](const OfflineBook& self,
                       bool finished) { InvokeWriting([&] { return self.Close(finished); }); })
      .def("snapshot",
           [](const OfflineBook& self, const nb::bytes& file, bool force) {
             const std::string path = ToPath(file);
             InvokeWriting([&] { return self.Snapshot(path, {}, {.force = force}); });
           })
      .def("read",
           [](const OfflineBook& self, const Terms& terms) {
             return ToPython(ValueOf([&] { return self.ReadSum(terms); }));
           })
      .def("read_spec",
           [](const OfflineBook& self, const Terms& terms) {
             return ValueOf([&] { return self.ReadSpec(terms); });
           })
      .def("read_all",
           [](const OfflineBook& self) {
             nb::list results;
             for (auto& [name, histogram] : ValueOf([&] { return self.ReadAll(); })) {
               results.append(nb::make_tuple(name, ToPython(std::move(histogram))));
             }
             return results;
           })
      .def("poisson_nll",
           [](const OfflineBook& self, const Terms& observed, const Terms& expected, bool flow) {
             return ValueOf([&] { return self.PoissonNll(observed, expected, flow); });
           });
}

}  // namespace

void BindBooks(nb::module_& module) {
  BindFleetBook(module);
  BindOfflineBook(module);
}

}  // namespace binfleet::python
