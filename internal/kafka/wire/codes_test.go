package wire

import "testing"

func TestCodeNamesItsCauseAndWhetherToRetry(t *testing.T) {
	for _, c := range []struct {
		code      Error
		text      string
		retriable bool
	}{
		{-1, "UNKNOWN_SERVER_ERROR (see the broker's log)", false},
		{2, "CORRUPT_MESSAGE", false},
		{6, "NOT_LEADER_OR_FOLLOWER", true},
		{10, "MESSAGE_TOO_LARGE (the topic's max.message.bytes is too low for it)", false},
		{16, "NOT_COORDINATOR", true},
		{19, "NOT_ENOUGH_REPLICAS (fewer replicas are in sync than the topic's min.insync.replicas)", true},
		{0, "Kafka error code 0", false},
		{30000, "Kafka error code 30000", false},
	} {
		if c.code.Error() != c.text || c.code.Retriable() != c.retriable {
			t.Errorf("code %d is %q, retriable %v; want %q, %v", c.code, c.code.Error(), c.code.Retriable(), c.text, c.retriable)
		}
	}
}
