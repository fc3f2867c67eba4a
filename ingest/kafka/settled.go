package kafka

import "context"

// Settled returns this member's places as the coordinator has them, if it is in the group and no place is between members.
func (g *Group) Settled(ctx context.Context, places int) (own []int32, settled bool) {
	groups, err := g.parent.admin.DescribeGroups(ctx, g.name)
	group := groups[g.name]
	if err != nil || group.State != "Stable" || len(group.AssignedPartitions()[g.name]) != places {
		return nil, false
	}
	id, _ := g.member.GroupMetadata()
	for _, member := range group.Members {
		if assigned, ok := member.Assigned.AsConsumer(); ok && member.MemberID == id {
			for _, topic := range assigned.Topics {
				own = append(own, topic.Partitions...)
			}
			return own, true
		}
	}
	return nil, false
}
