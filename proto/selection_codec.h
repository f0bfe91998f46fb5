#ifndef BINFLEET_PROTO_SELECTION_CODEC_H_
#define BINFLEET_PROTO_SELECTION_CODEC_H_

#include "absl/status/statusor.h"
#include "binfleet/v1/selection.pb.h"
#include "core/selection.h"

namespace binfleet {

absl::StatusOr<v1::Selection> ToProto(const Selection& selection);
absl::StatusOr<Selection> FromProto(const v1::Selection& message);

absl::StatusOr<v1::Terms> ToProto(const Terms& terms);
absl::StatusOr<Terms> FromProto(const v1::Terms& message);

}  // namespace binfleet

#endif  // BINFLEET_PROTO_SELECTION_CODEC_H_
