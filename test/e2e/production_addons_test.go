package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"berth/sandbox"
)

func TestProductionAddons(t *testing.T) {
	w := newWorld(t)
	write := w.bankWriter()
	const groups = "node_group \"a\" {}\nworker_group \"b\" {}\n"
	defaults := []string{"coredns", "kube-proxy", "vpc-cni"}

	w.step("the defaults come before the nodes, but CoreDNS after", func(w *world) {
		write("1.35", groups)
		w.equal("the order", w.callsOf(func() { w.ok(applyArgs()...) }, "CreateAddon", "CreateNodegroup"),
			[]string{"CreateAddon addons", "CreateAddon addons", "CreateNodegroup node-groups", "CreateAddon addons"})
		w.equal("add-ons", w.addonNames(), defaults)
		w.equal("CoreDNS", w.addon("coredns").Status, ekstypes.AddonStatusActive)
		w.account.ResetCalls()
		w.equal("lookups", w.callsOf(func() { w.planEmpty() }, "DescribeAddonVersions", "DescribeAddonConfiguration"), []string(nil))
		if calls := len(w.account.Calls()); calls >= 50 {
			w.Errorf("an empty plan made %d calls: %v", calls, mapped(w.account.Calls(), func(call sandbox.Call) string { return call.Action }))
		}
	})
	w.step("what EKS would refuse is found in the plan", func(w *world) {
		write("1.35", groups+`
			addon "vpc-cni" { configuration = { env = { ENABLE_PREFIX_DELEGATION = true, TYPO = "x" } } }
			addon "coredns" { version = "v1.1.0-eksbuild.1" }
			addon "kube-proxy" { iam_policy_arns = [%q] }
			addon "no-such" {}`, s3ReadOnly)
		w.says(w.refuses(applyArgs()...), "/env/ENABLE_PREFIX_DELEGATION", "'TYPO' not allowed", "no v1.1.0-eksbuild.1 version of coredns",
			"no service account of kube-proxy", `no add-on "no-such"`)
	})
	w.step("and so is a service account with two roles", func(w *world) {
		const driver = `addon "aws-ebs-csi-driver" {}` + "\n"
		write("1.35", groups+driver+`service_account "kube-system/ebs-csi-controller-sa" {}`)
		w.says(w.refuses(applyArgs()...), "EKS keeps one association for each", "berth.hcl:")
		write("1.35", groups+driver+`service_account "kube-system/ebs-csi-controller-sa" { method = "irsa" }`)
		w.says(w.ok("plan"), "its pods use only one")
	})
	w.step("blocks are added", func(w *world) {
		write("1.35", groups+`
			addon "coredns" { configuration = "replicaCount: 3" }
			addon "kube-proxy" { version = "v1.35.1-eksbuild.2" }
			addon "aws-ebs-csi-driver" {}
			service_account "apps/reports" { iam_policy_arns = [%q] }`, s3ReadOnly)
		w.mustKillAt(afterAWSActs, action("CreatePodIdentityAssociation"), applyArgs()...)
		w.apply()
		w.equal("CoreDNS", *w.addon("coredns").ConfigurationValues, `{"replicaCount":3}`)
		w.equal("kube-proxy", *w.addon("kube-proxy").AddonVersion, "v1.35.1-eksbuild.2")
		w.equal("the driver's policies", w.attachedTo(*w.podIdentities()["kube-system/ebs-csi-controller-sa"].RoleArn),
			[]string{"arn:aws:iam::aws:policy/service-role/AmazonEBSCSIDriverPolicy"})
	})
	w.step("and changed", func(w *world) {
		w.edit("replicaCount: 3", "replicaCount: 4")
		w.edit(s3ReadOnly, sqsReadOnly)
		w.edit(`driver" {}`, `driver" { iam_policy_arns = ["`+s3ReadOnly+`"] }`)
		w.mustKillAt(afterAWSActs, action("UpdateAddon"), applyArgs()...)
		w.apply()
		w.equal("CoreDNS", *w.addon("coredns").ConfigurationValues, `{"replicaCount":4}`)
		w.equal("the driver's policies", w.attachedTo(*w.podIdentities()["kube-system/ebs-csi-controller-sa"].RoleArn), []string{s3ReadOnly})
		w.equal("the policies of reports", w.attachedTo(*w.podIdentities()["apps/reports"].RoleArn), []string{sqsReadOnly})
	})
	w.step("a change of method warns that running pods lose their role", func(w *world) {
		w.edit(`"apps/reports" { iam_policy_arns = [`, "\"apps/reports\" {\nmethod = \"irsa\"\niam_policy_arns = [")
		w.edit(sqsReadOnly+`"] }`, sqsReadOnly+"\"]\n}")
		w.says(w.ok("plan"), "takes the role of apps/reports from the pods that run now")
	})
	w.step("an adopted add-on keeps the agent that its role needs", func(w *world) {
		driver := w.addon("aws-ebs-csi-driver").AddonArn
		theirs := w.makePodRole("their-driver")
		must(w.eks.TagResource(w.Context(), &eks.TagResourceInput{ResourceArn: driver, Tags: map[string]string{"berth:adopted": "v1"}}))(w)
		must(w.eks.UpdateAddon(w.Context(), &eks.UpdateAddonInput{
			ClusterName: new(bank), AddonName: new("aws-ebs-csi-driver"),
			PodIdentityAssociations: []ekstypes.AddonPodIdentityAssociations{{ServiceAccount: new("ebs-csi-controller-sa"), RoleArn: &theirs}},
		}))(w)
		write("1.35", groups+`addon "aws-ebs-csi-driver" {}`)
		if plan := w.planned(); slices.Contains(plan, "delete cluster.main.addon.eks-pod-identity-agent") {
			w.Errorf("the agent would go: %v", plan)
		}
	})
	w.step("and removed, but not what others made or need", func(w *world) {
		ctx := w.Context()
		must(w.eks.CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: new(bank), AddonName: new("metrics-server")}))(w)
		theirs := must(w.eks.CreatePodIdentityAssociation(ctx, &eks.CreatePodIdentityAssociationInput{
			ClusterName: new(bank), Namespace: new("apps"), ServiceAccount: new("theirs"), RoleArn: w.podIdentities()["apps/reports"].RoleArn,
		}))(w).Association
		write("1.35", groups+`addon "metrics-server" {}`)
		w.says(w.refuses(applyArgs()...), "already exists and is not this stack's")

		write("1.35", groups)
		w.apply()
		w.equal("add-ons", w.addonNames(), []string{"coredns", "eks-pod-identity-agent", "kube-proxy", "metrics-server", "vpc-cni"})
		w.equal("associations", slices.Collect(maps.Keys(w.podIdentities())), []string{"apps/theirs"})
		w.equal("CoreDNS", *w.addon("coredns").ConfigurationValues, "{}")
		w.equal("kube-proxy", *w.addon("kube-proxy").AddonVersion, "v1.35.0-eksbuild.2")

		must(w.eks.DeletePodIdentityAssociation(ctx, &eks.DeletePodIdentityAssociationInput{ClusterName: new(bank), AssociationId: theirs.AssociationId}))(w)
		w.equal("the plan", w.planned(), []string{"delete cluster.main.addon.eks-pod-identity-agent"})
	})
	w.step("another's association for an add-on's account is refused", func(w *world) {
		must(w.eks.CreatePodIdentityAssociation(w.Context(), &eks.CreatePodIdentityAssociationInput{
			ClusterName: new(bank), Namespace: new("kube-system"), ServiceAccount: new("ebs-csi-controller-sa"), RoleArn: new(w.makePodRole("by-hand")),
		}))(w)
		write("1.35", groups+`addon "aws-ebs-csi-driver" {}`)
		w.says(w.refuses(applyArgs()...), "kube-system/ebs-csi-controller-sa, which has one already", "delete-pod-identity-association")
	})
	w.step("the CNI's return to nodes' roles that Berth did not make is a warning", func(w *world) {
		must(w.eks.UpdateAddon(w.Context(), &eks.UpdateAddonInput{
			ClusterName: new(bank), AddonName: new("vpc-cni"), ServiceAccountRoleArn: new(w.makePodRole("cni")),
		}))(w)
		write("1.35", groups+`node_group "c" { iam_role_arn = %q }`, w.makeRoleFor("ec2.amazonaws.com", "own-nodes"))
		w.says(w.ok("plan"), "the CNI loses its own role", "role/own-nodes")
	})
}

func TestProductionAddonsFollowAnUpgrade(t *testing.T) {
	w := newWorld(t)
	write := w.bankWriter()
	// No node takes CoreDNS, which must hold nothing up.
	const group = `node_group "gpu" { taints = { gpu = "true:NoSchedule" } }`
	write("1.34", group)
	w.ok(applyArgs()...)
	must(w.eks.UpdateAddon(w.Context(), &eks.UpdateAddonInput{ClusterName: new(bank), AddonName: new("vpc-cni"), AddonVersion: new("v1.20.1-eksbuild.1")}))(w)
	w.planEmpty() // a version that is not pinned stays where it is

	write("1.36", group+"\n"+`addon "kube-proxy" { version = "v1.36.1-eksbuild.2" }`)
	var applied result
	calls := w.callsOf(func() { applied = w.apply() }, "UpdateClusterVersion", "UpdateAddon", "UpdateNodegroupVersion")
	round := []string{"UpdateClusterVersion", "UpdateAddon", "UpdateAddon", "UpdateAddon", "UpdateNodegroupVersion"}
	w.equal("the order", mapped(calls, func(call string) string { return strings.Fields(call)[0] }), slices.Concat(round, round))
	w.equal("versions", mapped(w.addonNames(), func(name string) string { return *w.addon(name).AddonVersion }),
		[]string{"v1.14.0-eksbuild.1", "v1.36.1-eksbuild.2", "v1.22.0-eksbuild.1"})
	if strings.Contains(applied.String(), "DEGRADED") {
		t.Errorf("the upgrade waited for CoreDNS:\n%s", applied)
	}
}
