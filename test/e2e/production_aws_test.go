package e2e

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// bank is the cluster of examples/production, and of the files written here.
const (
	bank         = "bank-main"
	bankLogGroup = "/aws/eks/bank-main/cluster"
	s3ReadOnly   = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
	sqsReadOnly  = "arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess"
)

// bankWriter returns a way to write cluster.main, in a network that costs little to make.
func (w *world) bankWriter() func(version, body string, args ...any) {
	ctx, network := w.Context(), w.existingNetwork()
	// Fargate refuses subnets that have an internet gateway, so their way out is a NAT gateway.
	address := must(w.ec2.AllocateAddress(ctx, &ec2.AllocateAddressInput{}))(w).AllocationId
	edge := must(w.ec2.CreateSubnet(ctx, &ec2.CreateSubnetInput{VpcId: &network.vpc, CidrBlock: new("10.9.9.0/24")}))(w).Subnet.SubnetId
	nat := must(w.ec2.CreateNatGateway(ctx, &ec2.CreateNatGatewayInput{SubnetId: edge, AllocationId: address}))(w).NatGateway.NatGatewayId
	table := must(w.ec2.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{VpcId: &network.vpc}))(w).RouteTable.RouteTableId
	must(w.ec2.CreateRoute(ctx, &ec2.CreateRouteInput{RouteTableId: table, DestinationCidrBlock: new("0.0.0.0/0"), NatGatewayId: nat}))(w)
	for _, subnet := range network.subnets {
		must(w.ec2.AssociateRouteTable(ctx, &ec2.AssociateRouteTableInput{RouteTableId: table, SubnetId: &subnet}))(w)
	}
	return func(version, body string, args ...any) {
		w.write(network.stackIn("bank") + fmt.Sprintf("cluster \"main\" {\nversion = %q\n%s\n}\n", version, fmt.Sprintf(body, args...)))
	}
}

// makeTeamRole makes a role that people log in as.
func (w *world) makeTeamRole(rolePath, name string) string {
	trust := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"AWS":"` + w.account.ID + `"},"Action":"sts:AssumeRole"}]}`
	return *must(w.iam.CreateRole(w.Context(), &iam.CreateRoleInput{Path: &rolePath, RoleName: &name, AssumeRolePolicyDocument: &trust}))(w).Role.Arn
}

// makePodRole makes a role that Pod Identity can give.
func (w *world) makePodRole(name string) string {
	trust := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"pods.eks.amazonaws.com"},"Action":["sts:AssumeRole","sts:TagSession"]}]}`
	return *must(w.iam.CreateRole(w.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust}))(w).Role.Arn
}

// loggedInAs is the same directory with another principal's credentials.
func (w *world) loggedInAs(principal string) *world {
	other := *w
	other.env = w.account.EnvAs(principal)
	return &other
}

func (w *world) bankCluster() ekstypes.Cluster {
	return *must(w.eks.DescribeCluster(w.Context(), &eks.DescribeClusterInput{Name: new(bank)}))(w).Cluster
}

// rightsOf lists a principal's policies as "Policy [namespaces]" and its groups
// as "group NAME", or returns "no entry".
func (w *world) rightsOf(principal string) (rights []string) {
	entry, err := w.eks.DescribeAccessEntry(w.Context(), &eks.DescribeAccessEntryInput{ClusterName: new(bank), PrincipalArn: &principal})
	if _, missing := errors.AsType[*ekstypes.ResourceNotFoundException](err); missing {
		return []string{"no entry"}
	}
	w.check(err)
	input := &eks.ListAssociatedAccessPoliciesInput{ClusterName: new(bank), PrincipalArn: &principal}
	for _, policy := range must(w.eks.ListAssociatedAccessPolicies(w.Context(), input))(w).AssociatedAccessPolicies {
		rights = append(rights, fmt.Sprint(path.Base(*policy.PolicyArn), " ", policy.AccessScope.Namespaces))
	}
	return slices.Concat(rights, mapped(entry.AccessEntry.KubernetesGroups, func(group string) string { return "group " + group }))
}

func (w *world) addonNames() []string {
	return must(w.eks.ListAddons(w.Context(), &eks.ListAddonsInput{ClusterName: new(bank)}))(w).Addons
}

func (w *world) addon(name string) ekstypes.Addon {
	w.Helper()
	return *must(w.eks.DescribeAddon(w.Context(), &eks.DescribeAddonInput{ClusterName: new(bank), AddonName: &name}))(w).Addon
}

// podIdentities maps "namespace/name" to its association.
func (w *world) podIdentities() map[string]ekstypes.PodIdentityAssociation {
	all := map[string]ekstypes.PodIdentityAssociation{}
	for _, summary := range must(w.eks.ListPodIdentityAssociations(w.Context(), &eks.ListPodIdentityAssociationsInput{ClusterName: new(bank)}))(w).Associations {
		input := &eks.DescribePodIdentityAssociationInput{ClusterName: new(bank), AssociationId: summary.AssociationId}
		all[*summary.Namespace+"/"+*summary.ServiceAccount] = *must(w.eks.DescribePodIdentityAssociation(w.Context(), input))(w).Association
	}
	return all
}

// fargateSelectors maps each profile's name to its selectors.
func (w *world) fargateSelectors() map[string][]string {
	all := map[string][]string{}
	for _, name := range must(w.eks.ListFargateProfiles(w.Context(), &eks.ListFargateProfilesInput{ClusterName: new(bank)}))(w).FargateProfileNames {
		profile := must(w.eks.DescribeFargateProfile(w.Context(), &eks.DescribeFargateProfileInput{ClusterName: new(bank), FargateProfileName: &name}))(w).FargateProfile
		all[name] = mapped(profile.Selectors, func(s ekstypes.FargateProfileSelector) string {
			return strings.TrimSuffix(fmt.Sprint(*s.Namespace, " ", s.Labels), " map[]")
		})
	}
	return all
}

func (w *world) trustOf(roleARN string) string {
	w.Helper()
	role := must(w.iam.GetRole(w.Context(), &iam.GetRoleInput{RoleName: new(path.Base(roleARN))}))(w).Role
	return strings.Join(strings.Fields(must(url.PathUnescape(*role.AssumeRolePolicyDocument))(w)), "")
}

func (w *world) attachedTo(roleARN string) []string {
	w.Helper()
	attached := must(w.iam.ListAttachedRolePolicies(w.Context(), &iam.ListAttachedRolePoliciesInput{RoleName: new(path.Base(roleARN))}))(w).AttachedPolicies
	return mapped(attached, func(policy iamtypes.AttachedPolicy) string { return *policy.PolicyArn })
}

func (w *world) logsClient() *cloudwatchlogs.Client {
	return cloudwatchlogs.NewFromConfig(w.account.Config(region))
}

// logging is the enabled log types and the log group's retention.
func (w *world) logging() string {
	var enabled []ekstypes.LogType
	for _, setup := range w.bankCluster().Logging.ClusterLogging {
		if *setup.Enabled {
			enabled = append(enabled, setup.Types...)
		}
	}
	groups := must(w.logsClient().DescribeLogGroups(w.Context(), &cloudwatchlogs.DescribeLogGroupsInput{LogGroupNamePrefix: new(bankLogGroup)}))(w).LogGroups
	if len(groups) == 0 {
		return fmt.Sprint(enabled, " with no group")
	}
	return fmt.Sprint(enabled, " for ", aws.ToInt32(groups[0].RetentionInDays), " days")
}

// callsOf runs part of a test, and lists the calls that Berth made in it as
// "Action last-part-of-path", if their action is one of those given.
func (w *world) callsOf(part func(), actions ...string) (calls []string) {
	before := len(w.account.Calls())
	part()
	for _, call := range w.account.Calls()[before:] {
		if slices.Contains(actions, call.Action) {
			calls = append(calls, call.Action+" "+path.Base(strings.TrimSuffix(call.Path, "/update")))
		}
	}
	return calls
}
