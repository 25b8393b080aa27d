package model

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"berth/internal/cloud"
	"berth/internal/config"
	"berth/internal/kind/dns"
	"berth/internal/kind/lb"
	"berth/internal/op/shift"
	"berth/internal/resource"
)

const maxDNSName = 253

// hostedZone returns the id of the one zone that a block means for its names.
func (b *builder) hostedZone(block config.Source, named resource.ZoneName, names []string) string {
	if len(names) == 0 {
		return ""
	}
	at, zones := block.At("dns_zone"), b.Facts.HostedZones[named]
	if named.ID != "" {
		at = block.At("dns_zone_id")
	}
	if len(zones) == 0 {
		b.Problems.Error(at, fmt.Sprintf("this account has no hosted zone %s%s", named.ID, named.Name), "Check it, or make the zone in Route 53 first.")
		return ""
	}
	if len(zones) > 1 {
		choices := cloud.Map(zones, func(zone dns.Zone) string {
			if zone.Private {
				return zone.ID + " (private)"
			}
			return zone.ID + " (public)"
		})
		b.Problems.Error(at, fmt.Sprintf("%d hosted zones are called %s", len(zones), named.Name), "Write dns_zone_id instead, with one of "+strings.Join(choices, ", ")+".")
		return ""
	}
	for _, name := range names {
		if !zones[0].Holds(name) {
			b.Problems.Error(at, fmt.Sprintf("%s is not in the zone %s (%s)", name, zones[0].Name, zones[0].ID), "Correct the name or the zone.")
		} else if len(dns.MarkerName(name)) > maxDNSName {
			b.Problems.Error(at, name+" leaves no room for the name of the record that marks it as this stack's", "Use a shorter name.")
		}
	}
	return zones[0].ID
}

// zonesRecord lists on a balancer every zone that may hold its records. A zone
// is dropped only when another is added: were it dropped once its records had
// gone, the plan after that apply would not be empty.
func (b *builder) zonesRecord(address string, live *lb.LiveBalancer, wanted string) resource.Tags {
	zones := dns.RecordedZones(cloud.Value(live).Tags)
	if wanted != "" && !slices.Contains(zones, wanted) {
		zones = []string{wanted}
		for _, record := range resource.Owned(b.Live, b.Kinds.Record) {
			if resource.Within(record.Address, address) {
				zones = append(zones, record.Spec.Zone)
			}
		}
	}
	return resource.Tags{dns.TagZones: dns.ZonesRecord(zones)}
}

// addRecord points a name at a balancer, whose tags must hold its zonesRecord.
func (b *builder) addRecord(to *resource.Handle[lb.BalancerSpec, lb.BalancerRef], zone, name string, after ...resource.Node) resource.Node {
	declared := resource.Declaration{Address: dns.Address(to.Address, zone, name), At: to.At, Name: name, After: after}
	return resource.Add(b.Graph, b.Kinds.Record, declared, func(r *resource.Refs, _ *dns.Live) dns.Spec {
		target := to.Out(r)
		return dns.Spec{Zone: zone, Name: name, Owner: b.Graph.Owner, Balancer: to.Address, Target: target.DNSName, TargetZone: target.HostedZone}
	})
}

// addBalancerRecords holds back a name that another balancer answers now, until
// this one can take over.
func (b *builder) addBalancerRecords(l *balancer, zone string) {
	var healthy resource.Node
	for _, name := range l.DNSNames {
		b.warnOfTakingBack(l, zone, name)
		after := l.wired
		if b.answeredByAnother(l, zone, name) {
			if healthy == nil {
				healthy = b.addHealthWait(l)
			}
			after = []resource.Node{healthy}
		}
		b.addRecord(l.handle, zone, name, after...).Declared().At = l.At("dns_names")
	}
}

// warnOfTakingBack singles out the one repair of drift that undoes what may be a failover.
func (b *builder) warnOfTakingBack(l *balancer, zone, name string) {
	for _, record := range resource.Owned(b.Live, b.Kinds.Record) {
		if record.Spec.Zone == zone && record.Name == name && record.Spec.Repointed() && !strings.EqualFold(record.Spec.Target, cloud.Value(l.live).Out.DNSName) {
			b.Problems.Warn(l.At("dns_names"), fmt.Sprintf("someone has pointed %s at %s, and this points it at %s instead", name, record.Spec.Target, l.Address()),
				"To leave it as it is, take the name out of dns_names.")
		}
	}
}

func (b *builder) answeredByAnother(l *balancer, zone, name string) bool {
	return slices.ContainsFunc(resource.Owned(b.Live, b.Kinds.Record), func(record dns.Live) bool {
		return record.Spec.Zone == zone && record.Name == name &&
			slices.ContainsFunc(resource.Owned(b.Live, b.Kinds.Balancer), func(other lb.LiveBalancer) bool {
				return other.Address != l.Address() && strings.EqualFold(other.Out.DNSName, record.Spec.Target)
			})
	})
}

func (b *builder) addHealthWait(l *balancer) resource.Node {
	serving := slices.DeleteFunc(slices.Clone(l.backends), func(e *backend) bool { return e.weight == 0 })
	return b.Graph.Do(resource.Operation{
		Declaration: resource.Declaration{Address: l.Address(), At: l.Block, After: l.wired},
		Propose: func(r *resource.Refs) *resource.Proposal {
			l.needTargets(r)
			return &resource.Proposal{
				Action: resource.ActionUpdate, Noun: "target health", Implied: true, Usual: usualToHealthy,
				Run: func(ctx context.Context) error { return shift.AwaitHealthy(ctx, b.AWS, b.shiftTargets(ctx, serving)) },
			}
		},
	})
}
