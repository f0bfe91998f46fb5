#include "server/store/s3_xml.h"

#include <sstream>

#include "pugixml.hpp"

namespace binfleet {
namespace {

// Null unless all of the body parses, since a failed parse leaves what came before the fault.
pugi::xml_node ParseRoot(pugi::xml_document& document, const std::string& body, const char* name) {
  return document.load_buffer(body.data(), body.size()) ? document.child(name) : pugi::xml_node();
}

S3Error ErrorIn(pugi::xml_node node) {
  return {node.child_value("Code"), node.child_value("Message"), node.child_value("Region")};
}

}  // namespace

S3Error ParseS3Error(const std::string& body) {
  pugi::xml_document document;
  return ErrorIn(ParseRoot(document, body, "Error"));
}

absl::StatusOr<S3Page> ParseS3Page(const std::string& body) {
  pugi::xml_document document;
  const pugi::xml_node root = ParseRoot(document, body, "ListBucketResult");
  S3Page page;
  for (const pugi::xml_node entry : root.children("Contents")) {
    page.keys.emplace_back(entry.child_value("Key"));
  }
  const std::string truncated = root.child_value("IsTruncated");
  if (truncated == "true") page.next = root.child_value("NextContinuationToken");
  const auto folders = root.children("CommonPrefixes");
  const size_t count = page.keys.size() + std::distance(folders.begin(), folders.end());
  if ((truncated != "false" && page.next.empty()) ||
      root.child("KeyCount").text().as_ullong() > count) {
    return absl::UnavailableError("the listing is cut short or malformed");
  }
  return page;
}

std::string FormatS3Deletion(const std::string& prefix, std::span<const std::string> names) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("Delete");
  root.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
  root.append_child("Quiet").text() = true;
  for (const std::string& name : names) {
    root.append_child("Object").append_child("Key").text() = (prefix + name).c_str();
  }
  std::ostringstream text;
  document.save(text, "", pugi::format_raw);
  return text.str();
}

absl::StatusOr<std::vector<S3Error>> ParseS3Deletion(const std::string& body) {
  pugi::xml_document document;
  const pugi::xml_node root = ParseRoot(document, body, "DeleteResult");
  if (!root) return absl::UnavailableError("the answer is cut short or malformed");
  std::vector<S3Error> errors;
  for (const pugi::xml_node error : root.children("Error")) errors.push_back(ErrorIn(error));
  return errors;
}

}  // namespace binfleet
