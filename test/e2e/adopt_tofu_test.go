package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
)

func TestAdoptFromOpenTofu(t *testing.T) {
	const (
		envoy = "cluster.mill.worker_group.envoy"
		spare = "cluster.mill.worker_group.spare"
		tools = "cluster.mill.node_group.tools"
	)
	w := newWorld(t)
	network := w.existingNetwork()
	must(w.ec2.CreateKeyPair(w.Context(), &ec2.CreateKeyPairInput{KeyName: new("ops")}))(w)
	empty := w.inventory()
	save := func(name, text string) {
		w.check(os.MkdirAll(filepath.Dir(filepath.Join(w.dir, name)), 0o700))
		w.check(os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600))
	}
	w.check(os.CopyFS(filepath.Join(w.dir, "tf"), os.DirFS(filepath.Join("testdata", "adopt"))))
	source := string(must(os.ReadFile(filepath.Join(w.dir, "tf", "main.tf")))(w))
	save("source/main.tf", strings.Replace(source, `"./module"`, "\"terraform-aws-modules/eks/aws\"\n  version = \"17.24.0\"", 1))
	for _, dir := range []string{"tf", "source"} {
		save(dir+"/terraform.tfvars", fmt.Sprintf("vpc_id = %q\nsubnets = %s\n", network.vpc, hclList(network.subnets...)))
	}
	w.tofuOK("tf", "init")
	w.tofuOK("tf", "apply", "-auto-approve")
	made := w.inventory()
	w.equal("instances", census(made)["instance"], 4)

	w.step("converted and adopted, it is the same cluster with an empty plan", func(w *world) {
		w.ok("convert", "source", "--state", "tf/terraform.tfstate", "--out", ".")
		w.says(w.refuses(applyArgs()...), "already exists and is not this stack's")
		w.account.ResetCalls()
		adopted := w.ok("adopt", "--auto-approve")
		w.says(adopted, "The next plan will be empty", "mill-envoy", "(2 nodes)", "launch configuration")
		w.equal("writes beyond tags", w.writesBeyondTags(), []string{})
		w.equal("what exists", slices.DeleteFunc(w.inventory(), isLock), made)
		// The cluster, three groups, two roles, a profile, a template and two security groups.
		w.equal("objects marked", len(w.markedUnder("cluster.mill")), 10)
		w.equal("warnings", w.ok("plan", "--detailed-exitcode").stderr, "")

		// The steps that it prints do work.
		removed := regexp.MustCompile(`(?s)removed \{.*?\n  \}\n`).FindString(adopted.stdout)
		save("tf/main.tf", source[:strings.Index(source, `module "eks"`)]+removed)
		w.says(w.tofuOK("tf", "apply", "-auto-approve"), "0 destroyed")
		w.equal("what exists", slices.DeleteFunc(w.inventory(), isLock), made)
	})

	w.step("exported, it imports with no change", func(w *world) {
		files := w.export()
		w.says(result{stdout: files["HANDOVER.md"]}, "Look for secrets in it")
		w.importsUnchanged(files, "plan")
	})

	w.step("a group that workers share a role with cannot go", func(w *world) {
		text := string(must(os.ReadFile(filepath.Join(w.dir, "berth.hcl")))(w))
		w.write(regexp.MustCompile(`(?s)node_group "tools" \{.*?\n  \}\n`).ReplaceAllString(text, ""))
		w.says(w.refuses(applyArgs()...), "shut the role", tools)
		w.write(text)
	})

	w.step("sizes change in place, and an edit moves only its own group to a template", func(w *world) {
		oldEnvoy, oldSpare, oldTools := instanceIDs(w.fleet(envoy)), instanceIDs(w.fleet(spare)), w.nodeGroup(tools)
		w.edit(`worker_group "envoy" {`, "worker_group \"envoy\" {\n max_size = 5")
		w.edit(`worker_group "spare" {`, "worker_group \"spare\" {\n max_size = 6")
		w.edit(`node_group "tools" {`, "node_group \"tools\" {\n max_pods = 40")
		w.apply("--no-drain")
		w.equal("envoy's sizes", sizes(w.fleet(envoy)), "1/2/5")
		w.equal("instances", slices.Concat(instanceIDs(w.fleet(envoy)), instanceIDs(w.fleet(spare))), slices.Concat(oldEnvoy, oldSpare))
		w.equal("spot pools", *w.fleet(spare).MixedInstancesPolicy.InstancesDistribution.SpotInstancePools, int32(10))

		now, template := w.nodeGroup(tools), w.template(tools)
		if *now.NodegroupArn == *oldTools.NodegroupArn {
			w.Error("the node group got a template without being replaced")
		}
		w.equal("what the node group keeps", []any{*now.NodeRole, *now.ReleaseVersion, now.AmiType, now.Labels, *template.BlockDeviceMappings[0].Ebs.VolumeSize},
			[]any{*oldTools.NodeRole, *oldTools.ReleaseVersion, oldTools.AmiType, oldTools.Labels, int32(100)})
		w.equal("add-ons", must(w.eks.ListAddons(w.Context(), &eks.ListAddonsInput{ClusterName: new("mill")}))(w).Addons, []string{})
	})

	w.step("a destroy that is killed once the cluster has gone still finds its role", func(w *world) {
		w.mustKillAt(afterAWSActs, action("DeleteCluster"), "destroy", "--auto-approve")
		w.destroy(empty)
	})
}

func isLock(item string) bool { return strings.HasPrefix(item, "parameter ") }
