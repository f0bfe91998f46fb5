// The `binfleet` program. Only this file includes CLI11, which is slow to compile.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <functional>
#include <map>
#include <new>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "client/cli/access_commands.h"
#include "client/cli/commands.h"
#include "client/cli/health.h"
#include "client/cli/inline_spec.h"
#include "client/cli/stop_signal.h"
#include "client/cli/text.h"
#include "client/formats/io/python_helper.h"
#include "core/size.h"
#include "core/spec.h"
#include "core/status.h"
#include "core/version.h"

namespace binfleet {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;
// A short retry timeout, so that a wrong address is reported quickly.
constexpr absl::Duration kPatience = absl::Seconds(3);

// Not CLI11's envname, with which the commands that are not run would overwrite --address.
std::string DefaultAddress() {
  const char* address = std::getenv("BINFLEET_ADDRESS");
  return address == nullptr || *address == '\0' ? kDefaultAddress : address;
}

template <typename T>
CLI::Option* AddChoice(CLI::App& command, const std::string& flag, T& value,
                       const std::map<std::string, T>& choices, const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& [name, choice] : choices) names.push_back(name);
  const auto choose = [&value, choices](const std::string& name) { value = choices.at(name); };
  return command.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(names));
}

CLI::Option* AddOptional(CLI::App& command, const std::string& flag,
                         std::optional<std::string>& value, const std::string& help) {
  return command.add_option_function<std::string>(
      flag, [&value](const std::string& text) { value = text; }, help);
}

void AddSize(CLI::App& command, const std::string& flag, uint64_t& bytes, const std::string& help) {
  const auto parse = [flag, &bytes](const std::string& text) {
    const absl::StatusOr<uint64_t> size = ParseSize(text);
    if (!size.ok()) throw CLI::ValidationError(flag, std::string(size.status().message()));
    bytes = *size;
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name("SIZE");
}

// An exception that nothing catches runs no destructors, and so would leave unfinished files.
absl::Status RunCatching(const std::function<absl::Status()>& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", absl::StrCat("binfleet ", kVersion));
    app_.require_subcommand(0, 1);
    AddLocalCommands();
    AddBook();
    AddFill();
    AddReads();
    AddFiles();
    AddListings();
    AddRemovals();
    AddDepartures();
    AddAccess();
    AddHealth();
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (app_.get_subcommands().empty()) throw CLI::CallForHelp();
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const auto commands = app_.get_subcommands();
      const bool known = !commands.empty() && commands[0]->get_name() == argv[1];
      const std::string cause =
          known ? error.what() : absl::StrCat("'", argv[1], "' is not a command");
      absl::FPrintF(stderr, "binfleet: %s; see --help\n", Printable(cause));
      return kBadUsage;
    }
    const absl::Status status = RunCatching(actions_.at(app_.get_subcommands()[0]));
    if (status.ok()) return 0;
    absl::FPrintF(stderr, "binfleet: %s\n", Printable(status.message()));
    return kFailure;
  }

 private:
  CLI::App& AddCommand(const char* name, const char* help, std::function<absl::Status()> action) {
    CLI::App* command = app_.add_subcommand(name, help);
    actions_[command] = std::move(action);
    return *command;
  }

  // For a command that talks to a running fleet.
  CLI::App& AddClient(const char* name, const char* help,
                      const std::function<absl::Status(const Fleet&)>& action) {
    CLI::App& command = AddCommand(name, help, [this, action]() -> absl::Status {
      BF_ASSIGN_OR_RETURN(const Credentials credentials, Credentials::Load(tls_ca_, token_file_));
      BF_ASSIGN_OR_RETURN(
          const Fleet probe,
          Fleet::Connect(address_, {.patience = kPatience, .credentials = credentials}));
      BF_RETURN_IF_ERROR(probe.GetStatus().status());
      BF_ASSIGN_OR_RETURN(
          const Fleet fleet,
          Fleet::Connect(address_, {.interrupted = StopRequested, .credentials = credentials}));
      return action(fleet);
    });
    AddPeerOptions(command, "The coordinator, or several with commas");
    command
        .add_option("--token-file", token_file_, "Default: BINFLEET_TOKEN or BINFLEET_TOKEN_FILE")
        ->type_name("FILE");
    return command;
  }

  void AddPeerOptions(CLI::App& command, const std::string& peer) {
    command.add_option("--address", address_, peer + ". Default: BINFLEET_ADDRESS")
        ->type_name("HOST:PORT")
        ->capture_default_str();
    command.add_option("--tls-ca", tls_ca_, "A secured fleet's ca.crt. Default: BINFLEET_TLS_CA")
        ->type_name("FILE");
  }

  static void AddWorkerOptions(CLI::App& command, LocalFleetOptions& options) {
    command.add_option("--workers", options.workers, "Worker processes")->capture_default_str();
    command.add_option("--device", options.device, "auto, cpu, cuda (each GPU in turn) or cuda:N")
        ->capture_default_str();
  }

  void AddLocalCommands() {
    AddWorkerOptions(AddCommand("demo", "Start a fleet, fill it from several clients and plot",
                                [this] { return RunDemo(demo_); }),
                     demo_);
    CLI::App& up = AddCommand("up", "Run a coordinator and workers on this host, until stopped",
                              [this] { return RunUp(up_, in_memory_); });
    AddWorkerOptions(up, up_);
    up.add_option("--listen", up_.listen, "Port 0 picks a free one")
        ->type_name("HOST:PORT")
        ->capture_default_str();
    up.add_option_function<std::string>(
          "--http-listen",
          [this](const std::string& at) { up_.coordinator_flags = {"--http-listen=" + at}; },
          "Serve /metrics and a read-only page, as on 127.0.0.1:7461")
        ->type_name("HOST:PORT");
    CLI::Option* data_dir =
        up.add_option("--data-dir", up_.data_dir, "Where to keep books. Default: ./binfleet-data")
            ->type_name("DIR");
    CLI::Option* store = up.add_option("--store", up_.store,
                                       "For checkpoints and large tasks. Default: in --data-dir")
                             ->type_name("DIR");
    up.add_flag("--in-memory", in_memory_, "Keep nothing: books end with the fleet")
        ->excludes(data_dir, store);
    up.add_option("--credentials", up_.credentials, "Use TLS and tokens, as `secure` made them")
        ->type_name("DIR");
    up.add_flag("--insecure", up_.insecure,
                "Without --credentials, serve every user, and also beyond loopback");
    AddSize(up, "--memory", up_.memory_bytes, "For each worker's cells, such as 1.5GiB");
  }

  void AddBook() {
    CLI::App& book = AddClient("book", "Make a book of empty histograms",
                               [this](const Fleet& fleet) { return RunBook(fleet, book_); });
    AddTemplateOptions(book);
    book.add_flag("--exist-ok", book_.exist_ok, "If the book exists, add the histograms it lacks");
    AddTemplateOptions(AddClient("add", "Add empty histograms to a book",
                                 [this](const Fleet& fleet) { return RunAdd(fleet, book_); }));
  }

  void AddTemplateOptions(CLI::App& book) {
    book.add_option("BOOK", book_.book)->required();
    CLI::Option* histograms = book.add_option("HISTOGRAM", book_.inline_specs, "See below");
    AddOptional(book, "--spec", book_.spec_file, "UHI JSON: {name: histogram}")
        ->type_name("FILE")
        ->excludes(histograms);
    std::map<std::string, Storage> storages;
    for (const Storage storage : {Storage::kDouble, Storage::kInt64, Storage::kWeight,
                                  Storage::kMean, Storage::kWeightedMean}) {
      storages[StorageName(storage)] = storage;
    }
    AddChoice(book, "--storage", book_.storage, storages, "Default: double")->needs(histograms);
    std::map<std::string, Placement> placements;
    for (const Placement one : {Placement::kAuto, Placement::kSharded, Placement::kReplicated}) {
      placements[PlacementName(one)] = one;
    }
    AddChoice(book, "--placement", book_.placement, placements, "Default: auto");
    book.add_flag("--reproducible", book_.reproducible,
                  "Sums have the same bits in any order of fills");
    book.add_option_function<double>(
        "--max-weight", [this](double weight) { book_.max_weight = weight; },
        "For reproducible sums. Default: 1e6");
    book.footer(kInlineSpecHelp);
  }

  void AddFill() {
    CLI::App& fill =
        AddClient("fill", "Fill a book from CSV, ROOT or Parquet; each file counts once",
                  [this](const Fleet& fleet) { return RunFill(fleet, fill_); });
    FileFillOptions& options = fill_.options;
    options.python = &python_;
    fill.add_option("BOOK", fill_.book)->required();
    fill.add_option("FILE", fill_.files, "With columns named after the axes; - or none is stdin");
    AddOptional(fill, "--weight", options.columns.weight, "The weights")->type_name("COLUMN");
    AddOptional(fill, "--sample", options.columns.sample, "What means average")
        ->type_name("COLUMN");
    fill.add_option("--hist", options.columns.histograms, "Fill only this histogram; may repeat")
        ->type_name("NAME")
        ->allow_extra_args(false);
    AddOptional(fill, "--tree", options.tree, "The tree or RNTuple. Default: the only one")
        ->type_name("NAME");
    fill.add_option("--columns", options.dialect.names, "The columns of text that has no header")
        ->type_name("NAME,NAME")
        ->delimiter(',')
        ->allow_extra_args(false);
    AddOptional(fill, "--key", options.key, "The task's key. Default: from the content")
        ->type_name("NAME");
    fill.add_flag("--allow-changes", options.allow_changes,
                  "Keep what counted first under a key, if this differs");
    AddChoice(fill, "--separator", options.dialect.separator,
              {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'}, {"pipe", '|'}, {"space", ' '}},
              "Default: as the header has it");
    AddChoice(fill, "--decimal", options.dialect.decimal, {{"point", '.'}, {"comma", ','}},
              "Default: as the numbers have it");
  }

  absl::Status Show(const Fleet& fleet) const {
    absl::Status status = RunShow(fleet, show_);
    std::error_code ignored;
    if (status.ok() || !std::filesystem::is_regular_file(show_.path, ignored)) return status;
    return {status.code(), absl::StrCat(status.message(),
                                        "; to show a file, first make a book of "
                                        "it with `binfleet restore BOOK FILE`")};
  }

  void AddReads() {
    CLI::App& show = AddClient("show", "Plot a histogram, or print it as UHI JSON",
                               [this](const Fleet& fleet) { return Show(fleet); });
    show.add_option("HISTOGRAM", show_.path)->type_name("BOOK/HIST")->required();
    show.add_option("--select", show_.select, "Keep the bin of a value or label, or LOW:HIGH")
        ->type_name("AXIS=VALUE")
        ->allow_extra_args(false);
    show.add_option("--rebin", show_.rebin, "Merge N bins into one")
        ->type_name("AXIS=N")
        ->allow_extra_args(false);
    show.add_option("--sum", show_.sum, "Sum a range, and remove the axis")
        ->type_name("AXIS=LOW:HIGH")
        ->allow_extra_args(false);
    show.add_option("--project", show_.project, "Keep these axes, and sum over the others")
        ->type_name("AXIS");
    show.add_flag("--json", show_.json, "Print one dense UHI histogram");
  }

  void AddFiles() {
    CLI::App& snapshot = AddClient(
        "snapshot", "Save a book and its ledger as UHI, in HDF5 or JSON",
        [this](const Fleet& fleet) { return RunSnapshot(fleet, name_, output_, file_options_); });
    snapshot.add_option("BOOK", name_)->required();
    CLI::App& restore = AddClient(
        "restore", "Make a book of a snapshot, or of a UHI or ROOT file",
        [this](const Fleet& fleet) { return RunRestore(fleet, restore_, file_options_); });
    restore.add_option("BOOK", restore_.book)->required();
    restore.add_option("FILE", restore_.file)->required();
    CLI::Option* add =
        restore.add_flag("--add", restore_.add, "Add the file to a book that exists, as one task");
    CLI::App& merge = AddCommand("merge", "Add up snapshots, UHI or ROOT files; needs no fleet",
                                 [this] { return RunMerge(inputs_, output_, file_options_); });
    merge.add_option("FILE", inputs_)->required();
    for (CLI::App* command : {&snapshot, &merge}) {
      command->add_option("-o,--output", output_)->type_name("FILE.h5|FILE.json")->required();
      command->add_flag("--force", file_options_.force, "Replace the output, whatever it holds");
    }
    constexpr char kCopiesHelp[] = "Count plain files with the same bytes once for each path";
    merge.add_flag("--count-copies", file_options_.count_copies, kCopiesHelp);
    restore.add_flag("--count-copies", file_options_.count_copies, kCopiesHelp)->needs(add);
  }

  absl::Status Status(const Fleet& fleet) const {
    if (watch_seconds_ == 0) return RunStatus(fleet, json_);
    if (std::isnan(watch_seconds_)) return Invalid("--watch takes a number of seconds");
    BF_ASSIGN_OR_RETURN(const Credentials credentials, Credentials::Load(tls_ca_, token_file_));
    return RunWatch(address_, credentials, absl::Seconds(watch_seconds_), json_);
  }

  void AddListings() {
    CLI::App& status = AddClient("status", "Describe the fleet and its workers",
                                 [this](const Fleet& fleet) { return Status(fleet); });
    status.add_option("--watch", watch_seconds_, "Go on, with rates, every SECONDS (default: 2)")
        ->expected(0, 1)
        ->default_str("2")
        ->check(CLI::Range(0.05, 86400.0))
        ->option_text("[SECONDS]");
    CLI::App& ls = AddClient("ls", "List the books and their histograms",
                             [this](const Fleet& fleet) { return RunLs(fleet, json_); });
    CLI::App& tasks = AddClient("tasks", "List a book's ledger", [this](const Fleet& fleet) {
      return RunTasks(fleet, name_, json_);
    });
    CLI::App& coverage =
        AddClient("coverage", "Count the tasks that have filled each histogram",
                  [this](const Fleet& fleet) { return RunCoverage(fleet, name_, json_); });
    for (CLI::App* command : {&tasks, &coverage}) command->add_option("BOOK", name_)->required();
    for (CLI::App* command : {&status, &ls, &tasks, &coverage})
      command->add_flag("--json", json_, "As JSON");
  }

  void AddRemovals() {
    CLI::App& reset =
        AddClient("reset", "Empty a book and its ledger, or some of its histograms",
                  [this](const Fleet& fleet) { return RunReset(fleet, name_, parts_); });
    CLI::App& drop =
        AddClient("drop", "Empty some labels, and forget the tasks that filled them",
                  [this](const Fleet& fleet) { return RunDrop(fleet, name_, parts_); });
    CLI::App& remove =
        AddClient("remove", "Remove histograms from a book",
                  [this](const Fleet& fleet) { return RunRemove(fleet, name_, parts_); });
    CLI::App& erase = AddClient("delete", "Remove a book",
                                [this](const Fleet& fleet) { return RunDelete(fleet, name_); });
    for (CLI::App* command : {&reset, &drop, &remove, &erase}) {
      command->add_option("BOOK", name_)->required();
    }
    reset.add_option("HISTOGRAM", parts_, "Default: the whole book");
    drop.add_option("LABEL", parts_, "As AXIS=LABEL. A cell must match on each axis")->required();
    remove.add_option("HISTOGRAM", parts_)->required();
  }

  void AddDepartures() {
    CLI::App& drain =
        AddClient("drain", "Move a worker's cells to the others or the store, and have it exit",
                  [this](const Fleet& fleet) { return RunDrain(fleet, worker_); });
    CLI::App& retire =
        AddClient("retire", "Give up a worker that is away, without waiting for its timeout",
                  [this](const Fleet& fleet) { return RunRetire(fleet, worker_); });
    for (CLI::App* command : {&drain, &retire}) {
      command->add_option("WORKER", worker_, "Its number in `binfleet status`")->required();
    }
  }

  void AddAccess() {
    CLI::App& secure = AddCommand("secure", "Make the certificates and tokens for a fleet",
                                  [this] { return RunSecure(secure_); });
    secure.add_option("DIR", secure_.folder, "A new or empty folder")->required();
    secure
        .add_option("--host", secure_.hosts, "The coordinator, for plain gRPC clients; may repeat")
        ->type_name("NAME")
        ->allow_extra_args(false);
    AddOptional(secure, "--name", secure_.name, "What clients and workers send as SNI, for a proxy")
        ->type_name("NAME");
    secure.add_option("--days", secure_.days, "How long the certificates hold")
        ->check(CLI::Range(1, 36500))
        ->capture_default_str();
    CLI::App& token = AddCommand("token", "Add a token to a fleet's credentials",
                                 [this] { return RunToken(token_); });
    token.add_option("DIR", token_.folder, "The folder that `secure` made")->required();
    token.add_option("NAME", token_.name, "The token goes into DIR/NAME.token")->required();
    AddChoice(token, "--right", token_.right,
              {{"read", Right::kRead}, {"fill", Right::kFill}, {"admin", Right::kAdmin}},
              "fill includes read, and admin both")
        ->required();
    token.add_option("--prefix", token_.prefixes, "Only books whose name starts so; may repeat")
        ->allow_extra_args(false);
  }

  void AddHealth() {
    CLI::App& health = AddCommand("health", "Check that a daemon is ready; needs no token",
                                  [this] { return RunHealth(address_, tls_ca_, health_); });
    health.add_option("ROLE", health_.role)
        ->check(CLI::IsMember({"coordinator", "worker"}))
        ->capture_default_str();
    AddPeerOptions(health, "The daemon, or several with commas");
    health.add_flag("--alive", health_.alive, "Also pass a daemon that has not joined its fleet");
    health.add_option("--timeout", health_.timeout_seconds, "How long to wait for the answer")
        ->check(CLI::Range(1, 3600).description(""))
        ->type_name("SECONDS")
        ->capture_default_str();
  }

  CLI::App app_{"Histograms in a fleet of GPU or CPU workers.", "binfleet"};
  std::map<const CLI::App*, std::function<absl::Status()>> actions_;

  std::string address_ = DefaultAddress();
  std::string tls_ca_;
  std::string token_file_;
  SecureArguments secure_;
  TokenArguments token_;
  HealthArguments health_;
  LocalFleetOptions demo_;
  LocalFleetOptions up_ = {.listen = kDefaultAddress};
  bool in_memory_ = false;
  BookArguments book_;
  PythonHelper python_;
  FillArguments fill_;
  ShowArguments show_;
  RestoreArguments restore_;
  FileOptions file_options_;
  std::vector<std::string> inputs_;
  std::string name_;
  std::vector<std::string> parts_;  // Of that book: histograms or labels.
  std::string output_;
  uint32_t worker_ = 0;
  double watch_seconds_ = 0;
  bool json_ = false;
};

}  // namespace
}  // namespace binfleet

int main(int argc, char** argv) { return binfleet::CommandLine().Run(argc, argv); }
