#include "server/rpc/reflection_service.h"

#include <algorithm>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"

namespace binfleet {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;

std::vector<const FileDescriptor*> WithImports(const FileDescriptor* file) {
  std::vector<const FileDescriptor*> files = {file};
  for (size_t next = 0; next < files.size(); ++next) {
    for (int i = 0; i < files[next]->dependency_count(); ++i) {
      const FileDescriptor* imported = files[next]->dependency(i);
      if (std::ranges::find(files, imported) == files.end()) files.push_back(imported);
    }
  }
  return files;
}

}  // namespace

ReflectionService::ReflectionService(CallLimits limits)
    : Service("grpc.reflection.v1alpha.ServerReflection", limits) {
  Serve("ServerReflectionInfo", {.scope = RequiredRight::Scope::kAnyToken}, nullptr,
        &ReflectionService::Converse, {.streams_requests = true});
}

void ReflectionService::SetServices(const std::vector<const Service*>& services) {
  const absl::MutexLock lock(&mutex_);
  service_names_ = {name()};
  for (const Service* service : services) service_names_.insert(service->name());
}

void ReflectionService::Converse(const CallPtr& call, const Request& request) {
  call->Write(Pack(Answer(request)), [this, call](const absl::Status& written) {
    if (!written.ok()) return call->Finish(written);
    call->Read([this, call](const ReceivedMessage& message) {
      if (!message) return call->Finish(absl::OkStatus());
      Request next;
      message.Parse(next) ? Converse(call, next) : call->Finish(Invalid("a message is malformed"));
    });
  });
}

ReflectionService::Response ReflectionService::Answer(const Request& request) const {
  Response answer;
  answer.set_valid_host(request.host());
  *answer.mutable_original_request() = request;
  const auto fail = [&answer](absl::StatusCode code) {
    answer.mutable_error_response()->set_error_code(static_cast<int>(code));
    answer.mutable_error_response()->set_error_message(absl::StatusCodeToString(code));
    return answer;
  };
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  const FileDescriptor* file = nullptr;
  switch (request.message_request_case()) {
    case Request::kListServices: {
      const absl::MutexLock lock(&mutex_);
      for (const std::string& service : service_names_) {
        answer.mutable_list_services_response()->add_service()->set_name(service);
      }
      return answer;
    }
    case Request::kFileByFilename:
      file = pool.FindFileByName(request.file_by_filename());
      break;
    case Request::kFileContainingSymbol:
      file = pool.FindFileContainingSymbol(request.file_containing_symbol());
      break;
    case Request::MESSAGE_REQUEST_NOT_SET:
      return fail(absl::StatusCode::kUnimplemented);
  }
  if (file == nullptr) return fail(absl::StatusCode::kNotFound);
  for (const FileDescriptor* one : WithImports(file)) {
    google::protobuf::FileDescriptorProto described;
    one->CopyTo(&described);
    answer.mutable_file_descriptor_response()->add_file_descriptor_proto(
        described.SerializeAsString());
  }
  return answer;
}

}  // namespace binfleet
