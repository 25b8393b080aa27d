package cloud

import (
	"context"
	"slices"
	"strings"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/smithy-go/middleware"
)

const (
	propagation     = 3 * time.Minute
	connectionDrain = 65 * time.Minute
	eksUpdate       = 2 * time.Hour
)

// transient is a refusal that only means "not yet".
type transient struct {
	service    string
	operations []string // prefixes
	codes      []string
	fragments  []string // of the message; empty matches any
	patience   time.Duration
}

// transients is every such refusal that Berth waits out. Any other error ends
// its step.
var transients = []transient{
	{eks.ServiceID, []string{"CreateCluster"}, []string{"InvalidParameterException"}, []string{
		"does not exist", "Error in role params", "Role could not be assumed",
		"doesn't have the Amazon EKS Managed Policies", "IAM role's policy must include",
	}, propagation},
	{eks.ServiceID, []string{"CreateNodegroup", "UpdateNodegroupVersion"}, []string{"InvalidParameterException"}, []string{
		"does not exist", "doesn't have the Amazon EKS Managed Policies",
	}, 2 * Visibility},
	{eks.ServiceID, []string{"CreateAccessEntry"}, []string{"InvalidParameterException"}, []string{"invalid principal"}, propagation},
	{eks.ServiceID, []string{"AssociateAccessPolicy"}, []string{"ResourceNotFoundException"}, []string{"principalArn could not be found"}, propagation},
	{eks.ServiceID, []string{"CreateFargateProfile"}, []string{"InvalidParameterException"}, []string{"Misconfigured PodExecutionRole Trust Policy"}, propagation},
	{eks.ServiceID, []string{"CreatePodIdentityAssociation", "UpdatePodIdentityAssociation", "CreateAddon", "UpdateAddon"}, []string{"InvalidParameterException"}, []string{
		"does not exist", "Trust policy of the role",
	}, propagation},
	{eks.ServiceID, []string{"CreateFargateProfile", "DeleteFargateProfile"}, []string{"ResourceInUseException"}, []string{"in status"}, eksUpdate},
	{eks.ServiceID, []string{"Update", "Delete", "Associate"}, []string{"ResourceInUseException"}, []string{"in progress"}, eksUpdate},
	{ec2.ServiceID, []string{"RunInstances"}, []string{"InvalidParameterValue"}, []string{"Invalid IAM Instance Profile", "has no associated IAM Roles"}, propagation},
	{ec2.ServiceID, []string{"Create", "Attach", "Associate", "Authorize", "Modify", "Replace"}, []string{
		"InvalidVpcID.NotFound", "InvalidSubnetID.NotFound", "InvalidGroup.NotFound", "InvalidRouteTableID.NotFound",
		"InvalidInternetGatewayID.NotFound", "InvalidNatGatewayID.NotFound", "InvalidAllocationID.NotFound",
		// CreateRoute and CreateNatGateway have codes of their own for a gateway and an address.
		"InvalidGatewayID.NotFound", "InvalidElasticIpID.NotFound",
	}, nil, propagation},
	{ec2.ServiceID, []string{"ModifyLaunchTemplate"}, []string{"InvalidLaunchTemplateId.VersionNotFound"}, nil, 2 * Visibility},
	{ec2.ServiceID, []string{"CreateRoute", "ReplaceRoute"}, []string{"InvalidParameterValue"}, []string{"belong to different networks"}, 2 * Visibility},
	{iam.ServiceID, []string{"CreateRole", "UpdateAssumeRolePolicy"}, []string{"MalformedPolicyDocument"}, []string{"Invalid principal in policy"}, propagation},
	{iam.ServiceID, []string{"AddRoleToInstanceProfile"}, []string{"NoSuchEntity"}, nil, 2 * Visibility},
	{iam.ServiceID, []string{"AttachRolePolicy", "PutRolePolicy"}, []string{"NoSuchEntity"}, []string{"The role with name"}, 2 * Visibility},
	{iam.ServiceID, []string{"DeleteRole"}, []string{"DeleteConflict"}, nil, 2 * Visibility},
	{autoscaling.ServiceID, []string{"CreateAutoScalingGroup", "UpdateAutoScalingGroup"}, []string{"ValidationError"}, []string{"Invalid IAM Instance Profile"}, propagation},
	{autoscaling.ServiceID, []string{"Delete", "Terminate", "Update"}, []string{"ResourceInUse", "ScalingActivityInProgress"}, nil, propagation},
	{autoscaling.ServiceID, []string{"CreateAutoScalingGroup", "UpdateAutoScalingGroup"}, []string{"ValidationError"}, []string{"specified launch template"}, 2 * Visibility},
	{autoscaling.ServiceID, []string{"AttachLoadBalancer"}, []string{"ValidationError"}, []string{"may not be valid"}, 2 * Visibility},
	// A group has at most ten changes under way, and a detach lasts as long as its connections.
	{autoscaling.ServiceID, []string{"AttachLoadBalancer", "DetachLoadBalancer"}, []string{"ValidationError"}, []string{"update too many"}, connectionDrain},
	{elb.ServiceID, []string{"CreateLoadBalancer", "ApplySecurityGroups"}, []string{"InvalidSecurityGroup", "SubnetNotFound"}, nil, 2 * Visibility},
	{elbv2.ServiceID, []string{"Create", "Modify", "Set"}, []string{
		"InvalidSecurityGroup", "SubnetNotFound", "LoadBalancerNotFound", "TargetGroupNotFound", "ListenerNotFound",
	}, nil, 2 * Visibility},
	{elbv2.ServiceID, []string{"Delete"}, []string{"ResourceInUse"}, nil, propagation},
}

func (t transient) matches(service, operation string, err error) bool {
	return t.service == service &&
		slices.ContainsFunc(t.operations, func(prefix string) bool { return strings.HasPrefix(operation, prefix) }) &&
		slices.Contains(t.codes, Code(err)) &&
		(len(t.fragments) == 0 || Says(err, t.fragments...))
}

func outwaitTransients(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	service, operation := awsmiddleware.GetServiceID(ctx), awsmiddleware.GetOperationName(ctx)
	started := time.Now()
	for {
		out, metadata, err := next.HandleInitialize(ctx, in)
		waited := time.Since(started)
		if err == nil || !slices.ContainsFunc(transients, func(t transient) bool {
			return t.matches(service, operation, err) && waited < t.patience
		}) {
			return out, metadata, err
		}
		if err := Sleep(ctx, pollInterval(waited)); err != nil {
			return out, metadata, err
		}
	}
}
