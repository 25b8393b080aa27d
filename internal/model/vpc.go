package model

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"berth/internal/cloud"
	"berth/internal/config"
	"berth/internal/diag"
	"berth/internal/kind/vpc"
	"berth/internal/lookup"
	"berth/internal/resource"
)

const (
	// tagZones records each zone's slot, so that zones are kept once chosen and
	// adding one moves no subnet.
	tagZones     = "berth:zones"
	zoneSlots    = 6
	defaultZones = 3
)

// zoneSlot is a zone and its share of the address space.
type zoneSlot struct {
	zone string
	slot int
}

// subnetCIDRs splits the VPC into eighths. A slot's private subnet is one of the
// first six, and its public subnet is an eighth of the last.
func subnetCIDRs(network string, slot int) (private, public string) {
	prefix := netip.MustParsePrefix(network) // the loader has checked it
	part := func(extraBits, index int) string {
		bits := prefix.Bits() + extraBits
		address := prefix.Addr().As4()
		binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+uint32(index)<<(32-bits))
		return netip.PrefixFrom(netip.AddrFrom4(address), bits).String()
	}
	return part(3, slot), part(6, 7*8+slot)
}

// liveSlots reads the record, and the subnets too in case it was removed.
func (b *builder) liveSlots(live *vpc.Live) (recorded, occupied []zoneSlot) {
	for _, subnet := range resource.Owned(b.Live, b.Kinds.Subnet) {
		for slot := range zoneSlots {
			private, public := subnetCIDRs(b.File.Network.CIDR, slot)
			if found := (zoneSlot{subnet.Spec.Zone, slot}); (subnet.Spec.CIDR == private || subnet.Spec.CIDR == public) && !slices.Contains(occupied, found) {
				occupied = append(occupied, found)
			}
		}
	}
	if live == nil || live.Tags[tagZones] == "" {
		return occupied, occupied
	}
	for field := range strings.FieldsSeq(live.Tags[tagZones]) {
		zone, digits, _ := strings.Cut(field, "=")
		if slot, err := strconv.Atoi(digits); err == nil && slot >= 0 && slot < zoneSlots {
			recorded = append(recorded, zoneSlot{zone, slot})
		}
	}
	return recorded, slices.Concat(occupied, recorded)
}

func (b *builder) chooseZones(live *vpc.Live) []zoneSlot {
	written := b.File.Network
	recorded, taken := b.liveSlots(live)
	usable := cloud.Map(slices.DeleteFunc(slices.Clone(b.Facts.Zones), func(z lookup.Zone) bool { return !z.Usable }), func(z lookup.Zone) string { return z.Name })
	zones := slices.Sorted(slices.Values(written.Zones))
	if len(zones) == 0 {
		zones = cloud.Map(recorded, func(z zoneSlot) string { return z.zone })
	}
	if len(zones) == 0 {
		zones = usable[:min(defaultZones, len(usable))]
	}

	var chosen []zoneSlot
	for _, zone := range zones {
		if i := slices.IndexFunc(taken, func(z zoneSlot) bool { return z.zone == zone }); i >= 0 {
			chosen = append(chosen, taken[i])
			continue
		}
		slot := 0
		for slices.ContainsFunc(taken, func(z zoneSlot) bool { return z.slot == slot }) {
			slot++
		}
		if !slices.Contains(usable, zone) {
			b.Problems.Error(written.At("zones"), fmt.Sprintf("%s is not a zone in which this account can run EKS", zone),
				diag.DidYouMean(zone, usable, "")+" The usable zones are "+strings.Join(usable, ", ")+".")
		} else if slot >= zoneSlots {
			b.Problems.Error(written.At("zones"), "there is no address space left for "+zone, "Remove a zone in one apply, then add this one in the next.")
		}
		taken, chosen = append(taken, zoneSlot{zone, slot}), append(chosen, zoneSlot{zone, slot})
	}
	slices.SortFunc(chosen, func(a, b zoneSlot) int { return a.slot - b.slot })
	return chosen
}

func (b *builder) inNetwork(address string, tags ...resource.Tags) resource.Declaration {
	return b.declare("network."+address, b.File.Network.Block, append(tags, b.nameTag(address))...)
}

func (b *builder) addVPC() {
	written := b.File.Network
	live := resource.Find(b.Live, b.Kinds.VPC, resource.AddressVPC)
	zones := b.chooseZones(live)
	if b.Problems.HasErrors() {
		return
	}
	record := "v1 " + strings.Join(cloud.Map(zones, func(z zoneSlot) string { return fmt.Sprintf("%s=%d", z.zone, z.slot) }), " ")
	own := resource.Add(b.Graph, b.Kinds.VPC, b.inNetwork("vpc", resource.Tags{tagZones: record}), func(*resource.Refs, *vpc.Live) vpc.Spec {
		return vpc.Spec{CIDR: written.CIDR, DNSSupport: true, DNSHostnames: true}
	})
	n := &network{vpc: func(r *resource.Refs) string { return own.Out(r).ID }, cidrs: []string{written.CIDR}}
	b.network = n
	if live != nil {
		n.liveVPC = live.ID
		if live.Spec.CIDR != written.CIDR {
			b.Problems.Error(written.At("cidr"), fmt.Sprintf("AWS cannot change the VPC's cidr (%s to %s)", live.Spec.CIDR, written.CIDR),
				"Put the old value back. "+b.Kinds.VPC.Traits().SideBySide)
		}
	}
	for _, z := range zones {
		private, public := subnetCIDRs(written.CIDR, z.slot)
		n.private = append(n.private, b.addSubnet("private", z.zone, private, "kubernetes.io/role/internal-elb"))
		n.public = append(n.public, b.addSubnet("public", z.zone, public, "kubernetes.io/role/elb"))
	}

	gateway := resource.Add(b.Graph, b.Kinds.Gateway, b.inNetwork("internet_gateway"), func(r *resource.Refs, _ *vpc.LiveGateway) vpc.GatewaySpec {
		return vpc.GatewaySpec{VPC: n.vpc(r)}
	})
	b.addRoutes("public", n.public, func(r *resource.Refs) string { return gateway.Out(r).ID })
	// Each zone has its own table whatever the mode, so that changing nat only
	// repoints routes.
	wayOut := known("")
	for i, z := range zones {
		if written.NAT == config.NATPerZone || written.NAT == config.NATSingle && i == 0 {
			wayOut = b.addNAT(n.public[i])
		}
		b.addRoutes("private."+z.zone, n.private[i:i+1], wayOut)
	}
}

func (b *builder) addSubnet(tier, zone, cidr, roleTag string) subnet {
	declared := b.inNetwork("subnet."+tier+"."+zone, resource.Tags{roleTag: "1"})
	made := subnet{zone: zone, publicIPs: tier == "public"}
	handle := resource.Add(b.Graph, b.Kinds.Subnet, declared, func(r *resource.Refs, _ *vpc.LiveSubnet) vpc.SubnetSpec {
		return vpc.SubnetSpec{VPC: b.network.vpc(r), Zone: zone, CIDR: cidr, PublicIPs: made.publicIPs}
	})
	made.id = func(r *resource.Refs) string { return handle.Out(r).ID }
	if live := resource.Find(b.Live, b.Kinds.Subnet, declared.Address); live != nil {
		made.liveID = live.ID
	}
	return made
}

func (b *builder) addRoutes(name string, of subnets, wayOut func(*resource.Refs) string) {
	table := resource.Add(b.Graph, b.Kinds.RouteTable, b.inNetwork("route_table."+name), func(r *resource.Refs, _ *vpc.LiveRouteTable) vpc.RouteTableSpec {
		return vpc.RouteTableSpec{VPC: b.network.vpc(r), Subnets: of.ids(r), DefaultRoute: wayOut(r)}
	})
	for i := range of {
		of[i].routes = table
	}
}

func (b *builder) addNAT(in subnet) func(*resource.Refs) string {
	address := resource.Add(b.Graph, b.Kinds.Address, b.inNetwork("nat_address."+in.zone),
		func(*resource.Refs, *vpc.LiveAddress) vpc.AddressSpec { return vpc.AddressSpec{} })
	declared := b.inNetwork("nat_gateway." + in.zone)
	declared.After = []resource.Node{in.routes} // it fails without a way to the internet
	nat := resource.Add(b.Graph, b.Kinds.NAT, declared, func(r *resource.Refs, _ *vpc.LiveNAT) vpc.NATSpec {
		return vpc.NATSpec{Subnet: in.id(r), Address: address.Out(r).ID}
	})
	return func(r *resource.Refs) string { return nat.Out(r).ID }
}
