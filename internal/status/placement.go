package status

// What --partitioner makes of a partition. All but the first two say why it is
// read although none of the group's keys belongs on it.
const (
	PlacementHome      = "home"      // one of the group's keys belongs on it
	PlacementUnread    = "unread"    // it is only spot-read
	PlacementBacklog   = "backlog"   // the scan has yet to reach its end
	PlacementUnproven  = "unproven"  // too few keys have been seen to trust the partitioner
	PlacementMisplaced = "misplaced" // some member has found a record that does not fit
	PlacementResized   = "resized"   // the topic has gained partitions
	PlacementUnsampled = "unsampled" // its spot reads failed, or found no keys
)

// Fallbacks lists those reasons.
var Fallbacks = []string{PlacementBacklog, PlacementUnproven, PlacementMisplaced, PlacementResized, PlacementUnsampled}

// Placed lists the member's partitions that have a placement.
func (m *Member) Placed(placement string) (partitions []int32) {
	for _, p := range m.Partitions {
		if p.Placement == placement {
			partitions = append(partitions, p.Partition)
		}
	}
	return partitions
}
