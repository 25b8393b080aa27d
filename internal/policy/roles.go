package policy

import (
	"slices"

	"berth/internal/config"
	"berth/internal/kind/iam"
	"berth/internal/resource"
)

func (p *builder) roles() {
	// EKS reads, as the caller, the roles that it is given and its own linked ones.
	p.read(p.global, "iam", `ListRoles GetRole ListAttachedRolePolicies ListInstanceProfiles GetInstanceProfile
		ListOpenIDConnectProviders GetOpenIDConnectProvider`)
	// By tag, because a role may have been adopted, or made under an earlier path.
	p.read(p.ownedIAM, "iam", "ListRolePolicies GetRolePolicy")
	p.write(p.ownedIAM, "iam", `UpdateAssumeRolePolicy DetachRolePolicy DeleteRolePolicy ListInstanceProfilesForRole DeleteRole TagRole UntagRole
		RemoveRoleFromInstanceProfile DeleteInstanceProfile DeleteOpenIDConnectProvider`)
	if len(p.Clusters) == 0 {
		return
	}

	prefix := literal(p.Stack.IAMPath) + iam.NamePrefix(resource.Owner{Stack: p.Stack.Name, Region: p.region}) + "*"
	own := p.iamARN("role" + prefix)
	p.name(own)
	p.write(p.named, "iam", "TagRole")
	const empower = "AttachRolePolicy PutRolePolicy"
	if boundary := p.Stack.PermissionsBoundary; boundary == "" {
		p.write(p.named, "iam", "CreateRole")
		p.write(p.ownedIAM, "iam", empower+" DeleteRolePermissionsBoundary")
	} else {
		bounded := equals("iam:PermissionsBoundary", literal(boundary))
		p.write(p.scope("CreateBounded", []string{own}, bounded), "iam", "CreateRole")
		p.write(p.scope("Bounded", anything, append(p.iamMarks(), bounded)...), "iam", empower+" PutRolePermissionsBoundary")
	}
	if p.anyGroup(isWorkerGroup) || p.anyCluster(isSelfHosted) {
		p.name(p.iamARN("instance-profile" + prefix))
		p.write(p.named, "iam", "CreateInstanceProfile TagInstanceProfile")
		p.write(p.ownedIAM, "iam", "AddRoleToInstanceProfile TagInstanceProfile UntagInstanceProfile")
	}
	if p.anyCluster(mayUseIRSA) {
		p.name(p.iamARN("oidc-provider/oidc*eks." + p.region + ".*"))
		p.write(p.named, "iam", "CreateOpenIDConnectProvider TagOpenIDConnectProvider")
		p.write(p.ownedIAM, "iam", "AddClientIDToOpenIDConnectProvider")
	}
	if p.anyCluster(isEKS) { // a provider stays for as long as anyone's roles trust it
		p.write(p.ownedIAM, "iam", "TagOpenIDConnectProvider UntagOpenIDConnectProvider")
	}
	p.passRoles(own)
}

// mayUseIRSA counts add-ons, which use it on Fargate.
func mayUseIRSA(c *config.Cluster) bool {
	return len(c.Addons) > 0 && len(c.FargateProfiles) > 0 || slices.ContainsFunc(c.ServiceAccounts, func(a *config.ServiceAccount) bool { return a.Method == config.IRSA })
}

// passRoles goes by name, because AWS says that tags are unreliable for PassRole.
func (p *builder) passRoles(own string) {
	roles, services := []string{own}, []string{"ec2.amazonaws.com"}
	if p.partition == "aws-cn" {
		services = append(services, "ec2.amazonaws.com.cn")
	}
	if p.anyCluster(isEKS) {
		services = append(services, "eks.amazonaws.com", "pods.eks.amazonaws.com")
	}
	if p.hasFargate() {
		services = append(services, "eks-fargate-pods.amazonaws.com")
	}
	for _, c := range p.Clusters {
		roles = append(roles, literal(c.IAMRoleARN))
	}
	for _, g := range p.groups() {
		roles = append(roles, literal(g.IAMRoleARN))
	}
	roles = slices.DeleteFunc(roles, func(arn string) bool { return arn == "" })
	if p.Adopt { // the file does not name the roles that were adopted
		roles = []string{p.iamARN("role/*")}
	}
	p.write(p.scope("PassRoles", roles, equals("iam:PassedToService", services...)), "iam", "PassRole")

	// A service makes its linked role, as the caller, on its first use in an account.
	var linked []string
	for service, used := range map[string]bool{
		"eks": p.anyCluster(isEKS), "eks-nodegroup": p.anyGroup(isNodeGroup), "eks-fargate": p.hasFargate(),
		"autoscaling": len(p.groups()) > 0, "spot": p.anyGroup(func(g *config.Group) bool { return g.Spot }),
		elb: len(p.LoadBalancers) > 0 || p.anyCluster(isSelfHosted),
	} {
		if used {
			linked = append(linked, service+".amazonaws.com")
		}
	}
	p.write(p.scope("LinkedRoles", anything, equals("iam:AWSServiceName", linked...)), "iam", "CreateServiceLinkedRole")
}
