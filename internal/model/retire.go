package model

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"berth/internal/cloud"
	"berth/internal/cloud/targets"
	"berth/internal/kind/attach"
	"berth/internal/kind/compute"
	"berth/internal/kind/leftover"
	"berth/internal/kube"
	"berth/internal/lookup"
	"berth/internal/op/roll"
	"berth/internal/resource"
)

// defaultDrainTimeout is for a group whose record of it is missing.
const defaultDrainTimeout = 15 * time.Minute

func (b *builder) beforeDelete(r *resource.Refs, object *resource.Object) *resource.Proposal {
	if object.IsAdoptedPart() && resource.As(b.Kinds.Role, object) != nil {
		return b.proposeLeaving(object)
	}
	if left := resource.As(b.Kinds.Leftovers, object); left != nil {
		b.checkLeftoversUnused(left)
		if len(left.Spec.ClassicBalancers)+len(left.Spec.Balancers) > 0 {
			return b.proposeServiceRemoval(left.Spec.Cluster.Address)
		}
	}
	// A group that goes hands over as a whole, below.
	if left := resource.As(b.Kinds.Attachment, object); left != nil && b.keepsFleet(r, left.Spec.Fleet) {
		return b.proposeHandover(r, "", left.Spec.Fleet, left.Spec.Pool)
	}
	old := b.asGroup(object)
	if old == nil || old.Broken != "" || old.fleet == nil {
		return nil
	}
	if c := b.clusters[compute.ClusterOf(old.Address)]; c != nil {
		return b.proposeRetirement(r, c, old)
	}
	// The whole cluster goes, so there is nowhere to evict to.
	return b.proposeHandover(r, old.Address, old.fleet.Name, old.fleet.Pools...)
}

func (b *builder) keepsFleet(r *resource.Refs, name string) bool {
	for _, g := range b.groups {
		if kept := g.kept(r); kept != nil && kept.fleet != nil && kept.fleet.Name == name {
			return true
		}
	}
	return false
}

// successors returns the groups that take over traffic: the one at the address,
// and any that name one of the pools.
func (b *builder) successors(r *resource.Refs, address string, pools []targets.Pool) []*group {
	var successors []*group
	for _, key := range slices.Sorted(maps.Keys(b.groups)) {
		g := b.groups[key]
		if key == address || slices.ContainsFunc(lookup.PoolsOf(g.Group), func(pool targets.Pool) bool { return slices.Contains(pools, pool) }) {
			g.ref(r)
			successors = append(successors, g)
		}
	}
	return successors
}

func (b *builder) proposeHandover(r *resource.Refs, address, fleet string, pools ...targets.Pool) *resource.Proposal {
	successors := b.successors(r, address, pools)
	if len(successors) == 0 {
		return nil
	}
	return &resource.Proposal{
		Action: resource.ActionUpdate, Noun: "handover", Notes: []string{"It goes only once the groups that take over its traffic are healthy."},
		Run: func(ctx context.Context) error {
			return roll.Group{AWS: b.AWS, Fleet: fleet}.HandOver(ctx, pools, cloud.Map(successors, func(g *group) roll.Group { return b.toWatch(ctx, g) }))
		},
	}
}

func (b *builder) proposeRetirement(r *resource.Refs, c *cluster, old *liveGroup) *resource.Proposal {
	successors := b.successors(r, old.Address, old.fleet.Pools)
	timeout, err := time.ParseDuration(old.Tags[compute.TagDrainTimeout])
	if g := b.groups[old.Address]; g != nil {
		timeout = g.DrainTimeout
		b.checkPoolsFollow(g, old)
	} else if err != nil {
		timeout = defaultDrainTimeout
	}
	note := fmt.Sprintf("Before that, its %d nodes leave their load balancers and drain.", old.nodes())
	if old.nodes() == 1 {
		note = "Before that, its node leaves its load balancers and drains."
	}
	proposal := b.draining(c, &resource.Proposal{
		Action: resource.ActionUpdate, Noun: resource.NounDrain, Notes: []string{note},
		Run: func(ctx context.Context) error {
			if fleet, err := compute.ReadFleet(ctx, b.AWS, old.fleet.Name); fleet == nil || len(fleet.Active())+fleet.Sizes.Desired == 0 {
				return err
			}
			nodes, err := b.toDrain(ctx, c, roll.Group{AWS: b.AWS, Fleet: old.fleet.Name, DrainTimeout: timeout, ReadyTimeout: timeout, Since: b.started})
			if err != nil {
				return fmt.Errorf("its nodes must be drained, but %w", err)
			}
			return nodes.Retire(ctx, cloud.Map(successors, func(g *group) roll.Group {
				if g.cluster != c {
					return b.toWatch(ctx, g)
				}
				heir := b.nodesOf(g)
				heir.Kube = nodes.Kube
				return heir
			}))
		},
	})
	// An empty group needs no access, but the autoscaler may fill it before its turn.
	if old.nodes() == 0 {
		proposal.Check, proposal.Notes = nil, nil
	}
	return proposal
}

// checkPoolsFollow refuses a replacement that would leave behind, and so empty, a
// balancer that someone else attached to the group.
func (b *builder) checkPoolsFollow(g *group, old *liveGroup) {
	ours := resource.Owned(b.Live, b.Kinds.Attachment)
	for _, pool := range old.fleet.Pools {
		if !slices.Contains(lookup.PoolsOf(g.Group), pool) && !slices.ContainsFunc(ours, func(a attach.Live) bool { return a.Spec == attach.Spec{Fleet: old.fleet.Name, Pool: pool} }) {
			b.Problems.Error(g.Block, fmt.Sprintf("%s must be replaced, and its replacement would not be in %s, which someone else attached it to", g.Address, pool),
				"Name that in the group's load_balancers or target_group_arns, or detach it first.")
		}
	}
}

// checkLeftoversUnused refuses to delete a balancer that Kubernetes made, but that
// the file has since put to use.
func (b *builder) checkLeftoversUnused(left *leftover.Live) {
	for _, g := range b.groups {
		for _, pool := range lookup.PoolsOf(g.Group) {
			if slices.Contains(slices.Concat(left.Spec.ClassicBalancers, left.Spec.TargetGroups), string(pool)) {
				b.Problems.Error(g.Block, fmt.Sprintf("%s uses %s, which Kubernetes made for %s and which would be deleted with it", g.Address, pool.Name(), left.Spec.Cluster.Address),
					"Use a balancer that belongs to no cluster, such as a load_balancer block.")
			}
		}
	}
}

// proposeServiceRemoval stops the control plane from making its balancers again.
// Without access they are still deleted, through AWS.
func (b *builder) proposeServiceRemoval(address string) *resource.Proposal {
	return &resource.Proposal{Action: resource.ActionUpdate, Noun: "LoadBalancer Services", Immediate: true, Run: func(ctx context.Context) error {
		endpoint, _ := LiveEndpoint(b.Kinds, b.Live, b.File.Stack.Region, address)
		client, err := b.Connect(ctx, endpoint, []kube.Right{{Verb: "delete", Resource: "services"}})
		if err == nil {
			err = client.DeleteBalancerServices(ctx)
		}
		if err != nil {
			resource.Warn(ctx, "the cluster's LoadBalancer Services were not deleted first (%v); their balancers are deleted through AWS", err)
		}
		return nil
	}}
}
