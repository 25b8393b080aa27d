package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"berth/internal/config"
	"berth/internal/kind/compute"
	"berth/internal/op/roll"
	"berth/internal/resource"
)

// usualPerNode is about how long it takes to start, drain and stop one node.
const usualPerNode = 3 * time.Minute

// addNodeOperations makes apply return only when the running nodes match the file.
func (b *builder) addNodeOperations(g *group) {
	declared := resource.Declaration{Address: g.Address, At: g.Block, Pool: g.cluster.Address()}
	rolled := b.Graph.Do(resource.Operation{Declaration: declared, Propose: func(r *resource.Refs) *resource.Proposal {
		for _, node := range g.beforeRoll {
			r.Need(node)
		}
		return b.proposeRoll(r, g)
	}})
	g.joined = b.Graph.Do(resource.Operation{
		Declaration: resource.Declaration{Address: g.Address, At: g.Block, After: []resource.Node{rolled}},
		Propose:     func(r *resource.Refs) *resource.Proposal { return b.proposeJoin(r, g) },
	})
	b.Graph.Do(resource.Operation{Declaration: declared, Shrinks: true, Propose: func(r *resource.Refs) *resource.Proposal { return b.proposeShrink(r, g) }})
}

// whyOutdated names the settings for which a worker must be replaced.
func (g *group) whyOutdated(r *resource.Refs, instance compute.Instance) []string {
	if g.Kind != config.WorkerGroup || g.asFound() {
		return nil // EKS rolls its own, and an adopted group waits to be asked
	}
	reasons := g.outdated(r, compute.TemplateRef{ID: instance.TemplateID, Version: instance.TemplateVersion})
	if instance.Type != "" && !slices.Contains(g.InstanceTypes, instance.Type) {
		reasons = append(reasons, "instance_types")
	}
	return reasons
}

func (b *builder) proposeRoll(r *resource.Refs, g *group) *resource.Proposal {
	kept := g.kept(r)
	if kept == nil || kept.fleet == nil {
		return nil
	}
	var outdated int
	var because []string
	for _, instance := range kept.fleet.Active() {
		if reasons := g.whyOutdated(r, instance); len(reasons) > 0 {
			outdated++
			because = append(because, resource.Missing(reasons, because)...)
		}
	}
	if outdated == 0 && !kept.fleet.Rolling() {
		return nil
	}
	goal := b.goal(g, kept)
	goal.Outdated = func(instance compute.Instance) bool { return len(g.whyOutdated(nil, instance)) > 0 }
	if g.sizeRewritten(kept) && !g.shrinks(kept) {
		goal.Size = &g.DesiredSize
	}
	notes := []string{fmt.Sprintf("%d at a time: a new node is Ready before an old one leaves its load balancers, drains and stops.", g.MaxSurge.Of(kept.size()))}
	if outdated == 0 {
		because, notes = []string{"an earlier apply was interrupted"}, []string{"Returns the group to its own size, with no node cordoned."}
	}
	return b.draining(g.cluster, &resource.Proposal{
		Action: resource.ActionRoll, Noun: resource.NounNodes, Fields: compute.NodesToReplace(outdated, because), Notes: notes,
		Usual: time.Duration(outdated) * usualPerNode,
		Run:   func(ctx context.Context) error { return b.converge(ctx, g, goal) },
	})
}

func (b *builder) goal(g *group, kept *liveGroup) roll.Goal {
	goal := roll.Goal{
		Bounds: compute.Sizes{Min: g.MinSize, Max: g.MaxSize, Desired: kept.size()}, Surge: g.MaxSurge.Of,
		KeepRebalancingOff: slices.Contains(g.SuspendedProcesses, compute.Rebalancing),
	}
	if g.Kind == config.NodeGroup {
		goal.Resize = func(ctx context.Context, sizes compute.Sizes) error {
			return b.Kinds.NodeGroup.Resize(ctx, g.cluster.plane.name(nil), kept.Name, sizes)
		}
	}
	return goal
}

func (b *builder) converge(ctx context.Context, g *group, goal roll.Goal) error {
	nodes, err := b.toDrain(ctx, g.cluster, b.nodesOf(g))
	if err != nil {
		return err
	}
	return nodes.Converge(ctx, goal)
}

// proposeShrink drains the nodes that a lower size leaves over, once any group
// that takes over their work is Ready.
func (b *builder) proposeShrink(r *resource.Refs, g *group) *resource.Proposal {
	kept := g.kept(r)
	if kept == nil || kept.fleet == nil || !g.shrinks(kept) {
		return nil
	}
	goal, sizes := b.goal(g, kept), g.sizes(kept)
	goal.Size = &sizes.Desired
	var d resource.Differ
	d.Int("desired_size", resource.Update, sizes.Desired, kept.size())
	d.Int("max_size", resource.Update, sizes.Max, sizes.Towards(kept.sizes, false).Max)
	proposal := &resource.Proposal{
		Action: resource.ActionUpdate, Noun: resource.NounNodes, Fields: d.Fields,
		Run: func(ctx context.Context) error {
			// The size seen earlier may have held EKS's own surge, or the autoscaler's doing.
			fleet, err := compute.AwaitFleet(ctx, b.AWS, kept.fleet.Name)
			if err != nil {
				return err
			}
			if !g.sizeRewritten(kept) {
				goal.Size = new(min(sizes.Desired, fleet.Base()))
			}
			if err := b.converge(ctx, g, goal); err != nil {
				return err
			}
			set, remove := g.sizeRecord().Changes(resource.Tags{compute.TagDesiredSize: "old"})
			return g.retag(ctx, set, remove)
		},
	}
	proposal.Notes = []string{"The surplus nodes leave their load balancers and drain before they stop."}
	return b.draining(g.cluster, proposal)
}

// proposeJoin waits for new nodes. The joining record makes an apply that failed
// or was stopped here wait again, without the plan depending on Kubernetes access.
func (b *builder) proposeJoin(r *resource.Refs, g *group) *resource.Proposal {
	kept := g.kept(r)
	marked := kept == nil || kept.Tags[compute.TagJoining] != ""
	size := g.sizes(cmp.Or(kept, g.live)).Desired
	if !marked && size <= kept.size() {
		return nil
	}
	return &resource.Proposal{
		Action: resource.ActionUpdate, Noun: "node readiness", Implied: kept == nil || !marked, Usual: 90 * time.Second,
		Fields: resource.Fields{{Name: "nodes", Before: "not seen Ready yet", After: "Ready"}},
		Run: func(ctx context.Context) error {
			if !marked {
				if err := g.retag(ctx, resource.Tags{compute.TagJoining: "true"}, nil); err != nil {
					return err
				}
			}
			if size > 0 {
				// A new cluster's endpoint and access entries can trail its status,
				// so it is not tried until the instances are up.
				if err := b.nodesOf(g).Join(ctx, size); err != nil {
					return err
				}
				if nodes := b.toWatch(ctx, g); nodes.Kube != nil {
					if err := nodes.Join(ctx, size); err != nil {
						return err
					}
				}
			}
			return g.retag(ctx, nil, []string{compute.TagJoining})
		},
	}
}
