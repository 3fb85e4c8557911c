#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/transport.h"
#include "epochcast/members.h"
#include "epochcast/v1/members.pb.h"

namespace epochcast::client {

MemberStanding ToStanding(v1::MemberStanding standing);

absl::StatusOr<MemberList> ListMembers(const std::shared_ptr<Transport>& transport);
absl::StatusOr<MemberChange> AddMember(const std::shared_ptr<Transport>& transport, const std::string& name,
                                       const std::string& address, const MemberChangeOptions& options);
absl::StatusOr<MemberChange> RemoveMember(const std::shared_ptr<Transport>& transport, const std::string& name,
                                          const MemberChangeOptions& options);

}  // namespace epochcast::client
