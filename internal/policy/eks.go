package policy

import (
	"strings"

	"berth/internal/config"
	"berth/internal/kind/logs"
)

func (p *builder) eks() {
	p.read(p.regional, "eks", `ListClusters DescribeCluster DescribeUpdate ListNodegroups DescribeNodegroup
		ListAccessEntries DescribeAccessEntry ListAssociatedAccessPolicies ListAddons DescribeAddon
		ListPodIdentityAssociations DescribePodIdentityAssociation ListFargateProfiles DescribeFargateProfile`)
	p.read(p.regional, "logs", "DescribeLogGroups ListTagsForResource")
	p.write(p.owned, "eks", `DeleteCluster DeleteNodegroup UpdateNodegroupConfig DeleteAccessEntry DeleteAddon
		DeletePodIdentityAssociation DeleteFargateProfile TagResource UntagResource`)
	p.write(p.owned, "logs", "DeleteLogGroup")
	if !p.anyCluster(isEKS) {
		return
	}

	p.read(p.regional, "eks", "DescribeClusterVersions ListInsights DescribeAddonVersions DescribeAddonConfiguration ListAccessPolicies")
	p.write(p.create, "eks", "CreateCluster")
	// EKS asks about the cluster when something is made in it.
	p.write(p.owned, "eks", `UpdateClusterConfig UpdateClusterVersion CreateAccessEntry UpdateAccessEntry
		AssociateAccessPolicy DisassociateAccessPolicy CreatePodIdentityAssociation UpdatePodIdentityAssociation`)
	// Tagging is a part of creating, when there is no tag to go by. Nor has the
	// association that EKS makes for an add-on.
	p.write(p.named, "eks", "TagResource CreateAddon UpdateAddon DeleteAddon")
	parts := []string{"access-entry", "addon", "podidentityassociation"}
	if p.anyGroup(isNodeGroup) {
		p.write(p.owned, "eks", "CreateNodegroup UpdateNodegroupVersion")
		parts = append(parts, "nodegroup")
	}
	if p.hasFargate() {
		p.write(p.owned, "eks", "CreateFargateProfile")
		parts = append(parts, "fargateprofile")
	}
	for _, name := range p.clusterNames(isEKS) {
		p.name(p.arn("eks", "cluster/"+name))
		for _, part := range parts {
			p.name(p.arn("eks", part+"/"+within(name)))
		}
	}
	p.logGroups()
	p.encryption()
}

// within matches the paths under a name, which may end in a wildcard already.
func within(name string) string {
	if strings.HasSuffix(name, "*") {
		return name
	}
	return name + "/*"
}

func (p *builder) hasFargate() bool {
	return p.anyCluster(func(c *config.Cluster) bool { return len(c.FargateProfiles) > 0 })
}

func (p *builder) logGroups() {
	// A log group outlives the settings that made it.
	p.write(p.owned, "logs", "DeleteRetentionPolicy TagResource UntagResource")
	logged := func(c *config.Cluster) bool { return len(c.LogTypes) > 0 || c.LogRetentionDays > 0 }
	if !p.anyCluster(logged) {
		return
	}
	// Retention is set at once, and a new group's tags take a while to count.
	p.write(p.named, "logs", "CreateLogGroup TagResource PutRetentionPolicy")
	for _, name := range p.clusterNames(logged) {
		p.name(p.arn("logs", "log-group:"+logs.GroupName(name)+"*")) // some calls add ":*" to the ARN
	}
}

// encryption lets EKS make itself a grant on the key, in the caller's name.
func (p *builder) encryption() {
	keys := p.scope("Keys", nil)
	var aliases []string
	for _, c := range p.Clusters {
		if c.KMSKeyARN == "" {
			continue
		}
		p.write(p.owned, "eks", "AssociateEncryptionConfig")
		if _, alias, found := strings.Cut(c.KMSKeyARN, ":alias/"); found {
			aliases = append(aliases, "alias/"+alias)
		} else {
			keys.Resource = append(keys.Resource, c.KMSKeyARN)
		}
	}
	p.write(keys, "kms", "DescribeKey CreateGrant")
	if len(aliases) > 0 {
		p.write(p.scope("KeyAliases", anything, p.inRegion, term{"ForAnyValue:StringEquals", "kms:ResourceAliases", aliases}), "kms", "DescribeKey CreateGrant")
	}
}
