#include "server/coordinator/follower/follower_services.h"

#include <deque>
#include <iterator>
#include <utility>

#include "google/protobuf/descriptor.h"
#include "server/coordinator/service/fleet_service.h"
#include "server/coordinator/service/lead_service.h"
#include "server/coordinator/service/object_service.h"
#include "server/coordinator/service/registry_service.h"
#include "server/rpc/answer_queue.h"

namespace binfleet {
namespace {

// The lead checks each call's rights, so any token will do here.
constexpr RequiredRight kAnyToken = {.scope = RequiredRight::Scope::kAnyToken};

class ForwardingService final : public Service {
 public:
  ForwardingService(const char* name, Follower& follower, StreamLimit* streams)
      : Service(name, CallLimitsOf(follower.options(), streams)) {
    const auto& service =
        *google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(name);
    for (int i = 0; i < service.method_count(); ++i) {
      const std::string method(service.method(i)->name());
      const bool streams_requests = service.method(i)->client_streaming();
      ServeBytes(method, kAnyToken, &executor_, {streams_requests},
                 [&follower, path = absl::StrCat("/", name, "/", method), streams_requests](
                     const CallPtr& call, const ReceivedMessage& first) {
                   follower.lead().Forward(call, path, streams_requests, first);
                 });
    }
  }

 private:
  Executor executor_{4};
};

class FillService final : public Service {
 public:
  FillService(Follower& follower, StreamLimit* streams)
      : Service(kFleetServiceName, CallLimitsOf(follower.options(), streams)) {
    ServeBytes("Fill", {Right::kFill}, &executor_, {.streams_requests = true},
               std::bind_front(&Follower::Fill, &follower));
  }

 private:
  Executor executor_{8};
};

class SegmentsService final : public Service {
 public:
  explicit SegmentsService(Follower& follower)
      : Service("binfleet.worker.v1.Segments", CallLimitsOf(follower.options(), nullptr)),
        segments_(follower.segments()) {
    Serve("Fetch", {Right::kWorker}, &executor_, &SegmentsService::Fetch);
  }

 private:
  void Fetch(const CallPtr& call, const worker_pb::FetchRequest& request) {
    const auto changes = std::make_shared<std::deque<Packet>>();
    for (const worker_pb::Slice& slice : request.slices()) {
      std::vector<Packet> own = segments_.Take(slice);
      if (own.empty()) own.push_back(Pack(worker_pb::Change()));
      std::ranges::move(own, std::back_inserter(*changes));
    }
    StreamAnswers(call, executor_, [changes]() -> Packet {
      if (changes->empty()) return nullptr;
      Packet change = std::move(changes->front());
      changes->pop_front();
      return change;
    });
  }

  SegmentCache& segments_;
  Executor executor_{4};
};

// For followers that still take this coordinator for the lead.
class NotLeadService final : public Service {
 public:
  explicit NotLeadService(const CoordinatorOptions& options)
      : Service(kLeadService, CallLimitsOf(options, nullptr)) {
    for (const char* method : {"Heartbeat", "Stage", "CheckObject", "GetPageData"}) {
      ServeBytes(method, {Right::kCoordinator}, nullptr, {},
                 [](const CallPtr& call, const ReceivedMessage& /*first*/) {
                   call->Finish(absl::UnavailableError("it does not lead"));
                 });
    }
  }
};

}  // namespace

FollowerServices::FollowerServices(Follower& follower)
    : streams_(follower.options().stream_limit, "the coordinator's --stream-limit"),
      owned_({std::make_shared<FillService>(follower, &streams_),
              std::make_shared<ObjectService>(follower.options(), follower.store(),
                                              std::bind_front(&Follower::CheckObject, &follower)),
              std::make_shared<SegmentsService>(follower),
              std::make_shared<NotLeadService>(follower.options()),
              std::make_shared<ForwardingService>(kFleetServiceName, follower, &streams_),
              std::make_shared<ForwardingService>(kRegistryServiceName, follower, nullptr)}) {
  for (const auto& service : owned_) all_.push_back(service.get());
}

}  // namespace binfleet
