package stack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	logtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"berth/internal/cloud"
	"berth/internal/engine"
	"berth/internal/export"
	"berth/internal/kind/compute"
	"berth/internal/kind/controlplane"
	"berth/internal/kind/ec2tag"
	"berth/internal/resource"
)

// filterValues is the most that EC2 takes in one filter.
const filterValues = 200

var errSecretsUnsure = errors.New("the stack has sensitive variables and changes to apply; " +
	"Berth knows a secret in AWS only by its value in the file, so run berth apply and then export again")

// Export writes what the stack owns as Terraform files, in memory. It only reads AWS.
func (s *Stack) Export(ctx context.Context, secrets export.Secrets) (*export.Result, error) {
	live, err := s.exportable(ctx)
	if err != nil {
		return nil, err
	}
	details := export.Details{}
	err = cloud.Together(ctx,
		func(ctx context.Context) error { return s.readRules(ctx, live, &details) },
		func(ctx context.Context) error { return s.readDisks(ctx, live, &details) },
		func(ctx context.Context) error { return s.readLaunches(ctx, live, &details) },
		func(ctx context.Context) error { return s.readAdopted(ctx, live, &details) })
	if err != nil {
		return nil, err
	}
	return export.Terraform(export.Input{
		Owner: s.newScope(Converge).Owner, Account: s.AWS.Account, Partition: s.AWS.Partition,
		Kinds: s.Kinds, Live: live, Details: details, Secrets: secrets,
	})
}

// exportable reads the account, and refuses one that may hold an earlier value of a secret.
func (s *Stack) exportable(ctx context.Context) (*resource.Snapshot, error) {
	if len(s.File.Secrets) == 0 {
		scope := s.newScope(Converge)
		scope.Declared = func(string) bool { return true } // a cluster that has left the file is still listed in full
		return engine.Discover(ctx, scope, s.Kinds.All)
	}
	planned, err := s.Plan(ctx, Converge)
	switch {
	case err != nil:
		return nil, err
	case planned.Problems.HasErrors():
		return nil, &Refusal{Problems: planned.Problems}
	case !planned.Empty():
		return nil, errSecretsUnsure
	}
	return planned.live, nil
}

func (s *Stack) readRules(ctx context.Context, live *resource.Snapshot, into *export.Details) (err error) {
	var groups []string
	for _, object := range live.Objects {
		if object.Address != "" && (object.Kind.ID == s.Kinds.SecurityGroup.Traits().ID || object.Kind.ID == s.Kinds.NATAccess.Traits().ID) {
			groups = append(groups, object.ID)
		}
	}
	into.Rules, err = cloud.Batches(ctx, groups, filterValues, func(ctx context.Context, ids []string) ([]ec2types.SecurityGroupRule, error) {
		input := &ec2.DescribeSecurityGroupRulesInput{Filters: ec2tag.Where("group-id", ids...), MaxResults: cloud.Int32(1000)}
		return cloud.All(ctx, ec2.NewDescribeSecurityGroupRulesPaginator(s.AWS.EC2(), input),
			func(page *ec2.DescribeSecurityGroupRulesOutput) []ec2types.SecurityGroupRule {
				return page.SecurityGroupRules
			})
	})
	return err
}

func (s *Stack) readDisks(ctx context.Context, live *resource.Snapshot, into *export.Details) (err error) {
	controllers := cloud.Map(resource.Owned(live, s.Kinds.Controller), func(c controlplane.LiveController) string { return c.ID })
	into.Disks, err = cloud.Batches(ctx, controllers, filterValues, func(ctx context.Context, ids []string) ([]ec2types.Volume, error) {
		return cloud.All(ctx, ec2.NewDescribeVolumesPaginator(s.AWS.EC2(), &ec2.DescribeVolumesInput{Filters: ec2tag.Where("attachment.instance-id", ids...)}),
			func(page *ec2.DescribeVolumesOutput) []ec2types.Volume { return page.Volumes })
	})
	return err
}

func (s *Stack) readLaunches(ctx context.Context, live *resource.Snapshot, into *export.Details) (err error) {
	if into.Fleets, err = compute.Described(ctx, s.AWS, s.newScope(Converge)); err != nil {
		return err
	}
	versions, err := cloud.Each(ctx, resource.Owned(live, s.Kinds.Template), func(ctx context.Context, t compute.LiveTemplate) ([]ec2types.LaunchTemplateVersion, error) {
		found, err := compute.TemplateVersions(ctx, s.AWS, ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &t.ID, Versions: []string{t.Out.Version}})
		if err == nil && len(found) == 0 {
			err = fmt.Errorf("version %s of %s has gone; export again", t.Out.Version, t.Address)
		}
		return found, err
	})
	into.Templates = map[string]ec2types.LaunchTemplateVersion{}
	for _, version := range versions {
		into.Templates[aws.ToString(version.LaunchTemplateId)] = version
	}
	return err
}

func adopted[S, O any](live *resource.Snapshot, kind resource.Kind[S, O]) []resource.Live[S, O] {
	return slices.DeleteFunc(resource.Owned(live, kind), func(object resource.Live[S, O]) bool { return !object.Tags.Adopted() })
}

// readAdopted reads the settings that Berth itself never gives an object.
func (s *Stack) readAdopted(ctx context.Context, live *resource.Snapshot, into *export.Details) error {
	into.Roles, into.NodeGroups, into.LogKeys = map[string]iamtypes.Role{}, map[string]ekstypes.Nodegroup{}, map[string]string{}
	for _, role := range adopted(live, s.Kinds.Role) {
		reply, err := s.AWS.IAM().GetRole(ctx, &iam.GetRoleInput{RoleName: &role.Name})
		if err != nil {
			return err
		}
		into.Roles[role.ID] = *reply.Role
	}
	for _, group := range adopted(live, s.Kinds.NodeGroup) {
		reply, err := s.AWS.EKS().DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &group.Spec.Cluster, NodegroupName: &group.Name})
		if err != nil {
			return err
		}
		into.NodeGroups[group.ID] = *reply.Nodegroup
	}
	for _, group := range adopted(live, s.Kinds.LogGroup) {
		pager := cloudwatchlogs.NewDescribeLogGroupsPaginator(s.AWS.Logs(), &cloudwatchlogs.DescribeLogGroupsInput{LogGroupNamePrefix: &group.Name})
		listed, err := cloud.All(ctx, pager, func(page *cloudwatchlogs.DescribeLogGroupsOutput) []logtypes.LogGroup { return page.LogGroups })
		if err != nil {
			return err
		}
		for _, each := range listed {
			into.LogKeys[aws.ToString(each.LogGroupName)] = aws.ToString(each.KmsKeyId)
		}
	}
	return nil
}
