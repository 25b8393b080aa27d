package model

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"berth/internal/cloud"
	"berth/internal/cloud/targets"
	"berth/internal/config"
	"berth/internal/kind/controlplane"
	"berth/internal/kind/lb"
	"berth/internal/kind/vpc"
	"berth/internal/lookup"
	"berth/internal/resource"
)

type targetGroup = resource.Handle[lb.TargetGroupSpec, lb.Ref]

var ingressPorts = []int{80, 443}

// fromWorkers is what workers may reach on a controller, for each value of
// networking: the API, the kubelet and the CNI's traffic. A CNI that Berth does
// not know gets every port but etcd's, 2379 to 2381.
var fromWorkers = map[string][]vpc.Ports{
	flannel: {vpc.Port("tcp", controlplane.APIPort), vpc.Port("tcp", 10250), vpc.Port("udp", 8472)},
	"none": {
		{Protocol: "tcp", To: 2378}, {Protocol: "tcp", From: 2382, To: 65535}, {Protocol: "udp", To: 65535},
		{Protocol: "icmp", From: -1, To: -1},
	},
}

func (p *selfHostedPlane) addFirewalls() {
	b, everything := p.b, vpc.Ports{Protocol: vpc.AllProtocols}
	p.controllerFirewall = b.addSecurityGroup(p.Address()+".controllers", p.Controllers.Block, p.Tags)
	p.nodeFirewall = b.addSecurityGroup(p.Address()+".workers", p.Block, p.Tags)
	p.wired = append(p.wired,
		b.allowGroup(p.controllerFirewall, everything, p.controllerFirewall),
		b.allowGroup(p.nodeFirewall, everything, p.nodeFirewall),
		b.allowGroup(p.nodeFirewall, everything, p.controllerFirewall))
	for _, ports := range fromWorkers[p.Controllers.Networking] {
		p.wired = append(p.wired, b.allowGroup(p.controllerFirewall, ports, p.nodeFirewall))
	}
}

// addEntrance declares the load balancer, its listeners and its name.
func (p *selfHostedPlane) addEntrance() {
	b, written, address := p.b, p.Controllers, p.Address()+".load_balancer"
	live := resource.Find(b.Live, b.Kinds.ClusterBalancer, address)
	var zone string
	if named := lookup.ZoneOfCluster(p.Cluster); named != (resource.ZoneName{}) {
		if zones := b.Facts.HostedZones[named]; len(zones) > 0 {
			p.wanted.DNSName = strings.ToLower(p.liveName) + "." + zones[0].Name
		}
		zone = b.hostedZone(written.Source, named, []string{p.wanted.DNSName})
	}
	placed, everyone := b.network.public, []string{vpc.Anywhere}
	if written.Internal {
		if everyone = b.network.cidrs; len(b.network.private) > 0 {
			placed = b.network.private
		}
	}
	p.placeSlots(placed.zones())
	placed = placed.onePerZone(cloud.Value(live).Spec.Subnets)

	firewall := b.addSecurityGroup(address, written.Block, p.Tags)
	natAccess := p.admitToAPI(firewall, everyone)
	declared := b.declare(address, written.Block, p.Tags, b.zonesRecord(address, live, zone))
	declared.Name, declared.After = p.elbName("api"), placed.routes()
	p.balancer = resource.Add(b.Graph, b.Kinds.ClusterBalancer, declared, func(r *resource.Refs, _ *lb.LiveBalancer) lb.BalancerSpec {
		spec := lb.BalancerSpec{
			Type: lb.Network, Internal: written.Internal, CrossZone: true, DeletionProtection: p.Protect,
			VPC: b.network.vpc(r), Subnets: placed.ids(r), SecurityGroups: []string{firewall.Out(r).ID},
		}
		if natAccess != nil {
			spec.SecurityGroups = append(spec.SecurityGroups, natAccess.Out(r).ID)
		}
		return spec
	})

	p.pools = map[int]*targetGroup{}
	p.addPort(controlplane.APIPort, firewall, p.controllerFirewall)
	for _, port := range ingressPorts {
		if written.Ingress {
			p.addPort(port, firewall, p.nodeFirewall)
			for _, source := range everyone {
				b.allow(firewall, vpc.Port("tcp", port), source)
			}
		}
	}
	if zone != "" {
		p.wired = append(p.wired, b.addRecord(p.balancer, zone, p.wanted.DNSName))
	}
}

// elbName has a digest in it so that it cannot be a load_balancer block's name.
func (p *selfHostedPlane) elbName(purpose string) string {
	suffix := "-" + purpose + "-" + resource.Digest(p.b.File.Stack.Name, p.liveName)
	name := elbName(100, p.liveName)
	return name[:min(len(name), lb.NameLimit-len(suffix))] + suffix
}

type natAccess = resource.Handle[controlplane.NATAccessSpec, vpc.Ref]

// admitToAPI opens the balancer's API port to clients and to nodes. It returns a
// second security group if the nodes need one.
func (p *selfHostedPlane) admitToAPI(firewall *securityGroup, everyone []string) *natAccess {
	b, api, clients := p.b, vpc.Port("tcp", controlplane.APIPort), p.EndpointCIDRs
	if len(clients) == 0 {
		clients = everyone
	} else if p.Controllers.Internal {
		clients = slices.Concat(clients, everyone)
	}
	for _, source := range clients {
		p.wired = append(p.wired, b.allow(firewall, api, source))
	}
	if p.Controllers.Internal || slices.Contains(clients, vpc.Anywhere) {
		return nil
	}
	var addresses []*resource.Handle[vpc.AddressSpec, vpc.Ref]
	for _, node := range b.Graph.Nodes {
		if address, ok := node.(*resource.Handle[vpc.AddressSpec, vpc.Ref]); ok {
			addresses = append(addresses, address)
		}
	}
	if b.File.Network.Existing() {
		b.Problems.Warn(p.At("endpoint_cidrs"), "nodes reach a public load balancer from the internet, so they can join only from these addresses",
			"List the addresses of the network's NAT gateways too, or set internal = true.")
		return nil
	}
	if len(addresses) == 0 || slices.ContainsFunc(p.Groups, func(g *config.Group) bool { return g.PublicIP }) {
		b.Problems.Error(p.At("endpoint_cidrs"), "nodes with public addresses of their own would be shut out of the API", "Put the nodes behind a NAT gateway, or set internal = true.")
		return nil
	}
	declared := b.declare(p.Address()+".load_balancer.nat_access", p.At("endpoint_cidrs"), p.Tags)
	declared.Name = b.ec2Name(declared.Address)
	return resource.Add(b.Graph, b.Kinds.NATAccess, declared, func(r *resource.Refs, _ *controlplane.LiveNATAccess) controlplane.NATAccessSpec {
		spec := controlplane.NATAccessSpec{VPC: b.network.vpc(r)}
		for _, address := range addresses {
			spec.Sources = append(spec.Sources, address.Out(r).ID)
		}
		return spec
	})
}

// addPort forwards one of the balancer's ports to the same port of its targets.
func (p *selfHostedPlane) addPort(port int, from, to *securityGroup) {
	b, at, address := p.b, p.Controllers.Block, lb.ListenerAddress(p.balancer.Address, port)
	declared := b.declare(controlplane.PoolAddress(p.Address(), port), at, p.Tags)
	declared.Name = p.elbName(strconv.Itoa(port))
	pool := resource.Add(b.Graph, b.Kinds.TargetGroup, declared, func(r *resource.Refs, _ *lb.LiveTargetGroup) lb.TargetGroupSpec {
		return lb.TargetGroupSpec{
			VPC: b.network.vpc(r), Protocol: "TCP", Port: port, DeregistrationDelay: 30 * time.Second,
			HealthCheck: lb.HealthCheck{Protocol: "TCP", Port: port, Interval: 10 * time.Second, Timeout: 5 * time.Second, HealthyThreshold: 3, UnhealthyThreshold: 3},
			// With the client's address kept, a controller could not reach itself.
			PreserveClientIP: port != controlplane.APIPort,
		}
	})
	declared = b.declare(address, at, p.Tags)
	declared.Name = strconv.Itoa(port)
	p.pools[port] = pool
	p.wired = append(p.wired, b.allowGroup(to, vpc.Port("tcp", port), from),
		resource.Add(b.Graph, b.Kinds.Listener, declared, func(r *resource.Refs, _ *lb.LiveListener) lb.ListenerSpec {
			return lb.ListenerSpec{Balancer: p.balancer.Out(r).ARN, Port: port, Protocol: "TCP", Weights: lb.Weights{p.pool(r, port): 1}}
		}))
}

func (p *selfHostedPlane) pool(r *resource.Refs, port int) targets.Pool {
	return targets.Pool(p.pools[port].Out(r).ARN)
}

// attachWorkers puts every group behind the ingress ports.
func (p *selfHostedPlane) attachWorkers() {
	for _, port := range ingressPorts {
		pool := p.pools[port]
		if pool == nil {
			continue
		}
		name := pool.Name
		if live := resource.Find(p.b.Live, p.b.Kinds.TargetGroup, pool.Address); live != nil {
			name = live.Name
		}
		for _, g := range p.groups {
			g.beforeRoll = append(g.beforeRoll, p.b.attach(g, false, name, func(r *resource.Refs) targets.Pool { return p.pool(r, port) }))
		}
	}
}

// placeSlots spreads new slots over the zones that the balancer reaches. A slot
// never moves: its volume belongs to a zone, and its address to a subnet.
func (p *selfHostedPlane) placeSlots(reached []string) {
	b, at := p.b, p.At("subnet_ids")
	cutOff := !b.File.Network.Existing() && b.File.Network.NAT == config.NATNone
	preferred, allowed := b.network.private, slices.Concat(b.network.private, b.network.public)
	if cutOff || len(preferred) == 0 {
		preferred, allowed = b.network.public, b.network.public
	}
	if len(p.SubnetIDs) > 0 {
		preferred = b.subnetsByID(p.SubnetIDs, at)
		allowed = preferred
	}
	if preferred = preferred.in(reached); len(preferred) == 0 {
		b.Problems.Error(at, p.Address()+" has no subnet for controllers in a zone that its load balancer reaches", "Give the network a public and a private subnet in the same zone.")
		return
	}
	inZone := map[string]int{}
	for number := 1; number <= p.Controllers.Count; number++ {
		s := p.findSlot(number)
		choices := preferred.in([]string{slices.MinFunc(preferred.zones(), func(x, y string) int { return inZone[x] - inZone[y] })})
		if s.liveInterface != nil {
			choices = slices.DeleteFunc(slices.Clone(allowed), func(one subnet) bool { return one.liveID != s.liveInterface.Spec.Subnet })
		} else if s.liveVolume != nil {
			choices = preferred.in([]string{s.liveVolume.Spec.Zone})
		}
		if len(choices) == 0 {
			b.Problems.Error(at, fmt.Sprintf("%s cannot move: its etcd member is tied to its subnet, which this file drops or leaves with no way out", s.address),
				"Keep that subnet, its zone and its NAT gateway. "+b.Kinds.SelfHosted.Traits().SideBySide)
			choices = preferred
		}
		s.subnet = choices[0]
		inZone[s.subnet.zone]++
		p.slots = append(p.slots, s)
	}
	for _, s := range p.slots {
		isPublic := slices.ContainsFunc(b.network.public, func(one subnet) bool { return one.liveID == s.subnet.liveID })
		if b.File.Network.Existing() && s.liveInterface == nil && isPublic && !s.subnet.publicIPs {
			b.Problems.Warn(at, fmt.Sprintf("%s gives out no public addresses, so a controller in that public subnet cannot reach the internet to boot", s.subnet.liveID),
				"Give the controllers private subnets with a NAT gateway, or first turn on the subnets' auto-assign setting.")
			break
		}
	}
	if p.live == nil && p.Controllers.Count > 1 && len(inZone) < 3 {
		b.Problems.Warn(at, fmt.Sprintf("the controllers of %s are in fewer than three zones, so losing one zone can stop the API", p.Address()), "Give it subnets in three zones.")
	}
}
