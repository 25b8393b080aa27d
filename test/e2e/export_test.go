package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
)

const exportDir = "out"

// exported holds the text of an export's files, by name.
type exported map[string]string

func (e exported) all() (text string) {
	for _, file := range e {
		text += file
	}
	return text
}

func (w *world) export(flags ...string) exported {
	w.Helper()
	before := len(w.writes())
	w.ok(append([]string{"export", "terraform", "--out", exportDir}, flags...)...)
	w.equal("what export wrote to AWS", w.writes()[before:], []string(nil))
	files := exported{}
	for _, entry := range must(os.ReadDir(filepath.Join(w.dir, exportDir)))(w) {
		files[entry.Name()] = string(must(os.ReadFile(filepath.Join(w.dir, exportDir, entry.Name())))(w))
	}
	return files
}

var (
	rawID   = regexp.MustCompile(`"(vpc|subnet|sg|igw|nat|eipalloc|rtb|lt|eni|vol|i)-[0-9a-f]{8,}"|"arn:aws:iam::\d+:(role|instance-profile)/berth|"arn:aws:elasticloadbalancing:`)
	ignored = regexp.MustCompile(`(?m)^\s*ignore_(?:changes = (\[[^]]*])|(\w+))`)
	// providerOnly are the settings that AWS knows nothing of.
	providerOnly = []string{"force_delete", "force_delete_warm_pool", "ignore_failed_scaling_activities", "wait_for_capacity_timeout", "user_data_replace_on_change"}
	// madeByAWS matches what comes with a VPC, a group or a balancer, and Berth's own lock and markers.
	madeByAWS = regexp.MustCompile(`^(instance|volume|interface) |^(autoscaling-group|instance-profile) eks-|^parameter /berth/|^dns-record TXT `)
)

// importsAll checks an export against everything that has appeared in the account,
// and has OpenTofu compare it with AWS.
func (w *world) importsAll(files exported, before []string, clusters int, tofuArgs ...string) {
	w.Helper()
	missing := slices.DeleteFunc(w.inventory(), func(item string) bool {
		id := strings.TrimSuffix(item[strings.LastIndex(item, " ")+1:], ".")
		return slices.Contains(before, item) || madeByAWS.MatchString(item) || strings.Contains(files["imports.tf"], id)
	})
	// A VPC has a route table and a security group, an EKS cluster a security group, and a node group a copy of its template.
	want := map[string]int{"route-table": 1, "security-group": 1 + clusters}
	if n := len(w.nodeGroups()); n > 0 {
		want["launch-template"] = n
	}
	w.equal(fmt.Sprint("what is not imported, ", missing), census(missing), want)

	for name, text := range files {
		if id := rawID.FindString(text); id != "" && name != "imports.tf" {
			w.Errorf("%s has %s, where a reference belongs", name, id)
		}
		for _, match := range ignored.FindAllStringSubmatch(text, -1) {
			for _, setting := range regexp.MustCompile(`\w+`).FindAllString(match[1]+match[2], -1) {
				if !slices.Contains(providerOnly, setting) {
					w.Errorf("%s ignores %s", name, setting)
				}
			}
		}
	}
	w.importsUnchanged(files, tofuArgs...)
}

func (w *world) importsUnchanged(files exported, tofuArgs ...string) {
	w.Helper()
	w.tofuOK(exportDir, "fmt", "-check")
	w.tofuOK(exportDir, "init")
	resources := strings.Count("\n"+files.all(), "\nresource \"") - strings.Count(files["berth_override.tf"], "\nresource \"")
	w.says(w.tofuOK(exportDir, tofuArgs...), fmt.Sprintf("Plan: %d to import, 0 to add, 0 to change, 0 to destroy.", resources))
}

func TestExportOfGroups(t *testing.T) {
	w := newWorld(t)
	before := w.inventory()
	w.example("groups")
	w.says(w.refuses("export", "terraform", "--out", exportDir), "owns nothing")
	w.says(w.refuses("export", "pulumi", "--out", exportDir), "berth export terraform --out DIR")
	w.ok(applyArgs()...)

	w.step("no file is overwritten, and none is left from the attempt", func(w *world) {
		mine := filepath.Join(w.dir, "taken", "network.tf")
		w.check(os.Mkdir(filepath.Dir(mine), 0o700))
		w.check(os.WriteFile(mine, []byte("# mine\n"), 0o600))
		w.says(w.refuses("export", "terraform", "--out", "taken"), "network.tf already exists")
		w.equal("the file", string(must(os.ReadFile(mine))(w)), "# mine\n")
		w.equal("files", len(must(os.ReadDir(filepath.Dir(mine)))(w)), 1)
	})
	// What runs is exported, although the file no longer has it.
	w.write("stack {\n name = \"shop\"\n region = \"eu-west-1\"\n}\n")
	files := w.export()
	w.equal("add-ons", strings.Count(files["clusters.tf"], `resource "aws_eks_addon"`), 3)
	w.importsAll(files, before, 1, "plan")
}

func TestExportOfBlueGreen(t *testing.T) {
	w := newWorld(t)
	w.makeHostedZone("example.com", "")
	before := w.inventory()
	w.example("blue-green")
	w.edit(`on_ready = ["kubectl", "apply", "-f", "app.yaml"]`, "") // it needs Kubernetes, and leaves nothing to export
	w.ok(applyArgs()...)
	w.importsAll(w.export(), before, 1, "plan")
}

func TestExportOfSelfHosted(t *testing.T) {
	w := newWorld(t)
	w.makeHostedZone("example.com", "")
	before := w.inventory()
	w.example("self-hosted")
	w.ok(applyArgs()...)
	files := w.export()
	for _, kind := range []string{"aws_instance", "aws_ebs_volume", "aws_volume_attachment", "aws_network_interface", "aws_lb_target_group_attachment"} {
		w.equal(kind, strings.Count(files["controllers.tf"], `resource "`+kind+`"`), 3)
	}
	keys := *must(w.ssm.GetParameter(w.Context(), &ssm.GetParameterInput{Name: new("/berth-clusters/harbour/pki"), WithDecryption: new(true)}))(w).Parameter.Value
	for _, run := range regexp.MustCompile(`[A-Za-z0-9+/]{60}`).FindAllString(keys, -1) {
		if strings.Contains(files.all(), run) {
			w.Fatalf("the export holds part of the cluster's keys: %s", run)
		}
	}
	w.importsAll(files, before, 0, "plan")

	running := slices.DeleteFunc(w.inventory(), func(item string) bool { return strings.Contains(item, "_berth.") })
	w.mustKillAt(afterAWSActs, action("RemoveTagsFromResource"), "release", "cluster.main", "--auto-approve")
	w.says(w.refuses("destroy", "--auto-approve"), "an earlier release of cluster.main did not finish")
	w.ok("release", "cluster.main", "--auto-approve")
	w.says(w.refuses("destroy", "--auto-approve"), "berth release network")
	w.ok("release", "network", "--auto-approve")
	w.equal("still marked", w.marked(), map[string]string{})
	w.says(w.refuses("export", "terraform", "--out", "again"), "owns nothing")
	w.equal("what runs", w.inventory(), running)
}

func TestExportOfProduction(t *testing.T) {
	w := newKubeWorld(t)
	flags := []string{"--var", "operators_role_arn=" + w.makeTeamRole("/", "operators"), "--var", "developers_role_arn=" + w.makeTeamRole("/", "developers")}
	before := w.inventory()
	w.example("production")
	w.ok(applyArgs(flags...)...)
	w.importsAll(w.export(flags...), before, 1, "plan")
}

const awkwardStack = `
variable "token" { sensitive = true }
variable "office" { sensitive = true }

stack {
  name   = "odd"
  region = "eu-west-1"
}

cluster "main" {
  version        = "1.35"
  endpoint_cidrs = [var.office]

  worker_group "web" {
    public_ip       = true
    enabled_metrics = ["GroupMinSize"]
    pre_userdata    = "echo \"$${HOME}\" %%%%{x} \\\nEOT\nlogin ${var.token}\n"
    tags            = { "for" = "a b", owner = var.token }
    volume "/dev/xvdb" { size = 10 }
  }

  # This script is not ASCII, so it travels in base64, and the token with it.
  worker_group "packed" {
    pre_userdata = "echo é ${var.token}"
  }

  node_group "1st" {
    capacity_type   = "spot"
    max_unavailable = "50%%"
    taints          = { gpu = "true:NoSchedule" }
  }
}

load_balancer "old" {
  type    = "classic"
  targets = { "main.web" = 100 }
  listener {
    port        = 80
    target_port = 30080
  }
}

load_balancer "app" {
  type    = "application"
  targets = { "main.web" = 90, "main.1st" = 10 }
  listener {
    port            = 443
    protocol        = "HTTPS"
    certificate_arn = %q
    target_port     = 30443
    health_check { path = "/healthz" }
  }
}
`

func TestLeavingForOpenTofu(t *testing.T) {
	w := newWorld(t)
	const token, office = "hunter2-9f8e7d", "81.2.69.0/24"
	w.write(fmt.Sprintf(awkwardStack, w.makeCertificate("odd.example.com")))
	w.env = append(w.env, "BERTH_VAR_token="+token, "BERTH_VAR_office="+office)
	before := w.inventory()
	w.ok(applyArgs()...)

	w.says(w.refuses("export", "terraform", "--out", exportDir, "--var", "token=a-newer-one"), "run berth apply and then export again")
	files := w.export()
	packed := *w.template("cluster.main.worker_group.packed").UserData
	for _, secret := range []string{token, office, packed, base64.StdEncoding.EncodeToString([]byte("#!/bin/bash\necho é " + token))[:40]} {
		if strings.Contains(files.all(), secret) {
			w.Errorf("the export holds %q", secret)
		}
	}
	w.says(result{stdout: files["groups.tf"]}, "login ${var.token}", "user_data = var.secret_1")
	w.says(result{stdout: files["HANDOVER.md"]}, "cluster.main.node_group.1st.target_group", "stays attached")

	w.env = append(w.env, "TF_VAR_token="+token, "TF_VAR_office="+office, "TF_VAR_secret_1="+packed)
	writes := len(w.writes())
	w.importsAll(files, before, 1, "apply", "-auto-approve")
	w.equal("what the import wrote to AWS", w.writes()[writes:], []string(nil))

	running := w.inventory()
	for _, command := range regexp.MustCompile(`(?m)^ +berth (release \S+)$`).FindAllStringSubmatch(files["HANDOVER.md"], -1) {
		w.ok(append(strings.Fields(command[1]), "--auto-approve")...)
	}
	w.check(os.Remove(filepath.Join(w.dir, exportDir, "berth_override.tf")))
	w.check(os.Remove(filepath.Join(w.dir, exportDir, "imports.tf")))
	w.tofuOK(exportDir, "plan", "-detailed-exitcode")
	w.write("stack {\n name = \"odd\"\n region = \"eu-west-1\"\n}\n")
	w.says(w.refuses("export", "terraform", "--out", "again"), "owns nothing")
	w.equal("what runs", w.inventory(), running)
}
