package statusview

import "github.com/keyfan/keyfan/internal/status"

// placements has each placement in words, in the order of the table.
var placements = []struct{ name, why string }{
	{status.PlacementMisplaced, "a record did not fit --partitioner: `keyfan keys` says which does"},
	{status.PlacementResized, "the topic has gained partitions, so keys have moved"},
	{status.PlacementUnsampled, "spot reads failed or found no keys: see the log"},
	{status.PlacementUnproven, "too few keys have gone by to trust --partitioner"},
	{status.PlacementBacklog, "the scan has yet to reach the end"},
	{status.PlacementHome, "the group's keys belong there"},
	{status.PlacementUnread, "none of the group's keys belongs there"},
}

// placementTable says which partitions a group with --partitioner reads, and why.
func (v *View) placementTable() string {
	t := table{{"PARTITIONS", "READ", "WHY"}}
	for _, placement := range placements {
		var partitions []int32
		for _, m := range v.group.Members {
			partitions = append(partitions, m.Placed(placement.name)...)
		}
		read := "yes"
		if placement.name == status.PlacementUnread {
			read = "no"
		}
		if len(partitions) > 0 {
			t.add(ranges(partitions), read, placement.why)
		}
	}
	return t.String()
}
