package model

import (
	"fmt"

	"berth/internal/config"
	"berth/internal/kind/eks"
	"berth/internal/resource"
)

// features builds what an EKS cluster has beside its control plane and groups.
type features struct {
	*builder
	c     *cluster
	plane *eksPlane
	// live is nil unless the cluster exists and works.
	live *eks.LiveCluster

	// profiles are the Fargate profiles, and selectors all of theirs.
	profiles  []resource.Node
	selectors []config.FargateSelector
	// provider is set once something needs the OIDC provider. It returns the issuer.
	provider   func(*resource.Refs) string
	needsAgent bool
	agent      []resource.Node
	// afterNodes is what waits for the groups.
	afterNodes []resource.Node
}

// addFeatures comes before the groups, which wait for some of it.
func (b *builder) addFeatures(plane *eksPlane, live *eks.LiveCluster) {
	f := &features{builder: b, c: plane.cluster, plane: plane, live: live}
	f.warnOfLockOut()
	f.addLogGroup()
	f.addAccess()
	f.addFargate()
	f.addServiceAccounts()
	f.addAddons()
	f.keepProviderForOthers()

	// The groups do not exist yet, so this is a node that finds them when it is planned.
	nodesReady := b.Graph.Do(resource.Operation{
		Declaration: resource.Declaration{Address: f.c.Address(), At: f.c.Block},
		Propose: func(r *resource.Refs) *resource.Proposal {
			for _, g := range f.c.groups {
				r.Need(g.joined)
			}
			return nil
		},
	})
	for _, node := range f.afterNodes {
		node.Declared().After = append(node.Declared().After, nodesReady)
	}
}

// arn is the ARN of the cluster, or of something in it, known before it exists.
func (f *features) arn(kind string) string {
	return fmt.Sprintf("arn:%s:eks:%s:%s:%s/%s", f.AWS.Partition, f.File.Stack.Region, f.AWS.Account, kind, f.c.liveName)
}
