#include <string>
#include <vector>

#include "client/fleet.h"
#include "client/formats/snapshot.h"
#include "client/python/bindings.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

// Within Invoke, which raises the exception that this leaves.
absl::Status ConvertRoot(const std::string& path, const std::string& output) {
  const nb::gil_scoped_acquire gil;
  try {
    nb::module_::import_("binfleet._files")
        .attr("convert_root")(nb::bytes(path.data(), path.size()), output);
    return absl::OkStatus();
  } catch (nb::python_error& error) {
    error.restore();
    return absl::CancelledError();
  }
}

// Within Invoke, likewise.
void LogUnfinished(const std::string& path) {
  const nb::gil_scoped_acquire gil;
  try {
    nb::module_::import_("binfleet._files")
        .attr("log_unfinished")(nb::bytes(path.data(), path.size()));
  } catch (nb::python_error& error) {
    error.restore();
  }
}

Watcher InputWatcher() {
  return {.interrupted = Interrupted, .convert_root = ConvertRoot, .unfinished = LogUnfinished};
}

}  // namespace

void BindFiles(nb::module_& module) {
  module.def("snapshot", [](const Book& book, const nb::bytes& file, bool force) {
    const std::string path = ToPath(file);
    InvokeWriting([&] { return WriteSnapshot(book, path, {Interrupted}, {.force = force}); });
  });
  module.def("load", [](const nb::bytes& file, const std::vector<std::string>& names) {
    const std::string path = ToPath(file);
    nb::dict histograms;
    const auto load = [&] {
      const Watcher watcher = {.interrupted = Interrupted, .unfinished = LogUnfinished};
      return names.empty() ? LoadHistograms(path, watcher)
                           : LoadNamedHistograms(path, names, watcher);
    };
    for (auto& [name, histogram] : ValueOf(load)) {
      histograms[nb::cast(name)] = ToPython(std::move(histogram));
    }
    return histograms;
  });
  module.def("load_filled", [](const nb::bytes& file, const std::vector<std::string>& names) {
    const std::string path = ToPath(file);
    const Watcher watcher = {.interrupted = Interrupted, .unfinished = LogUnfinished};
    nb::dict histograms;
    for (auto& [name, cells] : ValueOf([&] { return LoadFilledCells(path, names, watcher); })) {
      histograms[nb::cast(name)] = ToPython(std::move(cells));
    }
    return histograms;
  });
  module.def("restore", [](const Fleet& fleet, const std::string& name, const nb::bytes& file) {
    const std::string path = ToPath(file);
    return ValueOf([&] { return RestoreBook(fleet, name, path, InputWatcher()); });
  });
  module.def("add_file", [](const Book& book, const nb::bytes& file, bool count_copies) {
    const std::string path = ToPath(file);
    const FileOptions options = {.count_copies = count_copies};
    return ValueOf([&] { return AddFileToBook(book, path, InputWatcher(), options); }) ==
           Outcome::kCounted;
  });
  module.def("merge", [](const nb::bytes& output, const nb::list& files, bool force, bool copies) {
    const std::string path = ToPath(output);
    std::vector<std::string> inputs;
    for (const nb::handle file : files) inputs.push_back(ToPath(nb::cast<nb::bytes>(file)));
    std::vector<std::string> skipped;
    Watcher watcher = InputWatcher();
    watcher.skipped = [&](const std::string& one) { skipped.push_back(one); };
    InvokeWriting([&] { return MergeFiles(inputs, path, watcher, {force, copies}); });
    nb::list paths;
    for (const std::string& one : skipped) paths.append(nb::bytes(one.data(), one.size()));
    return paths;
  });
}

}  // namespace binfleet::python
