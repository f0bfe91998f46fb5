#include "bench/service/senders.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <iostream>
#include <memory>
#include <random>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "binfleet/v1/fleet.grpc.pb.h"
#include "client/fleet.h"
#include "core/status.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/server_builder.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet::bench {
namespace {

// The trailer in which the sink says how many messages it has read.
constexpr char kReadKey[] = "messages";

Fill Rows(const Case& run, const Input& input, size_t first, size_t count) {
  Fill fill = {.weight = Column(input.weight).Slice(first, count)};
  for (const std::vector<float>& values : input.coordinates) {
    fill.coordinates.emplace_back(Column(values).Slice(first, count));
  }
  if (run.labels > 0) fill.coordinates.emplace_back(std::to_string(LabelOf(run, first)));
  return fill;
}

struct PlainTask {
  EntryRange range;
  std::vector<v1::FillRequest> messages;
  uint64_t bytes = 0;
};

PlainTask PrepareTask(const Case& run, const Input& input, EntryRange range) {
  const size_t step = kBatchBytes / (sizeof(float) * (run.bins.size() + 1));
  PlainTask task = {range};
  for (size_t first = range.start; first < range.stop; first += step) {
    const Fill fill = Rows(run, input, first, std::min(step, range.stop - first));
    v1::Batch& batch = *task.messages.emplace_back().add_batches();
    batch.set_histogram(kHistogram);
    for (const Coordinate& coordinate : fill.coordinates) {
      SetColumn(coordinate.values, *batch.mutable_events()->add_columns());
    }
    SetColumn(fill.weight, *batch.mutable_events()->mutable_weight());
    task.bytes += batch.ByteSizeLong();
  }
  task.messages.back().set_commit(true);
  return task;
}

absl::Status SendTask(const Case& run, v1::Fleet::Stub& stub, const std::string& name,
                      PlainTask& task) {
  v1::Task& opening = *task.messages.front().mutable_task();
  opening.mutable_book()->set_name(kBook);
  opening.clear_key();
  if (!name.empty()) *opening.mutable_key() = ToProto(KeyOf(run, name, task.range.start));
  grpc::ClientContext context;
  v1::FillResponse answer;
  const auto writer = stub.Fill(&context, &answer);
  for (const v1::FillRequest& message : task.messages) {
    if (!writer->Write(message)) break;
  }
  writer->WritesDone();
  if (const grpc::Status status = writer->Finish(); !status.ok()) {
    return absl::UnknownError(status.error_message());
  }
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto read = trailers.find(kReadKey);
  if (read == trailers.end() || read->second == std::to_string(task.messages.size())) {
    return absl::OkStatus();
  }
  return absl::DataLossError("the sink has not read every message");
}

// Commits the input's first task to a book of its own.
absl::StatusOr<LedgerEntry> FirstEntry(const Case& run, const Input& input, const Fleet& fleet) {
  BF_ASSIGN_OR_RETURN(const Book book, fleet.CreateBook(absl::StrCat(kBook, "-entry"),
                                                        {{kHistogram, MakeSpec(run)}}));
  Task task = book.NewTask(TaskKey{"first"});
  BF_RETURN_IF_ERROR(task.Add(kHistogram, Rows(run, input, 0, std::min(run.task_rows, run.rows))));
  BF_RETURN_IF_ERROR(task.Commit().status());
  BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> entries, book.ListEntries());
  BF_RETURN_IF_ERROR(fleet.DeleteBook(book.ref()));
  if (entries.size() == 1 && entries[0].contents) return entries[0];
  return absl::DataLossError("a task has left no entry with contents");
}

class Sink final : public v1::Fleet::Service {
  grpc::Status Fill(grpc::ServerContext* context, grpc::ServerReader<v1::FillRequest>* reader,
                    v1::FillResponse* /*answer*/) override {
    size_t count = 0;
    for (v1::FillRequest request; reader->Read(&request);) ++count;
    context->AddTrailingMetadata(kReadKey, std::to_string(count));
    return grpc::Status::OK;
  }
};

}  // namespace

absl::StatusOr<Sender> LibrarySender(const Case& run, const Input& input,
                                     const std::string& address) {
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(address));
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({kBook}));
  return [&run, &input, book](const std::string& name) -> absl::StatusOr<uint64_t> {
    uint64_t bytes = 0;
    std::future<absl::StatusOr<Outcome>> committing;
    for (size_t first = 0; first < run.rows;) {
      const size_t stop = std::min(first + run.task_rows, run.rows);
      Task task = name.empty() ? book.NewTask() : book.NewTask(KeyOf(run, name, first));
      while (first < stop) {
        const size_t end =
            run.labels == 0 ? stop : std::min(stop, (first / kLabelRows + 1) * kLabelRows);
        BF_RETURN_IF_ERROR(task.Add(kHistogram, Rows(run, input, first, end - first)));
        first = end;
      }
      if (committing.valid()) BF_RETURN_IF_ERROR(committing.get().status());
      if (!run.commit_async) BF_RETURN_IF_ERROR(task.Commit().status());
      bytes += task.bytes_sent();  // With commit_async, it lacks the last message.
      if (run.commit_async) committing = std::move(task).CommitAsync();
    }
    if (committing.valid()) BF_RETURN_IF_ERROR(committing.get().status());
    return bytes;
  };
}

absl::StatusOr<Sender> BulkSender(const Case& run, const Input& input, const std::string& address) {
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(address));
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({kBook}));
  BF_ASSIGN_OR_RETURN(const LedgerEntry entry, FirstEntry(run, input, fleet));
  return [&run, &input, book, entry](const std::string& name) -> absl::StatusOr<uint64_t> {
    std::vector<LedgerEntry> entries(name.empty() ? 0 : run.tasks(), entry);
    for (size_t i = 0; i < entries.size(); ++i)
      entries[i].key = KeyOf(run, name, i * run.task_rows);
    Task task = book.NewTask();
    BF_RETURN_IF_ERROR(task.Add(kHistogram, Rows(run, input, 0, run.rows)));
    BF_RETURN_IF_ERROR(task.AddEntries(entries));
    BF_RETURN_IF_ERROR(task.Commit().status());
    return task.bytes_sent();
  };
}

Sender PlainSender(const Case& run, const Input& input, const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const std::shared_ptr<v1::Fleet::Stub> stub = v1::Fleet::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  const auto tasks = std::make_shared<std::vector<PlainTask>>();
  for (size_t first = 0; first < run.rows; first += run.task_rows) {
    tasks->push_back(PrepareTask(run, input, {first, std::min(first + run.task_rows, run.rows)}));
  }
  return [&run, stub, tasks](const std::string& name) -> absl::StatusOr<uint64_t> {
    uint64_t bytes = 0;
    for (PlainTask& task : *tasks) {
      BF_RETURN_IF_ERROR(SendTask(run, *stub, name, task));
      bytes += task.bytes;
    }
    return bytes;
  };
}

absl::Status ServeSink() {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  Sink sink;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 64);  // As the daemons have it.
  builder.RegisterService(&sink);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return absl::UnavailableError("the sink cannot listen");
  std::cout << "ready 127.0.0.1:" << port << '\n' << std::flush;
  server->Wait();
  return absl::OkStatus();
}

absl::StatusOr<double> SyncedWriteRate(const std::string& path) {
  constexpr ssize_t kBlockBytes = 64 << 20;
  constexpr ssize_t kBlocks = 16;
  std::vector<uint64_t> block(kBlockBytes / sizeof(uint64_t));
  std::ranges::generate(block, std::mt19937_64(std::random_device()()));
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (file < 0) return absl::ErrnoToStatus(errno, path);
  const absl::Cleanup remove = [&] {
    close(file);
    unlink(path.c_str());
  };
  const absl::Time start = absl::Now();
  for (ssize_t i = 0; i < kBlocks; ++i) {
    if (write(file, block.data(), kBlockBytes) != kBlockBytes || fdatasync(file) != 0) {
      return absl::UnknownError("cannot write " + path);
    }
  }
  return static_cast<double>(kBlocks * kBlockBytes) / absl::ToDoubleSeconds(absl::Now() - start);
}

}  // namespace binfleet::bench
