// Specs, labels and names, to and from their messages.
#ifndef BINFLEET_PROTO_SPEC_CODEC_H_
#define BINFLEET_PROTO_SPEC_CODEC_H_

#include <memory>

#include "absl/status/statusor.h"
#include "binfleet/v1/fleet.pb.h"
#include "core/book_ref.h"
#include "core/layout.h"
#include "core/task_key.h"

namespace binfleet {

v1::Spec ToProto(const Spec& spec);
absl::StatusOr<Spec> FromProto(const v1::Spec& message);
absl::StatusOr<std::shared_ptr<const Layout>> LayoutFromProto(const v1::Spec& message);

v1::Booking ToProto(const Booking& booking);
absl::StatusOr<Booking> FromProto(const v1::Booking& message);

v1::Block ToProto(const BlockLabels& labels);
absl::StatusOr<BlockLabels> FromProto(const v1::Block& message, const Layout& layout);

v1::BookRef ToProto(const BookRef& ref);
BookRef FromProto(const v1::BookRef& message);

v1::TaskKey ToProto(const TaskKey& key);
TaskKey FromProto(const v1::TaskKey& message);

}  // namespace binfleet

#endif  // BINFLEET_PROTO_SPEC_CODEC_H_
