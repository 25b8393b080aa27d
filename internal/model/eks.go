package model

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"berth/internal/config"
	"berth/internal/kind/eks"
	"berth/internal/kind/iam"
	"berth/internal/kind/vpc"
	"berth/internal/kube"
	"berth/internal/resource"
	"berth/internal/userdata"
)

// eksPlane is a control plane that AWS runs.
type eksPlane struct {
	b       *builder
	cluster *cluster
	handle  *resource.Handle[eks.ClusterSpec, eks.ClusterRef]
}

func (b *builder) addEKS(c *cluster) {
	live := resource.Find(b.Live, b.Kinds.Cluster, c.Address())
	if live != nil && live.Broken != "" {
		live = nil
	}
	if live != nil {
		c.liveName = live.Name
	}
	b.planVersion(c, live)
	placed := b.clusterSubnets(c, live)

	role := known(c.IAMRoleARN)
	if c.IAMRoleARN == "" {
		own := b.addRole(c.Address()+".role", c.Label+".cluster", c.Block, c.Tags, func(*resource.Refs) iam.RoleSpec {
			return iam.RoleSpec{Trust: iam.TrustService("eks.amazonaws.com"), PolicyARNs: b.awsPolicies("AmazonEKSClusterPolicy")}
		})
		role = func(r *resource.Refs) string { return own.Out(r).ARN }
	}

	declared := b.declare(c.Address(), c.Block, c.Tags, protection(c.Protect))
	declared.Name, declared.NameWritten = c.Name, c.Written("name")
	plane := &eksPlane{b: b, cluster: c, handle: resource.Add(b.Graph, b.Kinds.Cluster, declared, func(r *resource.Refs, _ *eks.LiveCluster) eks.ClusterSpec {
		spec := eks.ClusterSpec{
			Version: c.version, RoleARN: role(r), VPC: b.network.vpc(r), Subnets: placed.ids(r), SecurityGroups: c.SecurityGroupIDs,
			EndpointPublic: c.EndpointPublic, EndpointPrivate: c.EndpointPrivate, EndpointCIDRs: c.EndpointCIDRs,
			ServiceCIDR: c.ServiceCIDR, Protect: c.Protect, LogTypes: c.LogTypes, KMSKeyARN: c.KMSKeyARN,
		}
		if len(spec.EndpointCIDRs) == 0 {
			spec.EndpointCIDRs = []string{vpc.Anywhere}
		}
		return spec
	})}
	c.plane = plane
	b.addFeatures(plane, live)
}

// clusterSubnets places the control plane, which can never change its zones.
func (b *builder) clusterSubnets(c *cluster, live *eks.LiveCluster) subnets {
	placed := b.network.private
	if len(placed) == 0 {
		placed = b.network.public
	}
	if len(c.SubnetIDs) > 0 {
		if placed = b.subnetsByID(c.SubnetIDs, c.At("subnet_ids")); len(placed) < len(c.SubnetIDs) {
			return placed
		}
	}
	if zones := b.zonesOf(live); len(zones) > 0 {
		if len(c.SubnetIDs) == 0 {
			placed = placed.in(zones)
		}
		if !slices.Equal(placed.zones(), zones) {
			b.Problems.Error(c.At("subnet_ids"),
				fmt.Sprintf("%s: AWS cannot change a cluster's zones (%s to %s)", c.Address(), strings.Join(zones, ", "), strings.Join(placed.zones(), ", ")),
				"Keep a subnet in each of its zones. "+b.Kinds.Cluster.Traits().SideBySide)
		}
	} else if len(placed.zones()) < 2 {
		b.Problems.Error(c.At("subnet_ids"), c.Address()+": EKS needs subnets in at least two zones", "Add a subnet in another zone.")
	}
	return placed
}

// zonesOf returns a live cluster's zones, or none if any is unknown.
func (b *builder) zonesOf(live *eks.LiveCluster) []string {
	if live == nil || live.Spec.VPC != b.network.liveVPC {
		return nil
	}
	var placed subnets
	own := resource.Owned(b.Live, b.Kinds.Subnet)
	for _, id := range live.Spec.Subnets {
		zone := b.Facts.Subnets[id].Zone
		if i := slices.IndexFunc(own, func(s vpc.LiveSubnet) bool { return s.ID == id }); i >= 0 {
			zone = own[i].Spec.Zone
		}
		if zone == "" {
			return nil
		}
		placed = append(placed, subnet{zone: zone})
	}
	return placed.zones()
}

func (p *eksPlane) name(r *resource.Refs) string { return p.handle.Out(r).Name }

func (p *eksPlane) endpoint(r *resource.Refs) kube.Endpoint {
	return eksEndpoint(p.handle.Out(r), p.b.File.Stack.Region)
}

func eksEndpoint(ref eks.ClusterRef, region string) kube.Endpoint {
	authority, _ := base64.StdEncoding.DecodeString(ref.CertificateAuthority) // a bad one fails the connection
	return kube.Endpoint{Cluster: ref.Name, Region: region, ID: ref.ARN, Server: ref.Endpoint, CertificateAuthority: authority}
}

func (p *eksPlane) securityGroups(r *resource.Refs) []string {
	return []string{p.handle.Out(r).SecurityGroup}
}

func (p *eksPlane) nodePolicies(*resource.Refs) ([]string, map[string]string) {
	return p.b.awsPolicies("AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy"), nil
}

func (p *eksPlane) admit(role *nodeRole) []resource.Node { return p.admitAs(eks.NodeEntryType, role) }

// admitAs makes the entry even for node groups, before EKS would: one that EKS
// makes is not ours to mend or delete, and outlives its role.
func (p *eksPlane) admitAs(entryType string, role *nodeRole) []resource.Node {
	b, c := p.b, p.cluster
	for _, entry := range resource.All(b.Live, b.Kinds.NodeAccess) {
		if entry.Address != "" || entry.Spec.Cluster != c.liveName || entry.Spec.RoleARN != role.liveARN {
			continue
		}
		if entry.Spec.Type != entryType {
			b.Problems.Error(role.at, fmt.Sprintf("%s has an access entry of type %s in %s, with which nodes cannot join", role.liveARN, entry.Spec.Type, c.Address()),
				"Delete that entry, or give the nodes another role.")
		}
		return []resource.Node{p.handle}
	}
	return []resource.Node{resource.Add(b.Graph, b.Kinds.NodeAccess, b.declare(role.address+".access", role.at, role.tags),
		func(r *resource.Refs, _ *eks.LiveNodeAccess) eks.NodeAccessSpec {
			ref := role.ref(r)
			return eks.NodeAccessSpec{Cluster: p.name(r), RoleARN: ref.ARN, RoleID: ref.ID, Type: entryType}
		})}
}

func (p *eksPlane) userData(r *resource.Refs, g *group) string {
	ref := p.handle.Out(r)
	// checkNewUserData renders the same document and reports any error.
	text, _ := userdata.Render(eksNode(g.Group, userdata.Cluster{
		Name: ref.Name, Endpoint: ref.Endpoint, CertificateAuthority: ref.CertificateAuthority, ServiceCIDR: ref.ServiceCIDR,
	}))
	return text
}

func eksNode(g *config.Group, joins userdata.Cluster) userdata.Node {
	node := userdata.Node{
		OS: string(g.OS), Cluster: joins, Managed: g.Kind == config.NodeGroup && g.AMIID == "",
		Labels: g.Labels, MaxPods: g.MaxPods, KubeletExtraArgs: g.KubeletExtraArgs,
		PreUserdata: g.PreUserdata, AdditionalUserdata: g.AdditionalUserdata, BottlerocketSettings: g.BottlerocketSettings,
	}
	for _, taint := range g.Taints {
		node.Taints = append(node.Taints, userdata.Taint(taint))
	}
	return node
}

func (p *eksPlane) records(r *resource.Refs) resource.Tags {
	if kept := p.handle.Kept(r); kept != nil {
		return kept.Tags
	}
	return nil
}

func (p *eksPlane) setRecords(ctx context.Context, records resource.Tags) error {
	return p.b.Kinds.Cluster.Tag(ctx, resource.Meta{ID: p.handle.Out(nil).ARN}, records, nil)
}
