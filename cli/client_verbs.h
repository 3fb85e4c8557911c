#pragma once

#include <memory>

#include "cli/verb.h"

namespace epochcast::cli {

std::unique_ptr<Verb> BenchVerb();
std::unique_ptr<Verb> BroadcastVerb();
std::unique_ptr<Verb> CampaignVerb();
std::unique_ptr<Verb> ClientsVerb();
std::unique_ptr<Verb> CursorsVerb();
std::unique_ptr<Verb> ElectionsVerb();
std::unique_ptr<Verb> EpochsVerb();
std::unique_ptr<Verb> FencesVerb();
std::unique_ptr<Verb> MembersVerb();
std::unique_ptr<Verb> StatusVerb();
std::unique_ptr<Verb> SubscribeVerb();
std::unique_ptr<Verb> TrimVerb();

}  // namespace epochcast::cli
