#include "tests/simulation/clients.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/books/commit.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

constexpr uint64_t kTileCells = 4096;
constexpr uint64_t kCells = 10 * kTileCells;
constexpr size_t kMaxOpenJobs = 6;

std::string NameOf(size_t book) { return absl::StrCat("book", book); }

void AddBooking(const char* name, uint64_t cells, v1::Placement placement,
                v1::CreateBookRequest& request) {
  Axis axis = Axis::Integer("x", 0, static_cast<int64_t>(cells));
  axis.underflow = axis.overflow = false;
  v1::Booking& booking = *request.add_histograms();
  booking.set_name(name);
  *booking.mutable_spec() = ToProto(Spec{{axis}, Storage::kInt64});
  booking.set_placement(placement);
}

void AddRows(const char* histogram, std::span<const uint64_t> cells, v1::FillRequest& request) {
  v1::Batch& batch = *request.add_batches();
  batch.set_histogram(histogram);
  batch.mutable_sparse()->mutable_indices()->set_type(v1::Array::TYPE_UINT64);
  AppendBytes(cells, *batch.mutable_sparse()->mutable_indices()->mutable_data());
}

// Mostly a few rows in one or two tiles, so that checkpoints are deltas. Sometimes every cell,
// which takes a segment. Returns the Checker's weight.
uint64_t AddCells(World& world, v1::FillRequest& request) {
  uint64_t weight = 0;
  if (world.OneIn(10)) {
    std::vector<Word> counts(kCells);
    const uint64_t salt = world.Below(1000);
    for (uint64_t cell = 0; cell < kCells; ++cell) {
      counts[cell] = (cell + salt) % 7;
      weight += Checker::Weigh(cell, static_cast<int64_t>(counts[cell]));
    }
    v1::Batch& batch = *request.add_batches();
    batch.set_histogram("cells");
    AppendBytes(std::span(counts), *batch.mutable_dense()->mutable_cells());
    return weight;
  }
  std::vector<uint64_t> cells(1 + world.Below(20));
  const uint64_t first = world.Below(kCells - kTileCells);
  for (uint64_t& cell : cells) weight += Checker::Weigh(cell = first + world.Below(kTileCells), 1);
  AddRows("cells", cells, request);
  return weight;
}

template <typename Item>
Item TakeAny(World& world, std::vector<Item>& items) {
  std::swap(items[world.Below(items.size())], items.back());
  Item item = std::move(items.back());
  items.pop_back();
  return item;
}

}  // namespace

void Clients::NoteError(const absl::Status& status) {
  if (status.ok() || network_.coordinator() == nullptr) return;
  last_trouble_ = status.ToString();
  // A shard that has failed on three homes damages its book until the coordinator restarts.
  if (absl::IsDataLoss(status) && absl::StrContains(status.message(), "no action")) {
    network_.lead->alive = false;
  } else if (!absl::IsUnavailable(status) &&
             !absl::StrContains(status.message(), "has been reset") &&
             !absl::StrContains(status.message(), "does not fit")) {
    world_.Fail("a client got " + last_trouble_);
  }
}

BookPtr Clients::Open(size_t book) {
  Coordinator* coordinator = network_.coordinator();
  if (coordinator == nullptr) return nullptr;
  v1::BookRef ref;
  ref.set_name(NameOf(book));
  absl::StatusOr<BookPtr> state = coordinator->catalog.Find(ref);
  if (absl::IsNotFound(state.status()) && books_[book].generation == 0) {
    v1::CreateBookRequest request;
    request.set_name(ref.name());
    AddBooking("marks", kTileCells, v1::PLACEMENT_REPLICATED, request);
    AddBooking("cells", kCells, v1::PLACEMENT_SHARDED, request);
    state = coordinator->catalog.Create(request);
  }
  NoteError(state.status());
  if (!state.ok() || network_.coordinator() == nullptr) return nullptr;
  if ((*state)->ref().generation < books_[book].generation) world_.Fail("a reset has been undone");
  books_[book].generation = (*state)->ref().generation;
  return *state;
}

std::shared_ptr<Clients::Job> Clients::NewJob(size_t book, const BookState& state) {
  auto job = std::make_shared<Job>(Job{book, state.ref().generation});
  const bool has_key = !world_.OneIn(3);
  job->task =
      books_[book].checkers[job->generation].AddTask(has_key, AddCells(world_, job->request));
  AddRows("marks", std::array{uint64_t{job->task}}, job->request);
  v1::Task& task = *job->request.mutable_task();
  task.mutable_book()->set_name(NameOf(book));
  task.mutable_book()->set_generation(job->generation);
  if (has_key) {
    task.mutable_key()->set_name(absl::StrCat(job->task));
  } else {
    AppendBytes(std::span<const uint64_t>(std::array{job->generation, uint64_t{job->task} + 1}),
                *task.mutable_nonce());
  }
  return job;
}

void Clients::BeginTask() {
  std::erase_if(jobs_, [this](const std::shared_ptr<Job>& job) {
    return job->generation < books_[job->book].generation ||
           (job->done && (finishing_ || world_.OneIn(8)));
  });
  if (network_.coordinator() == nullptr || attempts_.size() >= kMaxOpenJobs) return;
  std::shared_ptr<Job> job;
  if (!finishing_ && jobs_.size() < 2 * kMaxOpenJobs && world_.OneIn(2)) {
    // One book is used less, and so goes idle.
    const size_t book = world_.OneIn(20) ? 0 : 1 + world_.Below(kBooks - 1);
    if (const BookPtr state = Open(book)) job = jobs_.emplace_back(NewJob(book, *state));
  } else if (!jobs_.empty()) {
    job = jobs_[world_.Below(jobs_.size())];  // Perhaps while its first attempt is still open.
  }
  const BookPtr state = job == nullptr ? nullptr : Open(job->book);
  if (state == nullptr || state->ref().generation != job->generation) return;
  Coordinator& coordinator = *network_.coordinator();
  auto staged = std::make_unique<StagedTask>(state, *ParseTaskHeader(job->request.task()),
                                             *coordinator.binner, coordinator.spill_file);
  absl::Status status = staged->Add(job->request);
  if (status.ok()) status = staged->Seal();
  NoteError(status);
  if (status.ok()) attempts_.push_back({std::move(job), std::move(staged)});
}

void Clients::CommitTask() {
  Coordinator* coordinator = network_.coordinator();
  if (coordinator == nullptr || attempts_.empty()) return;
  const Attempt attempt = TakeAny(world_, attempts_);
  if (world_.Strikes("abandoned task", 30)) return;
  const absl::Status outcome = binfleet::CommitTask(*attempt.staged).status();
  coordinator->sequencer.WhenSynced([this, job = attempt.job, outcome](const absl::Status& synced) {
    Answer(job, synced.ok() ? outcome : synced);
  });
}

void Clients::Answer(const std::shared_ptr<Job>& job, const absl::Status& outcome) {
  NoteError(outcome);
  if (network_.coordinator() == nullptr || world_.Strikes("lost acknowledgement", 30)) return;
  if (!outcome.ok()) return;
  acknowledged_ += std::exchange(job->done, true) ? 0 : 1;
  books_[job->book].checkers[job->generation].NoteAcknowledged(job->task);
}

void Clients::BeginRead() {
  if (reads_.size() >= 2 || !world_.OneIn(finishing_ ? 2 : 12)) return;
  auto read = std::make_unique<Read>(Read{world_.Below(kBooks), finishing_ && jobs_.empty()});
  read->state = Open(read->book);
  if (read->state == nullptr) return;
  read->reading.must_count =
      books_[read->book].checkers[read->state->ref().generation].must_count();
  absl::StatusOr<Cut> cut = TakeCut(*read->state, std::nullopt);
  NoteError(cut.status());
  if (!cut.ok()) return;
  read->cut = *std::move(cut);
  for (BookLedger::Cursor& cursor = read->cut.ledger; cursor.next < cursor.end;) {
    const v1::TaskKeys keys = BookState::Locked(*read->state)->ledger.ListNext(cursor);
    for (const v1::TaskKey& key : keys.keys())
      read->reading.ledger.push_back(std::stoul(key.name()));
  }
  std::set<ShardKey> shards;
  for (const auto& [name, histogram] : read->cut.histograms) {
    for (const Cut::Holder& holder : histogram.holders) {
      shards.insert({read->state->number(), holder.shard});
      read->parts.emplace_back(name, &holder);
    }
  }
  read->demand = std::make_unique<ShardTable::Demand>(read->state->shards(),
                                                      std::vector(shards.begin(), shards.end()));
  reads_.push_back(std::move(read));
}

absl::Status Clients::FetchPart(Read& read) {
  const auto [name, holder] = read.parts.front();
  const ShardKey shard = {read.state->number(), holder->shard};
  const LogPosition position = read.cut.latest.at(shard.id);
  BF_ASSIGN_OR_RETURN(const std::optional<ShardTable::Home> home, read.demand->FindHome(shard));
  if (!home || !read.state->sequencer().queues().AwaitApplied(shard, home->id, position,
                                                              absl::ZeroDuration())) {
    return absl::UnavailableError("a shard is on its way");
  }
  const std::vector<uint64_t> tiles = holder->tiles.Sorted();
  worker_pb::CollectRequest request;
  *request.mutable_membership() = home->worker->membership;
  request.set_home(home->id);
  request.mutable_tiles()->set_histogram(read.cut.histograms.at(name).state->index);
  *request.mutable_tiles()->mutable_tiles() = ToProto(tiles);
  (*request.mutable_places())[home->id] = position.ToProto();
  const auto pieces = home->worker->client->Collect(request, nullptr);
  for (worker_pb::Piece piece; pieces->Read(piece);) {
    uint64_t word = piece.first_word();
    for (const int64_t count : ViewAs<int64_t>(piece.words())) {
      const uint64_t cell = tiles[word / kTileCells] * kTileCells + word % kTileCells;
      ++word;
      if (count == 0) continue;
      if (name == "marks") {
        read.reading.marks[cell] += count;
      } else {
        read.reading.weight += Checker::Weigh(cell, count);
      }
    }
  }
  BF_RETURN_IF_ERROR(pieces->Finish());
  read.parts.pop_front();
  return absl::OkStatus();
}

void Clients::ContinueRead() {
  if (network_.coordinator() == nullptr || reads_.empty()) return;
  std::unique_ptr<Read> read = TakeAny(world_, reads_);
  absl::Status fetched;
  while (fetched.ok() && !read->parts.empty()) fetched = FetchPart(*read);
  const absl::Status health = read->state->health();
  NoteError(health.ok() ? fetched : health);
  if (!health.ok() || network_.coordinator() == nullptr) return;
  if (!fetched.ok()) {
    if (!world_.OneIn(40)) reads_.push_back(std::move(read));  // Or else its patience has run out.
    return;
  }
  Book& book = books_[read->book];
  const absl::Status checked = book.checkers[read->state->ref().generation].Check(read->reading);
  if (!checked.ok()) world_.Fail(absl::StrCat("in ", NameOf(read->book), ", ", checked.message()));
  book.read_at_end = book.read_at_end || read->at_end;
  ++reads_checked_;
}

void Clients::ResetBook() {
  const size_t book = world_.Below(kBooks);
  if (finishing_ || !world_.OneIn(300) || Open(book) == nullptr) return;
  v1::BookRef ref;
  ref.set_name(NameOf(book));
  NoteError(network_.coordinator()->catalog.Reset(ref).status());
  Open(book);
}

void Clients::Disconnect() {
  attempts_.clear();
  reads_.clear();
}

void Clients::StopStarting() { finishing_ = true; }

bool Clients::are_done() const { return std::ranges::all_of(books_, &Book::read_at_end); }

absl::Status Clients::DeleteBooks() {
  Disconnect();
  for (size_t book = 0; book < kBooks; ++book) {
    v1::BookRef ref;
    ref.set_name(NameOf(book));
    BF_RETURN_IF_ERROR(network_.coordinator()->catalog.Delete(ref));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
