package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"berth/sandbox"
)

// story is a command that the fault tests disturb.
type story struct {
	// setUp brings a new account to where the command starts.
	setUp func(*world)
	args  []string
	// sample is how many cuts an ordinary run makes.
	sample int
	// weather is the one kind of bad weather that an ordinary run gives it, if any.
	weather string
}

const faultsFile = `
variable "disk" { default = 50 }
variable "live" { default = "blue" }
stack {
  name   = "shop"
  region = "eu-west-1"
}
network {
  zones = ["eu-west-1a", "eu-west-1b"]
}
dynamic "cluster" {
  for_each = [var.live]
  labels   = [cluster.value]
  content {
    version = "1.35"
    group_defaults {
      disk_size = var.disk
      ssh_cidrs = ["10.1.0.0/16"]
    }
    worker_group "api" { desired_size = 2 }
    node_group "system" {}
  }
}
load_balancer "edge" {
  dns_zone             = "example.com"
  dns_names            = ["shop.example.com"]
  targets              = { "${var.live}.api" = 50, "${var.live}.system" = 50 }
  deregistration_delay = 0
  listener {
    port        = 80
    target_port = 30080
  }
  shift {
    steps = [50, 100]
    pause = 0
  }
}`

// featuresFile has the kinds that faultsFile lacks. Pod Identity does not reach
// Fargate, so the driver brings an OIDC provider.
const featuresFile = `
	admins             = [%q]
	log_retention_days = 7
	addon "aws-ebs-csi-driver" {}
	node_group "idle" { min_size = 0 }
	service_account "apps/reports" { iam_policy_arns = ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"] }
	fargate_profile "system" {
		selector { namespace = "kube-system" }
	}
}
cluster "own" {
	version = "1.35"
	controllers {
		count    = 1
		internal = true
		ingress  = false
	}`

func stories() map[string]story {
	empty := func(w *world) {
		w.makeHostedZone("example.com", "")
		w.write(faultsFile)
	}
	features := func(w *world) { w.bankWriter()("1.35", featuresFile, w.makeTeamRole("/", "team")) }
	controllers := func(w *world) {
		w.write(`variable "type" { default = "m6i.large" }` + "\n" + w.existingNetwork().selfHosted("ingress = false\ninstance_type = var.type", ""))
	}
	applied := func(write func(*world)) func(*world) {
		return func(w *world) { write(w); w.ok(applyArgs()...) }
	}
	destroy := []string{"destroy", "--auto-approve"}
	return map[string]story{
		"create":           {empty, applyArgs(), 5, slowAndPaged},
		"roll":             {applied(empty), applyArgs("--var", "disk=60", "--no-drain"), 3, slowAndPaged},
		"shift":            {applied(empty), applyArgs("--var", "live=green", "--allow-delete", "cluster.blue"), 3, throttledAndFaulty},
		"destroy":          {applied(empty), destroy, 3, throttledAndFaulty},
		"create features":  {features, applyArgs(), 2, ""},
		"roll controllers": {applied(controllers), applyArgs("--var", "type=m7i.large"), 1, ""},
		"destroy features": {applied(features), destroy, 1, ""},
	}
}

// outcome describes an account without the ids that differ from run to run.
func (w *world) outcome(s story) string {
	if s.args[0] == "apply" {
		w.planEmpty(variableFlags(s.args)...)
	}
	return fmt.Sprint(census(w.inventory()), w.groupStates())
}

func (w *world) groupStates() (states []string) {
	for _, fleet := range must(w.asg.DescribeAutoScalingGroups(w.Context(), nil))(w).AutoScalingGroups {
		var records []string
		for key := range fleetTags(fleet) {
			if strings.HasPrefix(key, "berth:") {
				records = append(records, key)
			}
		}
		disks := map[int32]int{}
		for _, instance := range w.instances(instanceIDs(fleet)) {
			if slices.Contains(instanceIDs(fleet), *instance.InstanceId) {
				disks[*must(w.ec2.DescribeVolumes(w.Context(), &ec2.DescribeVolumesInput{VolumeIds: []string{*instance.BlockDeviceMappings[0].Ebs.VolumeId}}))(w).Volumes[0].Size]++
			}
		}
		states = append(states, fmt.Sprint(fleetTags(fleet)["berth:address"], sizes(fleet), disks, len(fleet.TargetGroupARNs), len(fleet.SuspendedProcesses), sorted(records)))
	}
	return sorted(states)
}

// uncutRun is a story's end when nothing disturbs it.
type uncutRun struct {
	once    sync.Once
	outcome string
	writes  int
}

// uncutRuns holds an *uncutRun by the story's name, since several tests need each.
var uncutRuns sync.Map

// uncut returns the outcome of the undisturbed story, and its number of writes.
func uncut(t *testing.T, name string) (outcome string, writes int) {
	stored, _ := uncutRuns.LoadOrStore(name, &uncutRun{})
	run := stored.(*uncutRun)
	run.once.Do(func() {
		w, s := openWorld(t, sandbox.AccountOptions{NoKube: true}), stories()[name]
		s.setUp(w)
		w.account.ResetCalls()
		w.ok(s.args...)
		run.outcome, run.writes = w.outcome(s), len(w.writes())
	})
	if run.writes == 0 {
		t.Fatalf("the story %q fails even when undisturbed", name)
	}
	return run.outcome, run.writes
}
