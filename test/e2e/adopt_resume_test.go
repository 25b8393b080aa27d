package e2e

import (
	"fmt"
	"maps"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

func TestAdoptingMoreGroups(t *testing.T) {
	w := newWorld(t)
	ctx, c := w.Context(), w.makeLegacyCluster(ekstypes.AuthenticationModeApi)
	role := w.makeNodeRole("machines")
	w.makeLegacyWorkers(c, "web", "machines", 1, w.makeSecurityGroup(c.vpc, "machines"))
	adoptWith := func(w *world, groups string) result {
		w.write(legacyFile("shop", "1.35", groups))
		return w.ok("adopt", "--auto-approve")
	}
	adoptWith(w, "")
	clusterAlone := sorted(w.markedUnder("cluster.main"))
	killBeforeTheGroup := func(w *world) {
		w.write(legacyFile("shop", "1.35", `worker_group "web" {}`))
		w.mustKillAt(beforeAWSActs, action("CreateOrUpdateTags"), "adopt", "--auto-approve")
	}

	w.step("killed, and run again without the group, it gives back what the group uses", func(w *world) {
		killBeforeTheGroup(w)
		w.says(w.refuses("destroy", "--auto-approve"), "an earlier adopt of cluster.main did not finish")
		w.says(adoptWith(w, ""), "removes the tags of its earlier run", "The next plan will be empty")
		w.equal("marked", sorted(w.markedUnder("cluster.main")), clusterAlone)
		w.planEmpty()
	})
	w.step("a role that a second group comes to use belongs to the cluster", func(w *world) {
		killBeforeTheGroup(w)
		adoptWith(w, `worker_group "web" {}`)
		w.equal("the role", w.marked()["role machines"], legacyWeb+".adopted.role.machines")
		w.makeLegacyWorkers(c, "api", "machines", 0)
		adoptWith(w, "worker_group \"web\" {}\nworker_group \"api\" {}")
		w.equal("the role", w.marked()["role machines"], "cluster.main.adopted.role.machines")
	})
	w.step("a node group does not take the role of released workers with it", func(w *world) {
		must(w.eks.CreateNodegroup(ctx, &eks.CreateNodegroupInput{ClusterName: c.Name, NodegroupName: new("apps"), NodeRole: &role, Subnets: c.subnets}))(w)
		w.eventually("the node group is active", func() bool { return w.nodeGroups()[0].Status == "ACTIVE" })
		w.ok("release", legacyWeb, "--auto-approve")
		w.ok("release", "cluster.main.worker_group.api", "--auto-approve")
		w.says(adoptWith(w, `node_group "apps" {}`), "uses it too, so Berth removes the tags")
		w.write(legacyFile("shop", "1.35", ""))
		w.says(w.refuses(applyArgs()...), "shut the role", "have it too")
	})
}

func TestAdoptAndReleaseKilledAtAnyWrite(t *testing.T) {
	if !*soak {
		t.Skip("the other adoption tests each take one cut; -soak takes all")
	}
	w := newWorld(t)
	c := w.makeLegacyCluster(ekstypes.AuthenticationModeApi)
	role := w.makeServiceRole("apps", "ec2", "AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly")
	w.makeNodeRole("machines")
	w.makeLegacyWorkers(c, "web", "machines", 1, w.makeSecurityGroup(c.vpc, "machines"))
	must(w.eks.CreateNodegroup(w.Context(), &eks.CreateNodegroupInput{ClusterName: c.Name, NodegroupName: new("apps"), NodeRole: &role, Subnets: c.subnets}))(w)
	w.eventually("the node group is active", func() bool { return w.nodeGroups()[0].Status == "ACTIVE" })
	w.write(legacyFile("shop", "1.35", "worker_group \"web\" {}\nnode_group \"apps\" {}"))
	adopt, release := []string{"adopt", "--auto-approve"}, []string{"release", "cluster.main", "--auto-approve"}
	w.ok(adopt...)
	whole := w.marked()
	w.ok(release...)

	// cut reports whether the command had an nth write.
	cut := func(n int, command []string, before, after map[string]string) bool {
		killed := w.killAt(afterAWSActs, nthWrite(n), command...)
		if now := w.marked(); !maps.Equal(now, before) && !maps.Equal(now, after) {
			w.says(w.refuses("destroy", "--auto-approve"), "did not finish")
		}
		if len(after) > 0 || len(w.marked()) > 0 { // with no mark left, there is nothing to release
			w.ok(command...)
		}
		w.equal(fmt.Sprint(command[0], " cut at write ", n), w.marked(), after)
		return killed
	}
	for n, more := 1, true; more; n++ {
		more = cut(n, adopt, nil, whole)
		w.planEmpty()
		more = cut(n, release, whole, nil) || more
	}
}
