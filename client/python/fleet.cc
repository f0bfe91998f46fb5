#include "client/fleet.h"

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "client/launch/local_fleet.h"
#include "client/python/bindings.h"
#include "core/key_history.h"
#include "core/url.h"
#include "kernels/backend.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/unique_ptr.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

using RefTuple = std::tuple<std::string, uint64_t, uint64_t>;
using KeyTuple = std::tuple<std::string, std::optional<uint64_t>, std::optional<uint64_t>>;
using OptionsTuple = std::tuple<bool, uint64_t, uint32_t, uint64_t, std::string, bool, uint64_t>;
using BookingTuple = std::tuple<std::string, Spec, Placement>;

BookRef ToRef(const RefTuple& ref, uint64_t revision = 0) {
  const auto& [name, id, generation] = ref;
  return {name, id, generation, revision};
}

std::vector<Booking> ToBookings(const std::vector<BookingTuple>& histograms) {
  std::vector<Booking> bookings;
  bookings.reserve(histograms.size());
  for (const auto& [name, spec, placement] : histograms)
    bookings.push_back({name, spec, placement});
  return bookings;
}

TaskKey ToKey(const KeyTuple& key) {
  const auto& [name, start, stop] = key;
  return {name, start && stop ? std::optional(EntryRange{*start, *stop}) : std::nullopt};
}

TaskOptions ToOptions(const OptionsTuple& options) {
  const auto& [allow_changes, fingerprint, run, location, former_name, partial, booker] = options;
  return {allow_changes, fingerprint, run, location, partial, former_name, booker};
}

nb::list ListBooks(const Fleet& fleet) {
  nb::list books;
  for (const BookSummary& book : ValueOf([&] { return fleet.ListBooks(); })) {
    nb::list histograms;
    for (const auto& [name, storage, placement, cells, bytes, tasks] : book.histograms) {
      histograms.append(nb::make_tuple(name, StorageName(storage), placement, cells, bytes, tasks));
    }
    books.append(nb::make_tuple(book.ref.name, histograms, book.tasks, book.damage));
  }
  return books;
}

nb::tuple GetStatus(const Fleet& fleet) {
  const FleetStatus status = ValueOf([&] { return fleet.GetStatus(); });
  nb::list workers;
  for (const auto& [id, address, device, model, budget, used, away, draining, error] :
       status.workers) {
    workers.append(nb::make_tuple(id, address, device, model, budget, used, away, draining, error));
  }
  const auto& [nccl, grpc, ranks, error] = status.merges;
  const auto& [tasks, rows, bytes, duplicates, failures] = status.fills;
  return nb::make_tuple(status.version, workers, nb::make_tuple(nccl, grpc, ranks, error),
                        status.staged_bytes, status.backlog_bytes, status.durable,
                        status.journal_bytes,
                        nb::make_tuple(tasks, rows, bytes, duplicates, failures),
                        status.uptime_seconds, status.http_url);
}

nb::tuple ToTuple(const TaskKey& key) {
  return key.range ? nb::make_tuple(key.name, key.range->start, key.range->stop)
                   : nb::make_tuple(key.name, nb::none(), nb::none());
}

// The book's tasks, and by name those that have filled each histogram.
nb::tuple ToCoverage(const BookSummary& summary) {
  nb::dict histograms;
  for (const BookSummary::Histogram& one : summary.histograms)
    histograms[nb::cast(one.name)] = one.tasks;
  return nb::make_tuple(summary.tasks, histograms);
}

nb::list ListTasks(const Book& book, bool complete_only) {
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
nb::list ListNumbers(const Book& book) {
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

void BindBook(nb::module_& module) {
  nb::class_<Book>(module, "Book")
      .def_prop_ro("ref",
                   [](const Book& self) {
                     return RefTuple(self.ref().name, self.ref().id, self.ref().generation);
                   })
      .def_prop_ro("revision", [](const Book& self) { return self.ref().revision; })
      .def("names",
           [](const Book& self) {
             std::vector<std::string> names;
             for (const Booking& booking : self.histograms()) names.push_back(booking.name);
             return names;
           })
      .def("spec",
           [](const Book& self, const std::string& histogram) {
             return ValueOf([&] { return self.FindLayout(histogram); })->spec();
           })
      .def(
          "new_task",
          [](const Book& self, const std::optional<KeyTuple>& key, const OptionsTuple& options) {
            return self.NewTask(key ? std::optional(ToKey(*key)) : std::nullopt,
                                ToOptions(options));
          },
          nb::arg().none(), nb::arg())
      .def(
          "is_counted",
          [](const Book& self, const KeyTuple& key, const OptionsTuple& options,
             const std::vector<std::string>& histograms) {
            return ValueOf(
                [&] { return self.IsCounted(ToKey(key), ToOptions(options), histograms); });
          },
          nb::arg(), nb::arg(), nb::arg("histograms") = std::vector<std::string>())
      .def("summarize",
           [](const Book& self) { return ToCoverage(ValueOf([&] { return self.Summarize(); })); })
      .def("add",
           [](const Book& self, const std::vector<BookingTuple>& histograms, uint64_t booker) {
             return ValueOf([&] { return self.Add(ToBookings(histograms), booker); });
           })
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
      .def("tasks", &ListTasks, nb::arg("complete_only") = false)
      .def("entries", &ListEntries)
      .def("numbers", &ListNumbers);
}

void BindConnection(nb::module_& module) {
  module.def("connect", [](const std::string& address, double patience,
                           const std::string& authority, const std::string& token) {
    const ClientOptions options = {.patience = absl::Seconds(patience),
                                   .interrupted = Interrupted,
                                   .credentials = {authority, token}};
    return ValueOf([&] { return Fleet::Connect(address, options); });
  });
  module.def("read_authority", [](const nb::bytes& file) {
    const std::string path = ToPath(file);
    return ValueOf([&] { return ReadAuthority(path); });
  });
  module.def("find_token", [](const nb::bytes& file) {
    // With the GIL, so that no other thread changes the environment meanwhile.
    absl::StatusOr<std::string> found = FindToken(ToPath(file));
    return ValueOf([&] { return found; });
  });
  nb::class_<Fleet>(module, "Fleet")
      .def(
          "create_book",
          [](const Fleet& self, const std::string& name,
             const std::vector<BookingTuple>& histograms, bool exist_ok) {
            return ValueOf([&] { return self.CreateBook(name, ToBookings(histograms), exist_ok); });
          })
      .def("open_book",
           [](const Fleet& self, const RefTuple& ref, uint64_t revision) {
             return ValueOf([&] { return self.OpenBook(ToRef(ref, revision)); });
           })
      .def("reset_book",
           [](const Fleet& self, const RefTuple& ref) {
             return ValueOf([&] { return self.ResetBook(ToRef(ref)); });
           })
      .def("delete_book",
           [](const Fleet& self, const RefTuple& ref) {
             Invoke([&] { return self.DeleteBook(ToRef(ref)); });
           })
      .def("drain",
           [](const Fleet& self, uint32_t worker) {
             return ValueOf([&] { return self.DrainWorker(worker); });
           })
      .def("retire",
           [](const Fleet& self, uint32_t worker) {
             return ValueOf([&] { return self.RetireWorker(worker); });
           })
      .def("summarize",
           [](const Fleet& self, const RefTuple& ref, double seconds) {
             return ToCoverage(
                 ValueOf([&] { return self.PeekAtBook(ToRef(ref), absl::Seconds(seconds)); }));
           })
      .def("books", &ListBooks)
      .def("status", &GetStatus);
}

}  // namespace

void BindFleet(nb::module_& module) {
  module.def("redact_urls", [](const std::string& text) { return RedactUrls(text); });
  BindBook(module);
  BindConnection(module);
  module.def("start_fleet",
             [](const std::string& daemon, int workers, const std::string& device,
                const std::string& listen, uint64_t memory, const std::string& log_level,
                const nb::bytes& credentials, bool insecure, const nb::bytes& data_dir,
                const std::vector<std::string>& coordinator_flags) {
               const LocalFleetOptions options = {.workers = workers,
                                                  .device = device,
                                                  .listen = listen,
                                                  .data_dir = ToPath(data_dir),
                                                  .credentials = ToPath(credentials),
                                                  .insecure = insecure,
                                                  .memory_bytes = memory,
                                                  .log_level = log_level,
                                                  .daemon = daemon,
                                                  .coordinator_flags = coordinator_flags};
               return ValueOf([&] { return LocalFleet::Start(options); });
             });
  nb::class_<LocalFleet>(module, "LocalFleet").def_prop_ro("address", &LocalFleet::address);
}

}  // namespace binfleet::python
