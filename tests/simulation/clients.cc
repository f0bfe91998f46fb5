#include "tests/simulation/clients.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/service/local_committer.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

constexpr uint64_t kTileCells = 4096;
constexpr uint64_t kCells = 10 * kTileCells;
// Too wide for tiles. The Checker knows its cells by their numbers plus this.
constexpr uint64_t kWideCells = uint64_t{1} << 40;
constexpr size_t kMaxOpenJobs = 6;

std::string NameOf(size_t book) { return absl::StrCat("book", book); }

Axis CellAxis(uint64_t cells) {
  Axis axis = Axis::Integer("x", 0, static_cast<int64_t>(cells));
  axis.underflow = axis.overflow = false;
  return axis;
}

void AddBooking(const char* name, const Axis& axis, v1::Placement placement,
                v1::CreateBookRequest& request) {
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

// Rows that often meet in a few hundred cells, so that most of their charge is refunded.
uint64_t AddScatteredRows(World& world, v1::FillRequest& request) {
  std::vector<uint64_t> cells(1 + world.Below(100));
  uint64_t weight = 0;
  for (uint64_t& cell : cells) {
    cell = world.Below(300) * (kWideCells / 300);
    weight += Checker::Weigh(kWideCells + cell, 1);
  }
  AddRows("wide", cells, request);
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

void Clients::NoteError(CoordinatorProcess& lead, const absl::Status& status) {
  if (status.ok() || !lead.alive) return;
  const absl::Status heard = lead.Confirmed(status);
  last_trouble_ = heard.ToString();
  // A shard that has failed on three homes damages its book until the lead restarts.
  if (absl::IsDataLoss(heard) && absl::StrContains(heard.message(), "no action")) {
    lead.alive = false;
  } else if (!absl::IsUnavailable(heard) && !absl::StrContains(heard.message(), "has been reset") &&
             !absl::StrContains(heard.message(), "does not fit")) {
    world_.Fail("a client got " + last_trouble_);
  }
}

BookPtr Clients::Open(CoordinatorProcess& lead, size_t book) {
  const uint64_t known = books_[book].generation;
  if (!lead.lead->log->Confirm().ok()) return nullptr;
  v1::BookRef ref;
  ref.set_name(NameOf(book));
  absl::StatusOr<BookPtr> state = lead.lead->catalog.Find(ref);
  if (absl::IsNotFound(state.status()) && known == 0) {
    v1::CreateBookRequest request;
    request.set_name(ref.name());
    request.set_id(book + 1);
    AddBooking("marks", CellAxis(kTileCells), v1::PLACEMENT_REPLICATED, request);
    AddBooking("cells", CellAxis(kCells), v1::PLACEMENT_SHARDED, request);
    AddBooking("wide", CellAxis(kWideCells), v1::PLACEMENT_SHARDED, request);
    AddBooking("labels", Axis::IntCategory("x", {}, /*growth=*/true), v1::PLACEMENT_SHARDED,
               request);
    state = lead.lead->catalog.Create(request);
  }
  NoteError(lead, state.status());
  if (!state.ok() || !lead.alive) return nullptr;
  if ((*state)->ref().generation < known) world_.Fail("a reset has been undone");
  books_[book].generation = std::max(books_[book].generation, (*state)->ref().generation);
  return *state;
}

std::shared_ptr<Clients::Job> Clients::NewJob(size_t book, const BookState& state) {
  auto job = std::make_shared<Job>(Job{book, state.ref().generation});
  const bool has_key = !world_.OneIn(3);
  Checker& checker = books_[book].checkers[job->generation];
  // A few tasks share each label, so that some block is always being claimed.
  const uint64_t label = checker.task_count() / 4 + world_.Below(3);
  uint64_t weight = AddCells(world_, job->request) + Checker::Weigh(kCells + label, 1);
  if (world_.OneIn(2)) weight += AddScatteredRows(world_, job->request);
  job->task = checker.AddTask(has_key, weight);
  AddRows("labels", std::array{uint64_t{0}}, job->request);
  *job->request.mutable_batches()->rbegin()->add_new_blocks() =
      ToProto(BlockLabels{static_cast<int64_t>(label)});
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
  CoordinatorProcess* lead = network_.AnyLead();
  if (lead == nullptr || attempts_.size() >= kMaxOpenJobs) return;
  std::shared_ptr<Job> job;
  if (!finishing_ && jobs_.size() < 2 * kMaxOpenJobs && world_.OneIn(2)) {
    // One book is used less, and so goes idle.
    const size_t book = world_.OneIn(20) ? 0 : 1 + world_.Below(kBooks - 1);
    if (const BookPtr state = Open(*lead, book)) job = jobs_.emplace_back(NewJob(book, *state));
  } else if (!jobs_.empty()) {
    job = jobs_[world_.Below(jobs_.size())];  // Perhaps while its first attempt is still open.
  }
  CoordinatorProcess* router = network_.AnyCoordinator();
  if (job == nullptr || router == nullptr || !lead->alive) return;
  const auto attempt = std::make_shared<Attempt>(Attempt{job, lead, router});
  if (router == lead) {
    attempt->committer = std::make_unique<LocalCommitter>(*lead->lead, nullptr, false);
  } else {
    attempt->committer = std::make_unique<RemoteCommitter>(
        RemoteCommitter::Parts{router->address, SyncedMarkOf(*lead->lead->log).fleet(),
                               *router->store, router->claims, router->segments,
                               [](const auto& work) { work(); }},
        OpenStage(*router, *lead));
  }
  attempt->committer->Open(job->request.task(), WhenAnswered(attempt, /*opens=*/true));
}

Committer::Done Clients::WhenAnswered(const std::shared_ptr<Attempt>& attempt, bool opens) {
  answering_.insert(attempt);
  return [this, opens, waiting = std::weak_ptr(attempt)](const Committer::Outcome& outcome) {
    const std::shared_ptr<Attempt> one = waiting.lock();
    if (one == nullptr) return;
    answering_.erase(one);
    opens&& outcome.ok() && *outcome == KeyStatus::kNew ? Stage(one) : Finish(one, outcome);
  };
}

void Clients::Stage(const std::shared_ptr<Attempt>& attempt) {
  const v1::FillRequest& request = attempt->job->request;
  Coordinator& lead = *attempt->lead->lead;
  attempt->staged = std::make_unique<StagedTask>(
      request.task(), std::bind_front(&Committer::Find, attempt->committer.get()), *lead.binner,
      lead.spill_file);
  absl::Status status = attempt->staged->Add(request);
  if (status.ok()) status = attempt->staged->Seal();
  status.ok() ? attempts_.push_back(attempt) : Finish(attempt, status);
}

void Clients::CommitTask() {
  if (attempts_.empty()) return;
  const std::shared_ptr<Attempt> attempt = TakeAny(world_, attempts_);
  if (!attempt->lead->is_running() || !attempt->router->is_running())
    return attempts_.push_back(attempt);
  if (world_.Strikes("abandoned task", 30)) return;
  Committer& committer = *attempt->committer;
  const Committer::Room room = {attempt->staged->change_bytes(), attempt->staged->shards()};
  bool has_room = committer.TryReserve(room);
  if (attempt->router != attempt->lead) {
    committer.AwaitRoom(room, [&has_room](const absl::Status& status) { has_room = status.ok(); });
  }
  if (!has_room) return;
  committer.Commit(*attempt->staged->TakeRouted(), WhenAnswered(attempt, /*opens=*/false));
}

void Clients::Finish(const std::shared_ptr<Attempt>& attempt, const Committer::Outcome& outcome) {
  attempt->staged.reset();
  attempt->committer->Finish(outcome, [this, attempt](const Committer::Outcome& answer) {
    NoteError(*attempt->lead, answer.status());
    if (!answer.ok() || !attempt->lead->alive || world_.Strikes("lost acknowledgement", 30)) return;
    Job& job = *attempt->job;
    acknowledged_ += std::exchange(job.done, true) ? 0 : 1;
    books_[job.book].checkers[job.generation].NoteAcknowledged(job.task);
  });
}

void Clients::BeginRead() {
  CoordinatorProcess* lead = network_.AnyLead();
  if (lead == nullptr || reads_.size() >= 2 || !world_.OneIn(finishing_ ? 2 : 12)) return;
  auto read = std::make_unique<Read>(Read{world_.Below(kBooks), finishing_ && jobs_.empty(), lead});
  const uint64_t generation = books_[read->book].generation;
  read->reading.must_count = books_[read->book].checkers[generation].must_count();
  read->state = Open(*lead, read->book);
  if (read->state == nullptr || read->state->ref().generation != generation) return;
  absl::StatusOr<Cut> cut = TakeCut(*read->state, std::nullopt);
  NoteError(*lead, cut.status());
  if (!cut.ok()) return;
  read->cut = *std::move(cut);
  for (BookLedger::Cursor& cursor = read->cut.ledger; cursor.next < cursor.end;) {
    const v1::TaskKeys keys = BookState::Locked(*read->state)->ledger.ListNext(cursor);
    for (const v1::TaskKey& key : keys.keys())
      read->reading.ledger.push_back(std::stoul(key.name()));
  }
  const BlockDirectory::Listing listing = read->cut.histograms.at("labels").List({}).value();
  for (size_t i = 0; i < listing.numbers.size(); ++i) {
    read->labels[listing.numbers[i]] = std::get<int64_t>(listing.shape.blocks[i][0]);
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
  worker_pb::CollectRequest request;
  *request.mutable_membership() = home->worker->membership;
  request.set_home(home->id);
  request.mutable_stored()->set_histogram(read.cut.histograms.at(name).state->index);
  request.mutable_stored()->set_max_bytes(UINT64_MAX);
  (*request.mutable_places())[home->id] = position.ToProto();
  const uint64_t tile_cells = read.cut.histograms.at(name).state->layout->tile_cells();
  const auto pieces = home->worker->client->Collect(request, nullptr);
  for (worker_pb::Piece piece; pieces->Read(piece);) {
    const std::span<const uint64_t> tiles = ViewTiles(piece.tiles());
    uint64_t word = 0;
    for (const int64_t count : ViewAs<int64_t>(piece.words())) {
      const uint64_t cell =
          word < tiles.size() * tile_cells
              ? tiles[word / tile_cells] * tile_cells + word % tile_cells
              : ViewAs<uint64_t>(piece.numbers())[word - tiles.size() * tile_cells];
      ++word;
      if (count == 0) continue;
      if (name == "marks") {
        read.reading.marks[cell] += count;
      } else if (name == "labels") {
        read.reading.weight += Checker::Weigh(kCells + read.labels[cell], count);
      } else {
        read.reading.weight += Checker::Weigh(name == "wide" ? kWideCells + cell : cell, count);
      }
    }
  }
  BF_RETURN_IF_ERROR(pieces->Finish());
  read.parts.pop_front();
  return absl::OkStatus();
}

void Clients::ContinueRead() {
  if (reads_.empty()) return;
  std::unique_ptr<Read> read = TakeAny(world_, reads_);
  if (!read->lead->is_running()) return reads_.push_back(std::move(read));
  absl::Status fetched;
  while (fetched.ok() && !read->parts.empty()) fetched = FetchPart(*read);
  const absl::Status health = read->state->health();
  NoteError(*read->lead, health.ok() ? fetched : health);
  if (!health.ok() || !read->lead->alive) return;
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
  CoordinatorProcess* lead = network_.AnyLead();
  if (finishing_ || lead == nullptr || !world_.OneIn(300) || Open(*lead, book) == nullptr) return;
  v1::BookRef ref;
  ref.set_name(NameOf(book));
  NoteError(*lead, lead->lead->catalog.Reset(ref).status());
  Open(*lead, book);
}

void Clients::Disconnect(const CoordinatorProcess* process) {
  const auto uses_it = [process](const auto& attempt) {
    return process == nullptr || attempt->lead == process || attempt->router == process;
  };
  std::erase_if(attempts_, uses_it);
  std::erase_if(answering_, uses_it);
  std::erase_if(
      reads_, [process](const auto& read) { return process == nullptr || read->lead == process; });
}

void Clients::StopStarting() { finishing_ = true; }

bool Clients::are_done() const { return std::ranges::all_of(books_, &Book::read_at_end); }

bool Clients::DeleteBooks() {
  Disconnect();
  CoordinatorProcess* lead = network_.AnyLead();
  for (size_t book = 0; lead != nullptr && book < kBooks; ++book) {
    v1::BookRef ref;
    ref.set_name(NameOf(book));
    const absl::Status deleted = lead->lead->catalog.Delete(ref);
    if (!deleted.ok() && !absl::IsNotFound(deleted)) return false;
  }
  return lead != nullptr && lead->lead->log->Confirm().ok();
}

}  // namespace binfleet
