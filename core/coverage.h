#pragma once

#include <string_view>

namespace epochcast::core {

// The paths that only a fault reaches. The simulator counts them, and fails if its faults leave one out.
#define EPOCHCAST_RARE_PATHS(X)    \
  X(PeerRebooted)                  \
  X(PeerReplaced)                  \
  X(StaleBootRefused)              \
  X(LearnerJoined)                 \
  X(ApplicantKeptWaiting)          \
  X(LateMessageDropped)            \
  X(WholeTableResent)              \
  X(EventualLeaderJumped)          \
  X(OfferJumped)                   \
  X(OfferAbandoned)                \
  X(LeaseLapsed)                   \
  X(PromiseReleased)               \
  X(PromiseBlockedOffer)           \
  X(HolderAcknowledgedBelowLastTs) \
  X(IncumbentKnownSecondHand)      \
  X(GrantExpired)                  \
  X(MoveOffered)                   \
  X(MoveGranted)                   \
  X(MoveFailed)                    \
  X(HostGaveWay)                   \
  X(EarlierHostOutlastedRelease)   \
  X(PromiseFoundOver)              \
  X(StoredPromiseUnbacked)         \
  X(TableSentInPieces)             \
  X(EchoWithheld)                  \
  X(ElectionFolded)                \
  X(OriginKept)                    \
  X(OriginTailPulled)              \
  X(OriginMinted)                  \
  X(BatchOutOfOrder)               \
  X(Relayed)                       \
  X(CommittedOnPeersWord)          \
  X(DeliveryAwaitedDependency)     \
  X(BatchReadFromStore)            \
  X(PublisherPushedBack)           \
  X(PublishAwaitedDelivery)        \
  X(DuplicateAcknowledged)         \
  X(SecondCopySkipped)             \
  X(CursorAheadOfNode)             \
  X(CursorBelowFloor)              \
  X(BatchesErased)                 \
  X(SnapshotInstalled)             \
  X(ErasureHeldForPeer)            \
  X(OrderLeaderKnownSecondHand)    \
  X(LogAdopted)                    \
  X(TailOverruled)                 \
  X(DecisionsRelayed)              \
  X(OrderAbandoned)                \
  X(MessagesGivenUp)               \
  X(StaleBatchSkipped)             \
  X(ErasForgotten)                 \
  X(MessageFencedOut)              \
  X(FirstCopyDecided)              \
  X(NewcomerPromoted)              \
  X(ChangeCompleted)               \
  X(RemovalRefused)                \
  X(ChangesSleptThrough)           \
  X(OutdatedSenderTold)            \
  X(LearnedOfOwnRemoval)           \
  X(TimestampHandedOver)

enum class RarePath {
#define EPOCHCAST_ENUMERATOR(name) k##name,
  EPOCHCAST_RARE_PATHS(EPOCHCAST_ENUMERATOR)
#undef EPOCHCAST_ENUMERATOR
};

inline constexpr std::string_view kRarePathNames[] = {
#define EPOCHCAST_NAME(name) #name,
    EPOCHCAST_RARE_PATHS(EPOCHCAST_NAME)
#undef EPOCHCAST_NAME
};

// How often this thread has taken each path. Nothing in the product reads it.
inline thread_local unsigned long long rare_path_counts[std::size(kRarePathNames)];

inline void Reached(RarePath path) { ++rare_path_counts[static_cast<size_t>(path)]; }

}  // namespace epochcast::core
