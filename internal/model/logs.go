package model

import (
	"fmt"
	"slices"

	"berth/internal/kind/logs"
	"berth/internal/resource"
)

// addLogGroup makes the group before EKS would. Turning logs off keeps it, since
// it holds the cluster's audit trail; it goes with the cluster.
func (f *features) addLogGroup() {
	c := f.c
	address, name := c.Address()+".log_group", logs.GroupName(c.liveName)
	if (len(c.LogTypes) == 0 || f.cameWithLogs()) && c.LogRetentionDays == 0 && resource.Find(f.Live, f.Kinds.LogGroup, address) == nil {
		return
	}
	if f.live != nil && len(f.live.Spec.LogTypes) > 0 &&
		slices.ContainsFunc(resource.All(f.Live, f.Kinds.LogGroup), func(live logs.Live) bool { return live.Address == "" && live.Name == name }) {
		if c.LogRetentionDays > 0 {
			f.Problems.Error(c.At("log_retention_days"), fmt.Sprintf("the log group %s is not this stack's, so Berth cannot set its retention", name),
				"Remove log_retention_days to use the group as it is. Or apply with no log_types, so that EKS does not make it again, then delete it.")
		}
		return
	}
	declared := f.declare(address, c.At("log_types"), c.Tags)
	declared.Name = name
	f.plane.handle.After = append(f.plane.handle.After, resource.Add(f.Graph, f.Kinds.LogGroup, declared, func(*resource.Refs, *logs.Live) logs.Spec {
		return logs.Spec{Name: name, RetentionDays: c.LogRetentionDays}
	}))
}
