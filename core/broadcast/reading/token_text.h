#pragma once

#include <string>
#include <string_view>

#include "google/protobuf/message_lite.h"

namespace epochcast::core {

// The text that clients carry for the cluster: a kind, a version, and a checksummed record in base64url.
std::string EncodeText(char kind, char version, const google::protobuf::MessageLite& record);
// `encoded` is what follows the kind and the version. False if it was cut short or changed.
bool DecodeText(char kind, std::string_view encoded, google::protobuf::MessageLite& record);
// Without the white space that files and shells leave around it.
std::string_view Stripped(std::string_view text);

}  // namespace epochcast::core
