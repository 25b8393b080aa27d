package policy

import (
	"fmt"

	"berth/internal/lock"
)

func (p *builder) lock() {
	p.read(p.global, "sts", "GetCallerIdentity")
	parameter := p.arn("ssm", "parameter"+lock.ParameterName(p.Stack.Name))
	p.read(p.scope("Parameters", []string{
		parameter,
		fmt.Sprintf("arn:%s:ssm:%s::parameter/aws/service/*", p.partition, p.region), // AWS's images
		// The records, reports and restore requests of self-hosted clusters, and
		// none of their secrets.
		p.clusterParameter("*/cluster"), p.clusterParameter("*/re*"),
	}), "ssm", "GetParameter GetParameters GetParameterHistory")
	p.name(parameter)
	p.write(p.named, "ssm", "PutParameter AddTagsToResource DeleteParameter")
}

// preflight lists the calls that nothing else makes.
func (p *builder) preflight() {
	p.read(p.regional, "ec2", "DescribeInstanceTypeOfferings DescribeVpcEndpoints")
	p.read(p.regional, "servicequotas", "GetServiceQuota GetAWSDefaultServiceQuota")
	p.read(p.global, "iam", "GetPolicy")
	for _, g := range p.groups() {
		if g.KeyName != "" || g.OwnTemplate() {
			p.read(p.regional, "ec2", "DescribeKeyPairs")
		}
		if g.PlacementGroup != "" || g.OwnTemplate() {
			p.read(p.regional, "ec2", "DescribePlacementGroups")
		}
	}
	for _, balancer := range p.LoadBalancers {
		for _, listener := range balancer.Listeners {
			if listener.CertificateARN != "" {
				p.read(p.regional, "acm", "DescribeCertificate")
				p.read(p.global, "iam", "GetServerCertificate")
			}
		}
	}
}

// adoption is apart because leave to tag anything is leave to own anything.
func (p *builder) adoption() {
	p.read(p.regional, "autoscaling", "DescribeLaunchConfigurations")
	if !p.Adopt {
		return
	}
	// Adopting looks in every region for other users of a role.
	p.read(p.global, "ec2", "DescribeRegions DescribeInstances DescribeLaunchTemplateVersions")
	p.read(p.global, "autoscaling", "DescribeLaunchConfigurations")
	p.read(p.global, "eks", "ListClusters DescribeCluster")
	p.read(p.global, "iam", "ListInstanceProfilesForRole ListRolePolicies GetRolePolicy")

	unclaimed := p.scope("Adopt", anything, p.inRegion, p.notOthers)
	p.write(unclaimed, "ec2", "CreateTags DeleteTags")
	p.write(unclaimed, "autoscaling", "CreateOrUpdateTags")
	p.write(unclaimed, "eks", "TagResource")
	p.write(unclaimed, "logs", "TagResource")
	p.write(p.scope("AdoptIAM", anything, p.notOthers), "iam", "TagRole TagInstanceProfile TagOpenIDConnectProvider")

	// An adopted cluster may hold more than its file shows.
	p.write(p.scope("AdoptedVPC", []string{p.sharedARN("vpc/*")}), "ec2", "CreateSecurityGroup")
	p.write(p.owned, "ec2", "RevokeSecurityGroupEgress")
	p.write(p.owned, "logs", "UntagResource")
	p.write(p.ownedIAM, "iam", "UpdateRole UntagInstanceProfile UntagOpenIDConnectProvider")
}
