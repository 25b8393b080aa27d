package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"berth/internal/config"
	"berth/internal/kind/dns"
)

// elb is IAM's name for both of the load balancing APIs.
const elb = "elasticloadbalancing"

const (
	toMoveInClassic = "RegisterInstancesWithLoadBalancer DeregisterInstancesFromLoadBalancer "
	toMoveInGroup   = "RegisterTargets DeregisterTargets "
)

func (p *builder) hasBalancer(kind config.BalancerType) bool {
	return slices.ContainsFunc(p.LoadBalancers, func(b *config.LoadBalancer) bool { return b.Type == kind })
}

// hasListeners reports whether the stack has a balancer with target groups.
func (p *builder) hasListeners() bool {
	return p.hasBalancer(config.NetworkBalancer) || p.hasBalancer(config.ApplicationBalancer) || p.anyCluster(isSelfHosted)
}

func (p *builder) balancers() {
	p.read(p.regional, elb, `DescribeLoadBalancers DescribeLoadBalancerAttributes DescribeTags DescribeInstanceHealth
		DescribeListeners DescribeListenerAttributes DescribeTargetGroups DescribeTargetGroupAttributes DescribeTargetHealth`)
	p.write(p.owned, elb, "DeleteLoadBalancer DeleteListener DeleteTargetGroup DeregisterTargets DeregisterInstancesFromLoadBalancer")
	p.existingBalancers()
	classic := p.hasBalancer(config.ClassicBalancer)
	if !classic && !p.hasListeners() {
		return
	}

	// Load balancing reads these as the caller.
	p.write(p.regional, "ec2", "DescribeAccountAttributes GetSecurityGroupsForVpc")
	p.write(p.create, elb, "CreateLoadBalancer")
	p.write(p.scope("TagNewBalancers", anything, present(elb+":CreateAction")), elb, "AddTags")
	p.write(p.owned, elb, "ModifyLoadBalancerAttributes AddTags RemoveTags")
	if p.hasListeners() {
		p.write(p.create, elb, "CreateTargetGroup")
		p.write(p.owned, elb, "CreateListener") // which AWS asks of the balancer
		p.write(p.owned, elb, toMoveInGroup+"SetSubnets SetSecurityGroups ModifyListener ModifyListenerAttributes ModifyTargetGroup ModifyTargetGroupAttributes")
	}
	if classic {
		p.write(p.owned, elb, toMoveInClassic+`ConfigureHealthCheck CreateLoadBalancerListeners DeleteLoadBalancerListeners
			SetLoadBalancerListenerSSLCertificate CreateLoadBalancerPolicy SetLoadBalancerPoliciesForBackendServer
			ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets DetachLoadBalancerFromSubnets`)
	}
	if slices.ContainsFunc(p.LoadBalancers, func(b *config.LoadBalancer) bool { return len(b.Shift.Alarms) > 0 }) {
		p.read(p.regional, "cloudwatch", "DescribeAlarms") // which shows composite alarms only to those who may see all
	}
}

// existingBalancers lets a roll take nodes out of the ones that groups name.
func (p *builder) existingBalancers() {
	existing := p.scope("ExistingBalancers", nil)
	for _, g := range p.groups() {
		for _, name := range g.LoadBalancers {
			existing.Resource = append(existing.Resource, p.arn(elb, "loadbalancer/"+name))
			p.write(existing, elb, toMoveInClassic)
		}
		for _, arn := range g.TargetGroupARNs {
			existing.Resource = append(existing.Resource, literal(arn))
			p.write(existing, elb, toMoveInGroup)
		}
	}
}

// namesPerStatement keeps a statement of the longest names within a managed policy.
const namesPerStatement = 10

// dns goes by name, since records have no tags.
func (p *builder) dns() {
	p.read(p.global, "route53", "ListResourceRecordSets")
	byZone := map[string][]string{}
	var zones []string
	add := func(zoneID string, names ...string) {
		if zone := cmp.Or(zoneID, "*"); len(names) > 0 {
			byZone[zone], zones = append(byZone[zone], names...), append(zones, zone)
		}
	}
	for _, b := range p.LoadBalancers {
		add(b.DNSZoneID, b.DNSNames...)
	}
	for _, c := range p.Clusters {
		if k := c.Controllers; k != nil && cmp.Or(k.DNSZone, k.DNSZoneID) != "" {
			add(k.DNSZoneID, strings.ToLower(c.Name)+"."+cmp.Or(k.DNSZone, "*")) // an id does not tell the zone's name
		}
	}
	for _, zone := range sortedSet(zones) {
		p.read(p.global, "route53", "ListHostedZonesByName GetHostedZone")
		p.write(p.global, "route53", "GetChange")
		for names := range slices.Chunk(byZone[zone], namesPerStatement) {
			var records []string
			for _, name := range names {
				records = append(records, dns.MarkerName(name))
				if rest, wildcard := strings.CutPrefix(name, "*."); wildcard {
					name = `\052.` + rest
				}
				records = append(records, name)
			}
			p.write(p.scope("", []string{fmt.Sprintf("arn:%s:route53:::hostedzone/%s", p.partition, zone)},
				term{"ForAllValues:StringLike", "route53:ChangeResourceRecordSetsNormalizedRecordNames", records}), "route53", "ChangeResourceRecordSets")
		}
	}
}
