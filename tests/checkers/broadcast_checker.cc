#include <algorithm>
#include <limits>
#include <numeric>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tests/checkers/checkers.h"
#include "tests/checkers/violation.h"

namespace epochcast::checkers {
namespace {

using MessageId = uint32_t;
constexpr MessageId kNoMessage = std::numeric_limits<MessageId>::max();

std::string Quote(const std::string& payload) {
  return absl::StrCat("'", absl::CHexEscape(payload.substr(0, 60)), "'");
}

bool Matches(const ReaderLog& reader, const std::string& topic) {
  return reader.topics.empty() || std::ranges::any_of(reader.topics, [&](std::string_view filter) {
           return filter.ends_with('*') ? topic.starts_with(filter.substr(0, filter.size() - 1)) : topic == filter;
         });
}

// The history with payloads turned into numbers.
struct Index {
  struct Message {
    const Published* published = nullptr;
    std::vector<MessageId> after;
    MessageId previous = kNoMessage;  // Of its publisher.
    const ReaderLog* seen_by = nullptr;
  };

  absl::Status AddPublishers(const BroadcastHistory& history);
  absl::Status AddReader(const ReaderLog& reader);
  const Published& operator[](MessageId id) const { return *messages[id].published; }

  absl::flat_hash_map<std::string_view, MessageId> ids;
  std::vector<Message> messages;
  std::vector<MessageId> by_sent;  // So each comes after all that it depends on.
  std::vector<MessageId> by_acknowledged;
  std::vector<std::vector<MessageId>> deliveries;  // By reader.
};

absl::Status Index::AddPublishers(const BroadcastHistory& history) {
  for (const PublisherLog& publisher : history.publishers) {
    MessageId previous = kNoMessage;
    for (const Published& published : publisher.messages) {
      const auto id = static_cast<MessageId>(messages.size());
      if (!ids.emplace(published.payload, id).second) {
        return Violation("bad history: two messages have the payload ", Quote(published.payload));
      }
      messages.push_back({.published = &published, .previous = previous});
      if (!published.refused) previous = id;
      if (published.acknowledged) by_acknowledged.push_back(id);
    }
  }
  for (Message& message : messages) {
    for (const std::string& payload : message.published->after) {
      if (!ids.contains(payload)) return Violation("bad history: `after` names the unknown ", Quote(payload));
      message.after.push_back(ids[payload]);
    }
    const auto& read = message.published->after_reading;
    if (read &&
        (read->reader >= history.readers.size() || read->count > history.readers[read->reader].deliveries.size())) {
      return Violation("bad history: ", Quote(message.published->payload), " follows more than was read");
    }
  }
  by_sent.resize(messages.size());
  std::iota(by_sent.begin(), by_sent.end(), 0);
  std::ranges::sort(by_sent, {}, [&](MessageId id) { return std::pair((*this)[id].sent, id); });
  std::ranges::sort(by_acknowledged, {}, [&](MessageId id) { return *(*this)[id].acknowledged; });
  return absl::OkStatus();
}

absl::Status Index::AddReader(const ReaderLog& reader) {
  std::vector<MessageId>& read = deliveries.emplace_back();
  for (const Delivery& delivery : reader.deliveries) {
    const auto wrong = [&](const char* why) {
      return Violation("B3: ", reader.name, " got ", Quote(delivery.payload), " on ", Quote(delivery.topic), why);
    };
    const auto found = ids.find(delivery.payload);
    if (found == ids.end()) return wrong(", which nobody broadcast");
    Message& message = messages[found->second];
    if (message.published->refused) return wrong(", which was refused");
    if (message.published->topic != delivery.topic) return wrong(", which was broadcast on another topic");
    if (!Matches(reader, delivery.topic)) return wrong(", which its filter leaves out");
    message.seen_by = &reader;
    read.push_back(found->second);
  }
  return absl::OkStatus();
}

// Where a reader got a message, counted from 1.
struct Place {
  static constexpr uint32_t kNotOwed = 0;
  static constexpr uint32_t kMissing = std::numeric_limits<uint32_t>::max();

  bool operator<(const Place& other) const { return at < other.at; }

  uint32_t at = kNotOwed;
  MessageId message = kNoMessage;
};

// Judges one reader.
class ReaderCheck {
 public:
  ReaderCheck(const BroadcastHistory& history, const Index& index, size_t reader)
      : history_(history),
        index_(index),
        reader_(history.readers[reader]),
        read_(index.deliveries[reader]),
        at_(index.messages.size()),
        latest_(index.messages.size()),
        latest_in_prefix_(history.readers.size(), std::vector<Place>(1)) {}

  absl::Status Run() {
    if (reader_.told_of_gap && !history_.retention) {
      return Violation("B5: ", reader_.name, " was told of a gap, though nothing may be dropped");
    }
    for (const auto step : {&ReaderCheck::NoRepeats, &ReaderCheck::CausalOrder, &ReaderCheck::CaughtUpMarks,
                            &ReaderCheck::Completeness}) {
      if (absl::Status status = (this->*step)(); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status NoRepeats() {
    for (uint32_t at = 1; at <= read_.size(); ++at) {
      const MessageId id = read_[at - 1];
      if (at_[id] != Place::kNotOwed) {
        return Violation("B3: ", reader_.name, " got ", Name(id), " as ", Describe(at_[id]), " and as ", Describe(at));
      }
      if (reader_.from == ReaderLog::From::kNow && index_[id].acknowledged &&
          *index_[id].acknowledged < reader_.opened) {
        return Violation("B5: ", reader_.name, " read from now and got ", Name(id), ", acknowledged before the call");
      }
      at_[id] = at;
    }
    return absl::OkStatus();
  }

  // Also finds which messages are missing. It follows dependencies through messages that the filter leaves out.
  absl::Status CausalOrder() {
    for (const MessageId id : index_.by_sent) {
      if (index_[id].refused) continue;
      const Place cause = LatestCause(id);
      if (at_[id] == Place::kNotOwed) {
        // A starting point that lies before a cause lies before its effect too.
        if (Matches(reader_, index_[id].topic) && (cause.at != Place::kNotOwed || StartsBefore(index_[id]))) {
          at_[id] = Place::kMissing;
        }
      } else if (cause.at == Place::kMissing) {
        return Violation("B5: ", reader_.name, " got ", Name(id), " as ", Describe(at_[id]), ", but never ",
                         Name(cause.message), ", which comes before it");
      } else if (cause.at > at_[id]) {
        return Violation("B4: ", reader_.name, " got ", Name(id), " as ", Describe(at_[id]), ", but ",
                         Name(cause.message), ", which comes before it, only as ", Describe(cause.at));
      }
      latest_[id] = std::max(cause, Place{at_[id], id});
    }
    return absl::OkStatus();
  }

  absl::Status CaughtUpMarks() {
    std::vector<CaughtUp> marks = reader_.caught_up;
    std::ranges::sort(marks, {}, &CaughtUp::asked);
    Place latest;
    auto next = index_.by_acknowledged.begin();
    for (const CaughtUp& mark : marks) {
      for (; next != index_.by_acknowledged.end() && *index_[*next].acknowledged < mark.asked; ++next) {
        latest = std::max(latest, Place{at_[*next], *next});
      }
      if (latest.at > mark.deliveries) {
        return Violation("B5: ", reader_.name, " had caught up after ", mark.deliveries, " deliveries without ",
                         Name(latest.message), ", acknowledged before it asked");
      }
    }
    return absl::OkStatus();
  }

  absl::Status Completeness() {
    if (!reader_.complete) return absl::OkStatus();
    for (const MessageId id : index_.by_sent) {
      if (at_[id] != Place::kMissing) continue;
      if (index_[id].acknowledged) return Violation("B1: ", reader_.name, " never got the acknowledged ", Name(id));
      if (const ReaderLog* other = index_.messages[id].seen_by) {
        return Violation("B2: ", reader_.name, " never got ", Name(id), ", which ", other->name, " got");
      }
    }
    return absl::OkStatus();
  }

  bool StartsBefore(const Published& published) const {
    if (reader_.from == ReaderLog::From::kStart && !history_.retention) return true;
    return reader_.started && *reader_.started < published.sent;
  }

  Place LatestCause(MessageId id) {
    const Index::Message& message = index_.messages[id];
    Place latest = message.previous == kNoMessage ? Place() : latest_[message.previous];
    for (const MessageId cause : message.after) latest = std::max(latest, latest_[cause]);
    if (const auto& read = message.published->after_reading) {
      std::vector<Place>& prefixes = latest_in_prefix_[read->reader];
      while (prefixes.size() <= read->count) {
        prefixes.push_back(std::max(prefixes.back(), latest_[index_.deliveries[read->reader][prefixes.size() - 1]]));
      }
      latest = std::max(latest, prefixes[read->count]);
    }
    return latest;
  }

  std::string Name(MessageId id) const { return Quote(index_[id].payload); }

  std::string Describe(uint32_t at) const {
    const auto later = std::ranges::lower_bound(reader_.resumptions, at, {}, &Resumption::deliveries);
    return absl::StrCat("delivery ", at, later == reader_.resumptions.begin() ? "" : " from " + std::prev(later)->node);
  }

  const BroadcastHistory& history_;
  const Index& index_;
  const ReaderLog& reader_;
  const std::vector<MessageId>& read_;
  std::vector<uint32_t> at_;                          // By message.
  std::vector<Place> latest_;                         // By message: the latest of it and all that it depends on.
  std::vector<std::vector<Place>> latest_in_prefix_;  // By reader and count: the same, for all of a ReadPrefix.
};

}  // namespace

absl::Status Check(const BroadcastHistory& history) {
  Index index;
  absl::Status status = index.AddPublishers(history);
  for (const ReaderLog& reader : history.readers) {
    if (status.ok()) status = index.AddReader(reader);
  }
  for (size_t reader = 0; reader < history.readers.size() && status.ok(); ++reader) {
    status = ReaderCheck(history, index, reader).Run();
  }
  return status.ok() ? CheckOrder(history) : status;
}

}  // namespace epochcast::checkers
