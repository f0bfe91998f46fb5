#include "client/fleet.h"

#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "client/launch/local_fleet.h"
#include "client/python/bindings.h"
#include "client/python/book_tuples.h"
#include "core/url.h"
#include "kernels/backend.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/unique_ptr.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

BookRef ToRef(const RefTuple& ref, uint64_t revision = 0) {
  const auto& [name, id, generation] = ref;
  return {name, id, generation, revision};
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
  nb::list coordinators;
  for (const auto& [address, lead, staged, routed, errors, error] : status.coordinators) {
    coordinators.append(nb::make_tuple(address, lead, staged, routed, errors, error));
  }
  const auto& [nccl, grpc, ranks, error] = status.merges;
  const auto& [tasks, rows, bytes, duplicates, failures] = status.fills;
  return nb::make_tuple(status.version, workers, nb::make_tuple(nccl, grpc, ranks, error),
                        status.staged_bytes, status.backlog_bytes, status.durable,
                        status.journal_bytes,
                        nb::make_tuple(tasks, rows, bytes, duplicates, failures),
                        status.uptime_seconds, status.http_url, status.checkpoint_bytes,
                        status.unloaded_bytes, coordinators, status.database, status.store,
                        status.term, status.commit_lag_seconds, status.fold_lag_entries);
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
