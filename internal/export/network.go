package export

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"berth/internal/cloud"
	"berth/internal/kind/ec2tag"
	"berth/internal/kind/vpc"
	"berth/internal/resource"
)

// inEC2 declares an object that is imported and referred to by its id.
func (e *exporter) inEC2(file, kind string, object resource.Meta) *managed {
	r := e.declare(file, kind, object.Address, object.ID)
	r.yields("id", object.ID)
	r.tags(object.Tags)
	return r
}

func (e *exporter) vpc(live vpc.Live) {
	r := e.inEC2(networkFile, "aws_vpc", live.Meta)
	r.text("cidr_block", live.Spec.CIDR)
	r.alwaysFlag("enable_dns_support", live.Spec.DNSSupport)
	r.alwaysFlag("enable_dns_hostnames", live.Spec.DNSHostnames)
}

func (e *exporter) subnet(live vpc.LiveSubnet) {
	r := e.inEC2(networkFile, "aws_subnet", live.Meta)
	r.ref("vpc_id", live.Spec.VPC)
	r.text("availability_zone", live.Spec.Zone)
	r.text("cidr_block", live.Spec.CIDR)
	r.flag("map_public_ip_on_launch", live.Spec.PublicIPs)
}

func (e *exporter) gateway(live vpc.LiveGateway) {
	e.inEC2(networkFile, "aws_internet_gateway", live.Meta).ref("vpc_id", live.Spec.VPC)
}

func (e *exporter) address(live vpc.LiveAddress) {
	e.inEC2(networkFile, "aws_eip", live.Meta).text("domain", "vpc")
}

func (e *exporter) nat(live vpc.LiveNAT) {
	r := e.inEC2(networkFile, "aws_nat_gateway", live.Meta)
	r.ref("subnet_id", live.Spec.Subnet)
	r.ref("allocation_id", live.Spec.Address)
}

// routeTable has no inline routes, which would claim those that others added.
func (e *exporter) routeTable(live vpc.LiveRouteTable) {
	e.inEC2(networkFile, "aws_route_table", live.Meta).ref("vpc_id", live.Spec.VPC)

	prefix, _, _ := strings.Cut(live.Spec.DefaultRoute, "-")
	if target, ours := map[string]string{"igw": "gateway_id", "nat": "nat_gateway_id"}[prefix]; ours {
		r := e.declare(networkFile, "aws_route", live.Address, live.ID+"_"+vpc.Anywhere)
		r.ref("route_table_id", live.ID)
		r.text("destination_cidr_block", vpc.Anywhere)
		r.ref(target, live.Spec.DefaultRoute)
	}
	for _, subnet := range resource.Owned(e.Live, e.Kinds.Subnet) {
		if slices.Contains(live.Spec.Subnets, subnet.ID) {
			r := e.declare(networkFile, "aws_route_table_association", subnet.Address, subnet.ID+"/"+live.ID)
			r.ref("subnet_id", subnet.ID)
			r.ref("route_table_id", live.ID)
		}
	}
}

// securityGroup has no inline rules, with which two groups could not admit each other.
func (e *exporter) securityGroup(live vpc.LiveSecurityGroup) {
	r := e.inEC2(firewallFile, "aws_security_group", live.Meta)
	r.text("name", live.Name)
	r.alwaysText("description", live.Spec.Description)
	r.ref("vpc_id", live.Spec.VPC)

	var rules []ec2types.SecurityGroupRule
	for _, rule := range e.Details.Rules {
		if aws.ToString(rule.GroupId) == live.ID {
			rules = append(rules, rule)
		}
	}
	slices.SortFunc(rules, func(a, b ec2types.SecurityGroupRule) int { return cmp.Compare(e.ruleName(a), e.ruleName(b)) })
	for _, rule := range rules {
		e.rule(live.Address, rule)
	}
}

func portsOf(rule ec2types.SecurityGroupRule) vpc.Ports {
	return vpc.Ports{Protocol: aws.ToString(rule.IpProtocol), From: cloud.Int(rule.FromPort), To: cloud.Int(rule.ToPort)}
}

func peerGroup(rule ec2types.SecurityGroupRule) *string {
	return cloud.Value(rule.ReferencedGroupInfo).GroupId
}

func (e *exporter) ruleName(rule ec2types.SecurityGroupRule) string {
	peer, direction := aws.ToString(cmp.Or(rule.CidrIpv4, rule.CidrIpv6, rule.PrefixListId, peerGroup(rule))), ".from."
	if peer == vpc.Anywhere {
		peer = "anywhere"
	} else if i := slices.IndexFunc(e.Live.Objects, func(o *resource.Object) bool { return o.ID == peer }); i >= 0 {
		peer = cmp.Or(e.Live.Objects[i].Address, peer)
	}
	if aws.ToBool(rule.IsEgress) {
		direction = ".to."
	}
	return portsOf(rule).String() + direction + peer
}

func (e *exporter) rule(group string, rule ec2types.SecurityGroupRule) {
	kind := "aws_vpc_security_group_ingress_rule"
	if aws.ToBool(rule.IsEgress) {
		kind = "aws_vpc_security_group_egress_rule"
	}
	r := e.declare(firewallFile, kind, group+"."+e.ruleName(rule), aws.ToString(rule.SecurityGroupRuleId))
	r.ref("security_group_id", aws.ToString(rule.GroupId))
	r.text("description", aws.ToString(rule.Description))
	ports := portsOf(rule)
	r.text("ip_protocol", ports.Protocol)
	if ports.Protocol != vpc.AllProtocols {
		r.alwaysNumber("from_port", ports.From)
		r.alwaysNumber("to_port", ports.To)
	}
	r.text("cidr_ipv4", aws.ToString(rule.CidrIpv4))
	r.text("cidr_ipv6", aws.ToString(rule.CidrIpv6))
	r.text("prefix_list_id", aws.ToString(rule.PrefixListId))
	r.ref("referenced_security_group_id", aws.ToString(peerGroup(rule)))
	r.tags(ec2tag.Read(rule.Tags))
}
