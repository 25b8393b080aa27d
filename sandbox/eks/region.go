package eks

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"berth/sandbox/wire"
)

// region holds one region's clusters, and looks things up in the services that EKS builds on.
type region struct {
	name, partition, account string

	ec2         *ec2.Client
	autoscaling *autoscaling.Client
	iam         *iam.Client
	ssm         *ssm.Client
	kms         *kms.Client

	instanceTypes sync.Map // name → ec2types.InstanceTypeInfo

	clusters map[string]*cluster
	machines map[string]*machine // by instance id
}

func (s *Service) regionNamed(name string) *region {
	if r, ok := s.regions[name]; ok {
		return r
	}
	config := s.opts.AWS(name)
	r := &region{
		name: name, partition: wire.Partition(name), account: s.opts.AccountID,
		ec2: ec2.NewFromConfig(config), autoscaling: autoscaling.NewFromConfig(config), iam: iam.NewFromConfig(config),
		ssm: ssm.NewFromConfig(config), kms: kms.NewFromConfig(config),
		clusters: map[string]*cluster{}, machines: map[string]*machine{},
	}
	s.regions[name] = r
	return r
}

func (r *region) arn(parts ...string) *string {
	return new(arn.ARN{Partition: r.partition, Service: "eks", Region: r.name, AccountID: r.account, Resource: strings.Join(parts, "/")}.String())
}

// refused returns the message of another service's 4xx answer.
func refused(err error) (message string, ok bool) {
	var response *smithyhttp.ResponseError
	var api smithy.APIError
	if errors.As(err, &response) && response.HTTPStatusCode() < 500 && errors.As(err, &api) {
		return api.ErrorMessage(), true
	}
	return "", false
}

// asInvalidParameter passes another service's refusal on as EKS's own.
func asInvalidParameter(err error) error {
	if message, ok := refused(err); ok {
		return invalidParameter("%s", message)
	}
	return err
}

func ignoreRefusal(err error) error {
	if _, ok := refused(err); ok {
		return nil
	}
	return err
}

// principal is an IAM role or user. Its id changes when it is deleted and made again.
type principal struct{ arn, id, trustPolicy string }

func (p principal) exists() bool { return p.id != "" }

// trusts reports whether a role's trust policy names a service, such as "ec2".
func (p principal) trusts(service string) bool {
	return strings.Contains(p.trustPolicy, `"`+service+".amazonaws.com")
}

// principal finds the role or user of this account that an ARN names, whatever path the ARN gives it.
// A session counts as its role. The result is empty if there is none.
func (r *region) principal(ctx context.Context, text string) (principal, error) {
	parsed, err := arn.Parse(withoutSession(text))
	if err != nil || parsed.AccountID != r.account {
		return principal{}, nil
	}
	name := path.Base(parsed.Resource)
	switch kind, _, _ := strings.Cut(parsed.Resource, "/"); kind {
	case "role":
		out, err := r.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
		if err != nil {
			return principal{}, ignoreRefusal(err)
		}
		trust, err := url.PathUnescape(aws.ToString(out.Role.AssumeRolePolicyDocument))
		return principal{*out.Role.Arn, *out.Role.RoleId, trust}, err
	case "user":
		out, err := r.iam.GetUser(ctx, &iam.GetUserInput{UserName: &name})
		if err != nil {
			return principal{}, ignoreRefusal(err)
		}
		return principal{arn: *out.User.Arn, id: *out.User.UserId}, nil
	}
	return principal{}, nil
}

// serviceRole finds a role that a service must be able to assume. The caller words the error.
func (r *region) serviceRole(ctx context.Context, roleARN *string, service string, refusal error) (principal, error) {
	role, err := r.principal(ctx, aws.ToString(roleARN))
	if err == nil && !role.trusts(service) {
		err = refusal
	}
	return role, err
}

// withoutSession turns the ARN of an assumed role into that of the role, less its path, which a session does not show.
func withoutSession(text string) string {
	parsed, err := arn.Parse(text)
	if parts := strings.Split(parsed.Resource, "/"); err == nil && len(parts) == 3 && parts[0] == "assumed-role" {
		parsed.Service, parsed.Resource = "iam", "role/"+parts[1]
		return parsed.String()
	}
	return text
}

// subnets describes subnets, which must all be in the given VPC, or in any one VPC if that is empty.
func (r *region) subnets(ctx context.Context, ids []string, vpc string) ([]ec2types.Subnet, error) {
	if len(ids) == 0 {
		return nil, invalidParameter("Subnets are required.")
	}
	out, err := r.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: ids})
	if err != nil {
		return nil, asInvalidParameter(err)
	}
	for _, subnet := range out.Subnets {
		if vpc == "" {
			vpc = *subnet.VpcId
		}
		if *subnet.VpcId != vpc {
			return nil, invalidParameter("Subnets specified must belong to the VPC: %s", vpc)
		}
	}
	return out.Subnets, nil
}

func zonesOf(subnets []ec2types.Subnet) []string {
	var zones []string
	for _, subnet := range subnets {
		zones = append(zones, aws.ToString(subnet.AvailabilityZone))
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

func (r *region) checkSecurityGroups(ctx context.Context, ids []string, vpc string) error {
	if len(ids) == 0 {
		return nil
	}
	out, err := r.ec2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{GroupIds: ids})
	if err != nil {
		return asInvalidParameter(err)
	}
	for _, group := range out.SecurityGroups {
		if aws.ToString(group.VpcId) != vpc {
			return invalidParameter("Security group %s is not associated with the VPC %s.", *group.GroupId, vpc)
		}
	}
	return nil
}

func (r *region) instanceType(ctx context.Context, name string) (ec2types.InstanceTypeInfo, error) {
	if info, ok := r.instanceTypes.Load(name); ok {
		return info.(ec2types.InstanceTypeInfo), nil
	}
	out, err := r.ec2.DescribeInstanceTypes(ctx, &ec2.DescribeInstanceTypesInput{InstanceTypes: []ec2types.InstanceType{ec2types.InstanceType(name)}})
	if ignoreRefusal(err) != nil {
		return ec2types.InstanceTypeInfo{}, fmt.Errorf("describing instance type %s: %w", name, err)
	}
	if err != nil || len(out.InstanceTypes) == 0 {
		return ec2types.InstanceTypeInfo{}, invalidParameter("The following supplied instance types do not exist: [%s]", name)
	}
	r.instanceTypes.Store(name, out.InstanceTypes[0])
	return out.InstanceTypes[0], nil
}

func ec2Tags(resource ec2types.ResourceType, tags map[string]string) []ec2types.TagSpecification {
	spec := ec2types.TagSpecification{ResourceType: resource}
	for _, key := range sortedKeys(tags) {
		spec.Tags = append(spec.Tags, ec2types.Tag{Key: new(key), Value: new(tags[key])})
	}
	return []ec2types.TagSpecification{spec}
}
