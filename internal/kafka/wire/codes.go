package wire

import (
	"errors"
	"fmt"
)

// Error is a Kafka error code.
type Error int16

// Code is the error for a code in a reply, and nil for 0.
func Code(code int16) error {
	if code == 0 {
		return nil
	}
	return Error(code)
}

// Reason is Code with the broker's own message, where the reply has one.
func Reason(code int16, message *string) error {
	if code == 0 || message == nil || *message == "" {
		return Code(code)
	}
	return fmt.Errorf("%w: %q", Error(code), *message)
}

// Needs names the exact ACL where err is a refusal for want of one, as in
// Needs(err, "Read", "topic", name). Other errors, and nil, pass through.
func Needs(err error, operation, kind, name string) error {
	var code Error
	if !errors.As(err, &code) || code != refusals[kind] {
		return err
	}
	if kind == "cluster" {
		return &refusal{code, operation + " on the cluster"}
	}
	return &refusal{code, fmt.Sprintf("%s on %s %q", operation, kind, name)}
}

var refusals = map[string]Error{
	"topic":   TopicAuthorizationFailed,
	"group":   GroupAuthorizationFailed,
	"cluster": ClusterAuthorizationFailed,
}

type refusal struct {
	code Error
	acl  string
}

func (r *refusal) Unwrap() error { return r.code }

func (r *refusal) Error() string {
	return fmt.Sprintf("not authorized: this principal needs the ACL %s (%s)", r.acl, codes[r.code].name)
}

func (e Error) Error() string {
	switch c, ok := codes[e]; {
	case !ok:
		return fmt.Sprintf("Kafka error code %d", int16(e))
	case c.hint != "":
		return c.name + " (" + c.hint + ")"
	default:
		return c.name
	}
}

// Retriable says whether the same request may succeed later, or at the right broker.
func (e Error) Retriable() bool { return codes[e].retriable }

// The codes that keyfan's requests can meet.
const (
	UnknownServerError                 Error = -1
	OffsetOutOfRange                   Error = 1
	CorruptMessage                     Error = 2
	UnknownTopicOrPartition            Error = 3
	LeaderNotAvailable                 Error = 5
	NotLeaderOrFollower                Error = 6
	RequestTimedOut                    Error = 7
	BrokerNotAvailable                 Error = 8
	ReplicaNotAvailable                Error = 9
	MessageTooLarge                    Error = 10
	OffsetMetadataTooLarge             Error = 12
	NetworkException                   Error = 13
	CoordinatorLoadInProgress          Error = 14
	CoordinatorNotAvailable            Error = 15
	NotCoordinator                     Error = 16
	InvalidTopic                       Error = 17
	RecordListTooLarge                 Error = 18
	NotEnoughReplicas                  Error = 19
	NotEnoughReplicasAfterAppend       Error = 20
	IllegalGeneration                  Error = 22
	InconsistentGroupProtocol          Error = 23
	InvalidGroupID                     Error = 24
	UnknownMemberID                    Error = 25
	InvalidSessionTimeout              Error = 26
	RebalanceInProgress                Error = 27
	InvalidCommitOffsetSize            Error = 28
	TopicAuthorizationFailed           Error = 29
	GroupAuthorizationFailed           Error = 30
	ClusterAuthorizationFailed         Error = 31
	InvalidTimestamp                   Error = 32
	UnsupportedSASLMechanism           Error = 33
	IllegalSASLState                   Error = 34
	UnsupportedVersion                 Error = 35
	TopicAlreadyExists                 Error = 36
	InvalidPartitions                  Error = 37
	InvalidReplicationFactor           Error = 38
	InvalidConfig                      Error = 40
	NotController                      Error = 41
	InvalidRequest                     Error = 42
	UnsupportedForMessageFormat        Error = 43
	PolicyViolation                    Error = 44
	TransactionalIDAuthorizationFailed Error = 53
	KafkaStorageError                  Error = 56
	SASLAuthenticationFailed           Error = 58
	DelegationTokenAuthorizationFailed Error = 65
	GroupIDNotFound                    Error = 69
	FetchSessionIDNotFound             Error = 70
	InvalidFetchSessionEpoch           Error = 71
	ListenerNotFound                   Error = 72
	FencedLeaderEpoch                  Error = 74
	UnknownLeaderEpoch                 Error = 75
	UnsupportedCompressionType         Error = 76
	OffsetNotAvailable                 Error = 78
	MemberIDRequired                   Error = 79
	GroupMaxSizeReached                Error = 81
	FencedInstanceID                   Error = 82
	InvalidRecord                      Error = 87
	UnstableOffsetCommit               Error = 88
	ThrottlingQuotaExceeded            Error = 89
	UnknownTopicID                     Error = 100
	InconsistentTopicID                Error = 103
	StaleMemberEpoch                   Error = 113
)

var codes = map[Error]struct {
	name, hint string
	retriable  bool
}{
	UnknownServerError:                 {name: "UNKNOWN_SERVER_ERROR", hint: "see the broker's log"},
	OffsetOutOfRange:                   {name: "OFFSET_OUT_OF_RANGE"},
	CorruptMessage:                     {name: "CORRUPT_MESSAGE"},
	UnknownTopicOrPartition:            {name: "UNKNOWN_TOPIC_OR_PARTITION", retriable: true},
	LeaderNotAvailable:                 {name: "LEADER_NOT_AVAILABLE", retriable: true},
	NotLeaderOrFollower:                {name: "NOT_LEADER_OR_FOLLOWER", retriable: true},
	RequestTimedOut:                    {name: "REQUEST_TIMED_OUT", retriable: true},
	BrokerNotAvailable:                 {name: "BROKER_NOT_AVAILABLE", retriable: true},
	ReplicaNotAvailable:                {name: "REPLICA_NOT_AVAILABLE", retriable: true},
	MessageTooLarge:                    {name: "MESSAGE_TOO_LARGE", hint: "the topic's max.message.bytes is too low for it"},
	OffsetMetadataTooLarge:             {name: "OFFSET_METADATA_TOO_LARGE", hint: "the broker's offset.metadata.max.bytes is too low for it"},
	NetworkException:                   {name: "NETWORK_EXCEPTION", retriable: true},
	CoordinatorLoadInProgress:          {name: "COORDINATOR_LOAD_IN_PROGRESS", retriable: true},
	CoordinatorNotAvailable:            {name: "COORDINATOR_NOT_AVAILABLE", retriable: true},
	NotCoordinator:                     {name: "NOT_COORDINATOR", retriable: true},
	InvalidTopic:                       {name: "INVALID_TOPIC_EXCEPTION", hint: "a topic's name has up to 249 letters, digits, dots, dashes and underscores"},
	RecordListTooLarge:                 {name: "RECORD_LIST_TOO_LARGE", hint: "the topic's segment.bytes is too low for it"},
	NotEnoughReplicas:                  {name: "NOT_ENOUGH_REPLICAS", retriable: true, hint: "fewer replicas are in sync than the topic's min.insync.replicas"},
	NotEnoughReplicasAfterAppend:       {name: "NOT_ENOUGH_REPLICAS_AFTER_APPEND", retriable: true, hint: "fewer replicas are in sync than the topic's min.insync.replicas"},
	IllegalGeneration:                  {name: "ILLEGAL_GENERATION"},
	InconsistentGroupProtocol:          {name: "INCONSISTENT_GROUP_PROTOCOL", hint: "another kind of consumer uses this group"},
	InvalidGroupID:                     {name: "INVALID_GROUP_ID"},
	UnknownMemberID:                    {name: "UNKNOWN_MEMBER_ID"},
	InvalidSessionTimeout:              {name: "INVALID_SESSION_TIMEOUT", hint: "keep --session-timeout between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"},
	RebalanceInProgress:                {name: "REBALANCE_IN_PROGRESS"},
	InvalidCommitOffsetSize:            {name: "INVALID_COMMIT_OFFSET_SIZE"},
	TopicAuthorizationFailed:           {name: "TOPIC_AUTHORIZATION_FAILED", hint: "an ACL on the topic is missing: Read to consume, Write to produce, DescribeConfigs to see its settings"},
	GroupAuthorizationFailed:           {name: "GROUP_AUTHORIZATION_FAILED", hint: "the ACL Read on the group is missing"},
	ClusterAuthorizationFailed:         {name: "CLUSTER_AUTHORIZATION_FAILED", hint: "an ACL on the cluster is missing: DescribeConfigs to see quotas, AlterConfigs to change them"},
	InvalidTimestamp:                   {name: "INVALID_TIMESTAMP", hint: "the record's time is outside the range that the topic allows"},
	UnsupportedSASLMechanism:           {name: "UNSUPPORTED_SASL_MECHANISM"},
	IllegalSASLState:                   {name: "ILLEGAL_SASL_STATE"},
	UnsupportedVersion:                 {name: "UNSUPPORTED_VERSION"},
	TopicAlreadyExists:                 {name: "TOPIC_ALREADY_EXISTS"},
	InvalidPartitions:                  {name: "INVALID_PARTITIONS"},
	InvalidReplicationFactor:           {name: "INVALID_REPLICATION_FACTOR"},
	InvalidConfig:                      {name: "INVALID_CONFIG"},
	NotController:                      {name: "NOT_CONTROLLER", retriable: true},
	InvalidRequest:                     {name: "INVALID_REQUEST"},
	UnsupportedForMessageFormat:        {name: "UNSUPPORTED_FOR_MESSAGE_FORMAT"},
	PolicyViolation:                    {name: "POLICY_VIOLATION"},
	TransactionalIDAuthorizationFailed: {name: "TRANSACTIONAL_ID_AUTHORIZATION_FAILED", hint: "the ACL Write on the transactional id is missing"},
	KafkaStorageError:                  {name: "KAFKA_STORAGE_ERROR", retriable: true},
	SASLAuthenticationFailed:           {name: "SASL_AUTHENTICATION_FAILED"},
	DelegationTokenAuthorizationFailed: {name: "DELEGATION_TOKEN_AUTHORIZATION_FAILED", hint: "the ACL Describe on the delegation token is missing"},
	GroupIDNotFound:                    {name: "GROUP_ID_NOT_FOUND"},
	FetchSessionIDNotFound:             {name: "FETCH_SESSION_ID_NOT_FOUND", retriable: true},
	InvalidFetchSessionEpoch:           {name: "INVALID_FETCH_SESSION_EPOCH", retriable: true},
	ListenerNotFound:                   {name: "LISTENER_NOT_FOUND", retriable: true},
	FencedLeaderEpoch:                  {name: "FENCED_LEADER_EPOCH", retriable: true},
	UnknownLeaderEpoch:                 {name: "UNKNOWN_LEADER_EPOCH", retriable: true},
	UnsupportedCompressionType:         {name: "UNSUPPORTED_COMPRESSION_TYPE"},
	OffsetNotAvailable:                 {name: "OFFSET_NOT_AVAILABLE", retriable: true},
	MemberIDRequired:                   {name: "MEMBER_ID_REQUIRED"},
	GroupMaxSizeReached:                {name: "GROUP_MAX_SIZE_REACHED", hint: "the group has as many members as the broker's group.max.size allows"},
	FencedInstanceID:                   {name: "FENCED_INSTANCE_ID"},
	InvalidRecord:                      {name: "INVALID_RECORD", hint: "the broker refused the record; a compacted topic takes none without a key"},
	UnstableOffsetCommit:               {name: "UNSTABLE_OFFSET_COMMIT", retriable: true},
	ThrottlingQuotaExceeded:            {name: "THROTTLING_QUOTA_EXCEEDED", retriable: true},
	UnknownTopicID:                     {name: "UNKNOWN_TOPIC_ID", retriable: true},
	InconsistentTopicID:                {name: "INCONSISTENT_TOPIC_ID", retriable: true},
	StaleMemberEpoch:                   {name: "STALE_MEMBER_EPOCH"},
}
