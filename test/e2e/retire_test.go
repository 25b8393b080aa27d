package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"berth/sandbox"
)

func suspendedIn(fleet asgtypes.AutoScalingGroup) []string {
	return mapped(fleet.SuspendedProcesses, func(p asgtypes.SuspendedProcess) string { return *p.ProcessName })
}

// TestInterruptedReplacements stops a group's replacement where a rerun could lose
// nodes, and changes the world before that rerun.
func TestInterruptedReplacements(t *testing.T) {
	w := newWorld(t)
	ctx, network := w.Context(), w.existingNetwork()
	write := func(label, settings, moves string) {
		w.write(network.stackIn("shop") + fmt.Sprintf("cluster \"main\" {\nversion = \"1.35\"\nworker_group %q {\n%s\n}\n}\n", label, settings) + moves)
	}
	resize := func(w *world, name *string, size int32) {
		must(w.asg.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: name, DesiredCapacity: &size}))(w)
	}
	const spot = `capacity_type = "spot"`
	noDrain := applyArgs("--no-drain")
	write("api", "", "")
	w.ok(noDrain...)
	resize(w, w.fleet(api).AutoScalingGroupName, 3)

	w.step("the old group cannot grow while it empties, and can again if it stays", func(w *world) {
		old := w.fleet(api)
		write("api", spot, "")
		w.mustKillAt(beforeAWSActs, action("DeleteAutoScalingGroup"), noDrain...)
		emptying := must(w.asg.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{*old.AutoScalingGroupName}}))(w)
		w.equal("suspended", suspendedIn(emptying.AutoScalingGroups[0]), []string{"Launch"})
		write("api", "", "")
		w.apply("--no-drain")
		w.equal("the nodes, and what is suspended", slices.Concat(instanceIDs(w.fleet(api)), suspendedIn(w.fleet(api))), instanceIDs(old))
	})
	w.step("a successor that the autoscaler shrank is grown before the old group goes", func(w *world) {
		write("api", spot, "")
		var successor string
		w.mustKillAt(afterAWSActs, func(call sandbox.Call) bool {
			successor = call.Params.Get("AutoScalingGroupName")
			return call.Action == "CreateAutoScalingGroup"
		}, noDrain...)
		resize(w, &successor, 1)
		w.apply("--no-drain")
		w.equal("the group", *w.fleet(api).AutoScalingGroupName+" "+sizes(w.fleet(api)), successor+" 1/3/3")
	})
	w.step("a group that moves and is replaced at once", func(w *world) {
		const web = "cluster.main.worker_group.web"
		write("web", "", movedBlock(api, web))
		w.mustKillAt(afterAWSActs, action("CreateAutoScalingGroup"), noDrain...)
		w.apply("--no-drain")
		w.equal("the group", fmt.Sprint(sizes(w.fleet(web)), w.fleet(web).MixedInstancesPolicy, w.markedUnder(api)), "1/3/3<nil> []")
	})
}

// TestBalancersThatKubernetesMade removes a cluster whose Service has a balancer.
func TestBalancersThatKubernetesMade(t *testing.T) {
	w := newWorld(t)
	network := w.existingNetwork()
	cluster := func(label, settings string) string {
		return fmt.Sprintf("cluster %q {\nversion = \"1.35\"\nworker_group \"web\" {\n%s\n}\n}\n", label, settings)
	}
	w.write(network.stackIn("shop") + cluster("blue", ""))
	w.ok(applyArgs()...)
	w.makeClassicBalancer("a1", network.subnets, w.makeSecurityGroup(network.vpc, "balancers"), 30080, 30080,
		elbtypes.Tag{Key: new("kubernetes.io/cluster/shop-blue"), Value: new("owned")})

	w.write(network.stackIn("shop") + cluster("green", `load_balancers = ["a1"]`))
	w.says(w.refuses(applyArgs("--allow-delete", "cluster.blue")...), "uses a1, which Kubernetes made for cluster.blue")

	// Its Service is deleted with it, not among the drains, any of which may yet fail.
	w.write(network.stackIn("shop"))
	restore := w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
		if call.Action == "DeleteAutoScalingGroup" {
			return sandbox.Deny(call)
		}
		return nil
	})
	const attempted = "LoadBalancer Services were not deleted first"
	w.equal("Services were tried while the nodes stay", w.fails(applyArgs("--allow-delete", "cluster.blue")...).holds(attempted), false)
	w.equal("balancers", census(w.inventory())["classic-balancer"], 1)
	restore()
	w.says(w.apply("--allow-delete", "cluster.blue"), attempted)
	w.equal("balancers", census(w.inventory())["classic-balancer"], 0)
}
