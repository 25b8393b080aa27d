package vpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"berth/internal/cloud"
	"berth/internal/cloud/targets"
	"berth/internal/kind/ec2tag"
	"berth/internal/resource"
)

const (
	appearTimeout = 2 * time.Minute
	// Interfaces of a deleted balancer or cluster can linger for many minutes.
	releaseTimeout = 20 * time.Minute
	// With no holder in sight, a refusal is a stale view or something that
	// Berth cannot see.
	unexplainedTimeout = 2 * time.Minute
)

// holder is something that stops a network object from being deleted.
type holder struct {
	what string
	// leaving holders are being removed by AWS, so they are worth waiting for.
	leaving bool
	// idle holders send no traffic.
	idle   bool
	public bool
}

func describe(holders []holder) string {
	names := cloud.Map(holders, func(h holder) string { return h.what })
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func heldBy(holders []holder) error {
	return fmt.Errorf("held by %s; remove that and run the command again", describe(holders))
}

// deleteOnceFree waits while what holds the object is on its way out, and
// names anything else as soon as it cannot be a stale listing.
func deleteOnceFree(ctx context.Context, remove func() error, holders func() ([]holder, error)) error {
	var refusal error
	var suspects string
	var suspected time.Time
	explained := time.Now()
	err := cloud.Poll(ctx, releaseTimeout, func() (bool, error) {
		refusal = cloud.IgnoreNotFound(remove())
		if !cloud.Is(refusal, "DependencyViolation", "InvalidIPAddress.InUse", "AuthFailure") {
			return true, refusal
		}
		found, err := holders()
		if err != nil {
			return false, errors.Join(refusal, err)
		}
		if len(found) == 0 {
			return time.Since(explained) > unexplainedTimeout, nil
		}
		explained = time.Now()
		resource.Status(ctx, "waiting for %s", describe(found))
		staying := slices.DeleteFunc(found, func(h holder) bool { return h.leaving })
		if describe(staying) != suspects {
			suspects, suspected = describe(staying), time.Now()
		} else if len(staying) > 0 && time.Since(suspected) >= cloud.Visibility {
			return false, heldBy(staying)
		}
		return false, nil
	})
	if err == nil || errors.Is(err, cloud.ErrTimeout) {
		return refusal
	}
	return err
}

func interfaceHolders(ctx context.Context, a *cloud.AWS, filters []types.Filter) ([]holder, error) {
	found, err := Interfaces(ctx, a, filters)
	if err != nil {
		return nil, err
	}
	return cloud.Each(ctx, found, func(ctx context.Context, eni types.NetworkInterface) ([]holder, error) {
		h, err := holderBehind(ctx, a, eni)
		h.public = aws.ToString(cloud.Value(eni.Association).PublicIp) != ""
		return []holder{h}, err
	})
}

func holderBehind(ctx context.Context, a *cloud.AWS, eni types.NetworkInterface) (holder, error) {
	description := aws.ToString(eni.Description)
	if instance := aws.ToString(cloud.Value(eni.Attachment).InstanceId); instance != "" {
		filters := append(ec2tag.Where("instance-id", instance), ec2tag.Where("instance-state-name", "pending", "running", "stopping", "stopped")...)
		alive, err := cloud.All(ctx, ec2.NewDescribeInstancesPaginator(a.EC2(), &ec2.DescribeInstancesInput{Filters: filters}),
			func(page *ec2.DescribeInstancesOutput) []types.Reservation { return page.Reservations })
		return holder{what: "instance " + instance, leaving: len(alive) == 0}, err
	}
	if balancer, ok := strings.CutPrefix(description, "ELB "); ok {
		exists, err := targets.BalancerExists(ctx, a, balancer)
		return holder{what: "load balancer " + balancer, leaving: !exists}, err
	}
	if _, id, ok := strings.Cut(description, "NAT Gateway "); ok {
		nats, err := natGateways(ctx, a, ec2tag.Where("nat-gateway-id", id))
		leaving := len(nats) == 0 || ended(nats[0]) || nats[0].State == types.NatGatewayStateDeleting
		return holder{what: "NAT gateway " + id, leaving: leaving}, err
	}
	if cluster, ok := strings.CutPrefix(description, "Amazon EKS "); ok {
		exists, err := clusterExists(ctx, a, cluster)
		return holder{what: "EKS cluster " + cluster, leaving: !exists, idle: true}, err
	}
	what := "network interface " + aws.ToString(eni.NetworkInterfaceId)
	if description != "" {
		what += " (" + description + ")"
	}
	return holder{what: what, leaving: eni.Status == types.NetworkInterfaceStatusDetaching, idle: eni.Status == types.NetworkInterfaceStatusAvailable}, nil
}

func clusterExists(ctx context.Context, a *cloud.AWS, name string) (bool, error) {
	reply, err := a.EKS().DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	return err == nil && reply.Cluster.Status != "DELETING", cloud.IgnoreNotFound(err)
}

func holdersOfVPC(ctx context.Context, a *cloud.AWS, vpc string) ([]holder, error) {
	inVPC := ec2tag.Where("vpc-id", vpc)
	holders, interfacesErr := interfaceHolders(ctx, a, inVPC)
	add := func(what string, id *string) { holders = append(holders, holder{what: what + " " + aws.ToString(id)}) }
	subnets, subnetsErr := Subnets(ctx, a, inVPC)
	for _, subnet := range subnets {
		add("subnet", subnet.SubnetId)
	}
	groups, groupsErr := securityGroups(ctx, a, inVPC)
	for _, group := range groups {
		if aws.ToString(group.GroupName) != "default" {
			add("security group", group.GroupId)
		}
	}
	tables, tablesErr := RouteTables(ctx, a, inVPC)
	for _, table := range tables {
		if !slices.ContainsFunc(table.Associations, func(a types.RouteTableAssociation) bool { return aws.ToBool(a.Main) }) {
			add("route table", table.RouteTableId)
		}
	}
	attached, gatewaysErr := gateways(ctx, a, ec2tag.Where("attachment.vpc-id", vpc))
	for _, gateway := range attached {
		add("internet gateway", gateway.InternetGatewayId)
	}
	return holders, errors.Join(interfacesErr, subnetsErr, groupsErr, tablesErr, gatewaysErr)
}
