#include "client/fleet.h"

#include <memory>
#include <string>
#include <tuple>

#include "client/launch/local_fleet.h"
#include "client/python/bindings.h"
#include "core/url.h"
#include "kernels/backend.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/unique_ptr.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

using RefTuple = std::tuple<std::string, uint64_t, uint64_t>;
using KeyTuple = std::tuple<std::string, std::optional<uint64_t>, std::optional<uint64_t>>;
using OptionsTuple = std::tuple<bool, uint64_t, uint32_t, uint64_t, std::string, bool>;
using BookingTuple = std::tuple<std::string, Spec, Placement>;

BookRef ToRef(const RefTuple& ref) {
  const auto& [name, id, generation] = ref;
  return {name, id, generation};
}

TaskKey ToKey(const KeyTuple& key) {
  const auto& [name, start, stop] = key;
  return {name, start && stop ? std::optional(EntryRange{*start, *stop}) : std::nullopt};
}

TaskOptions ToOptions(const OptionsTuple& options) {
  const auto& [allow_changes, fingerprint, run, location, former_name, partial] = options;
  return {allow_changes, fingerprint, run, location, partial, former_name};
}

nb::list ListBooks(const Fleet& fleet) {
  nb::list books;
  for (const BookSummary& book : ValueOf([&] { return fleet.ListBooks(); })) {
    nb::list histograms;
    for (const auto& [name, storage, placement, cells, bytes] : book.histograms) {
      histograms.append(nb::make_tuple(name, StorageName(storage), placement, cells, bytes));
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

nb::list ListTasks(const Book& book) {
  nb::list keys;
  for (const TaskKey& key : ValueOf([&] { return book.ListTasks(); })) keys.append(ToTuple(key));
  return keys;
}

nb::list ListEntries(const Book& book) {
  nb::list entries;
  std::map<std::vector<std::shared_ptr<const FilledHistogram>>, size_t> kinds;  // They are shared.
  for (const LedgerEntry& entry : ValueOf([&] { return book.ListEntries(); })) {
    if (entry.source) continue;
    const nb::object fingerprint =
        entry.contents ? nb::cast(entry.contents->fingerprint) : nb::none();
    const size_t kind =
        entry.contents ? kinds.try_emplace(entry.contents->histograms, kinds.size()).first->second
                       : 0;
    entries.append(nb::make_tuple(ToTuple(entry.key), fingerprint, entry.location, kind));
  }
  return entries;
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
      .def("is_counted",
           [](const Book& self, const KeyTuple& key, const OptionsTuple& options) {
             return ValueOf([&] { return self.IsCounted(ToKey(key), ToOptions(options)); });
           })
      .def("tasks", &ListTasks)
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
      .def("create_book",
           [](const Fleet& self, const std::string& name,
              const std::vector<BookingTuple>& histograms, bool exist_ok) {
             std::vector<Booking> bookings;
             bookings.reserve(histograms.size());
             for (const auto& [histogram, spec, placement] : histograms) {
               bookings.push_back({histogram, spec, placement});
             }
             return ValueOf([&] { return self.CreateBook(name, bookings, exist_ok); });
           })
      .def("open_book",
           [](const Fleet& self, const RefTuple& ref) {
             return ValueOf([&] { return self.OpenBook(ToRef(ref)); });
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
