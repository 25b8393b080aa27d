package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"

	"berth/sandbox"
)

func (w *world) changeRecord(zone string, action types.ChangeAction, set types.ResourceRecordSet) {
	must(w.route53.ChangeResourceRecordSets(w.Context(), &route53.ChangeResourceRecordSetsInput{
		HostedZoneId: &zone, ChangeBatch: &types.ChangeBatch{Changes: []types.Change{{Action: action, ResourceRecordSet: &set}}},
	}))(w)
}

func plainRecord(name string, typ types.RRType, value string) types.ResourceRecordSet {
	return types.ResourceRecordSet{Name: &name, Type: typ, TTL: new(int64(60)), ResourceRecords: []types.ResourceRecord{{Value: &value}}}
}

func (w *world) hasRecord(zone, name, value string) bool {
	return slices.ContainsFunc(w.recordSets(zone), func(set types.ResourceRecordSet) bool {
		return *set.Name == name+"." && len(set.ResourceRecords) > 0 && *set.ResourceRecords[0].Value == value
	})
}

func namedBalancer(label, typ, settings string) string {
	return fmt.Sprintf("load_balancer %q {\n type = %q\n internal = true\n targets = { \"blue.web\" = 1 }\n listener { port = 80 }\n %s\n}\n", label, typ, settings)
}

func dnsSettings(zone string, names ...string) string {
	setting := "dns_zone_id"
	if strings.Contains(zone, ".") {
		setting = "dns_zone"
	}
	return fmt.Sprintf("%s = %q\n dns_names = %s", setting, zone, hclList(names...))
}

func TestDNSRecords(t *testing.T) {
	w := newWorld(t)
	network := w.existingNetwork()
	public := w.makeHostedZone("example.com", "")
	w.changeRecord(public, "CREATE", plainRecord("example.com", "TXT", `"v=spf1 -all"`))
	w.changeRecord(public, "CREATE", plainRecord("taken.example.com", "A", "192.0.2.1"))
	write := func(w *world, balancers ...string) { w.shopWith(network, "%s", strings.Join(balancers, "")) }
	edge := func(zone string, names ...string) string {
		return namedBalancer("edge", "network", dnsSettings(zone, names...))
	}

	for zoneAndName, message := range map[[2]string]string{
		{"example.com", "taken.example.com"}: `"taken.example.com" already exists and is not this stack's`,
		{"example.org", "shop.example.org"}:  "no hosted zone example.org",
		{public, "shop.example.org"}:         "is not in the zone example.com",
	} {
		write(w, edge(zoneAndName[0], zoneAndName[1]))
		w.says(w.refuses(applyArgs()...), message, "berth.hcl")
	}
	private := w.makeHostedZone("example.com", network.vpc)
	write(w, edge("example.com", "shop.example.com"))
	w.says(w.refuses(applyArgs()...), "2 hosted zones", public+" (public)", private+" (private)")
	empty := w.inventory()

	var target string
	w.step("the apex and a wildcard, through a kill and a lost reply", func(w *world) {
		write(w, edge(public, "example.com", "*.example.com", "shop.example.com"))
		w.mustKillAt(afterAWSActs, action("CreateListener"), applyArgs()...)
		lost := make(chan struct{}, 1)
		defer w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
			if call.Action == "ChangeResourceRecordSets" {
				select {
				case lost <- struct{}{}:
					return &sandbox.Fault{Drop: sandbox.DropAfter}
				default:
				}
			}
			return nil
		})()
		w.apply()
		target = w.output().LoadBalancers["edge"].DNSName
		w.equal("aliases", w.aliases(public), map[string]string{"example.com": target, `\052.example.com`: target, "shop.example.com": target})
	})
	w.step("drift", func(w *world) {
		w.changeRecord(public, "DELETE", only(w, "the apex", w.recordSets(public), func(s types.ResourceRecordSet) bool { return *s.Name == "example.com." && s.Type == "A" }))
		w.changeRecord(public, "UPSERT", plainRecord("shop.example.com", "A", "192.0.2.2"))
		w.says(w.apply(), "someone has pointed shop.example.com at 192.0.2.2")
		w.equal("aliases", len(w.aliases(public)), 3)

		must(w.elbv2.DeleteLoadBalancer(w.Context(), &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: w.balancerNamed(edgeName).LoadBalancerArn}))(w)
		w.apply()
		target = w.output().LoadBalancers["edge"].DNSName
		w.equal("aliases", w.aliases(public), map[string]string{"example.com": target, `\052.example.com`: target, "shop.example.com": target})
	})
	w.step("records that others wrote meanwhile stay", func(w *world) {
		theirs := plainRecord("late.example.com", "A", "192.0.2.3")
		remove := w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
			if call.Action == "ChangeResourceRecordSets" {
				w.changeRecord(public, "UPSERT", theirs)
			}
			return nil
		})
		w.edit(`"shop.example.com"`, `"shop.example.com", "late.example.com"`)
		w.says(w.fails(applyArgs()...), "late.example.com was left as it is")
		remove()

		repointed := plainRecord("example.com", "A", "192.0.2.4")
		w.changeRecord(public, "UPSERT", repointed)
		write(w, edge(public, "shop.example.com"))
		w.apply()
		w.equal("aliases", w.aliases(public), map[string]string{"shop.example.com": target})
		// A delete fails unless the record is just as it was written.
		w.changeRecord(public, "DELETE", theirs)
		w.changeRecord(public, "DELETE", repointed)
	})
	w.step("a name moves to a healthy balancer in one write", func(w *world) {
		write(w, namedBalancer("edge", "network", ""), namedBalancer("next", "classic", dnsSettings(public, "shop.example.com")))
		w.edit(`worker_group "web" {}`, `worker_group "web" { ready_timeout = "1s" }`)
		restore := w.account.FailTargets(instanceIDs(w.fleet(shopWeb))...)
		w.says(w.fails(applyArgs()...), "did not become healthy")
		w.equal("aliases", w.aliases(public), map[string]string{"shop.example.com": target})
		restore()
		w.account.ResetCalls()
		w.apply()
		target = w.output().LoadBalancers["next"].DNSName
		w.equal("aliases", w.aliases(public), map[string]string{"shop.example.com": target})
		w.equal("writes to DNS", slices.DeleteFunc(w.writes(), func(call string) bool { return !strings.HasPrefix(call, "route53:") }), []string{"route53:ChangeResourceRecordSets"})
	})
	w.step("moved blocks only retag", func(w *world) {
		before := w.inventory()
		write(w, namedBalancer("door", "network", ""), namedBalancer("gate", "classic", dnsSettings(public, "shop.example.com")))
		w.edit(`cluster "blue"`, `
moved {
  from = load_balancer.edge
  to   = load_balancer.door
}
moved {
  from = load_balancer.next
  to   = load_balancer.gate
}
moved {
  from = cluster.blue
  to   = cluster.navy
}
cluster "navy"`)
		w.edit("blue.web", "navy.web")
		w.edit("blue.web", "navy.web")
		for _, step := range w.planned() {
			if !strings.HasPrefix(step, "update ") {
				w.Errorf("the plan has %s", step)
			}
		}
		w.apply()
		w.equal("what the account holds", w.inventory(), before)
	})
	w.step("another zone, and then no zone in the file", func(w *world) {
		w.edit(public, private)
		w.apply()
		w.equal("public aliases", w.aliases(public), map[string]string{})
		w.equal("private aliases", w.aliases(private), map[string]string{"shop.example.com": target})
		w.write(network.stackIn("store"))
	})
	w.destroy(empty)
	w.equal("whether the user's TXT record is there", w.hasRecord(public, "example.com", `"v=spf1 -all"`), true)
}

func TestBalancersThatAreNotOurs(t *testing.T) {
	w := newWorld(t)
	network := w.existingNetwork()
	w.makeClassicBalancer(edgeName, network.subnets, w.makeSecurityGroup(network.vpc, "theirs"), 80, 80)
	before := w.inventory()
	w.shopWith(network, "%s", namedBalancer("edge", "classic", ""))
	w.says(w.refuses(applyArgs()...), `"store-edge" already exists and is not this stack's`)

	// AWS answers the create of an identical target group with the existing one.
	var theirs *string
	remove := w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
		if call.Action == "CreateTargetGroup" {
			theirs = must(w.elbv2.CreateTargetGroup(w.Context(), &elbv2.CreateTargetGroupInput{
				Name: new(call.Params.Get("Name")), VpcId: &network.vpc, Protocol: "TCP", Port: new(int32(80)), TargetType: "instance",
				HealthCheckProtocol: "TCP", HealthCheckPort: new("80"), HealthCheckIntervalSeconds: new(int32(10)), HealthCheckTimeoutSeconds: new(int32(5)),
				HealthyThresholdCount: new(int32(2)), UnhealthyThresholdCount: new(int32(2)),
			}))(w).TargetGroups[0].TargetGroupArn
		}
		return nil
	})
	w.shopWith(network, "%s", namedBalancer("door", "network", ""))
	w.says(w.fails(applyArgs()...), "already exists and is not this stack's")
	remove()
	w.ok("destroy", "--auto-approve")
	w.equal("what is left", w.inventory(), sorted(append(before, "target-group "+strings.Split(*theirs, "/")[1])))
}
