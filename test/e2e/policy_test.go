package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"berth/sandbox"
)

// policy prints the policy for the file as it now is.
func (w *world) policy(flags ...string) (policy iamPolicy) {
	w.Helper()
	before := len(w.account.Calls())
	text := w.ok(append([]string{"policy"}, flags...)...).stdout
	w.check(json.Unmarshal([]byte(text), &policy))
	w.equal("the calls of berth policy", len(w.account.Calls())-before, 0)
	if size := len(strings.Join(strings.Fields(text), "")); size > 10240 {
		w.Errorf("the policy has %d characters", size)
	}
	return policy
}

// under runs commands and reports each call that a policy does not allow. The
// commands must do without the resources that end in an optional suffix.
func (w *world) under(policy iamPolicy, commands func(), optional ...string) {
	w.Helper()
	var mu sync.Mutex
	asked, denied := 0, map[string]question{}
	defer w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
		questions := w.questionsFor(call)
		mu.Lock()
		defer mu.Unlock()
		for _, q := range questions {
			if asked++; policy.allows(q) {
				continue
			}
			if slices.ContainsFunc(optional, func(suffix string) bool { return strings.HasSuffix(q.resource, suffix) }) {
				return sandbox.Deny(call)
			}
			denied[q.action] = q
		}
		return nil
	})()
	commands()
	mu.Lock()
	defer mu.Unlock()
	for _, action := range slices.Sorted(maps.Keys(denied)) {
		w.Errorf("the policy does not allow %s on %s, with %v", action, denied[action].resource, denied[action].keys)
	}
	if asked == 0 {
		w.Error("no call was judged")
	}
}

func (w *world) setVariable(name, value string) { w.env = append(w.env, "BERTH_VAR_"+name+"="+value) }

func (w *world) makeRoleFor(service, name string) string {
	trust := fmt.Sprintf(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":%q},"Action":"sts:AssumeRole"}]}`, service)
	return *must(w.iam.CreateRole(w.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust}))(w).Role.Arn
}

// policyStories prepares each example, and returns a change to it with the calls
// that show it to have rolled or shifted.
var policyStories = map[string]func(*world) (change func() (flags []string), calls []string){
	"groups": func(w *world) (func() []string, []string) {
		n := w.existingNetwork()
		w.makeClassicBalancer("grpc", n.subnets, w.makeSecurityGroup(n.vpc, "grpc"), 30443, 30443)
		w.makeClassicBalancer("a1b2c3", n.subnets, w.makeSecurityGroup(n.vpc, "k8s-elb-a1b2c3", ec2types.Tag{Key: new("kubernetes.io/cluster/shop-main"), Value: new("owned")}),
			30080, 30080, elbtypes.Tag{Key: new("kubernetes.io/cluster/shop-main"), Value: new("owned")})
		w.setVariable("vpc_id", n.vpc)
		w.setVariable("subnet_ids", hclList(n.subnets...))
		w.setVariable("grpc_load_balancers", hclList("grpc"))
		return func() []string {
			w.edit("c5.xlarge", "c5.large")
			w.edit(`team = "platform"`, `owner = "platform"`)
			return nil
		}, []string{"TerminateInstanceInAutoScalingGroup", "DeregisterInstancesFromLoadBalancer", "UntagRole"}
	},
	"own-template": func(w *world) (func() []string, []string) {
		n, ctx := w.existingNetwork(), w.Context()
		must(w.ec2.CreateKeyPair(ctx, &ec2.CreateKeyPairInput{KeyName: new("ops"), KeyType: ec2types.KeyTypeEd25519}))(w)
		id := must(w.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
			LaunchTemplateName: new("hardened"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{InstanceType: "c5.large"},
		}))(w).LaunchTemplate.LaunchTemplateId
		w.setVariable("vpc_id", n.vpc)
		w.setVariable("subnet_ids", hclList(n.subnets...))
		w.setVariable("launch_template_id", *id)
		w.setVariable("key_name", "ops")
		w.setVariable("bastion_security_group_id", w.makeSecurityGroup(n.vpc, "bastion"))
		w.edit(`name   = "lab"`, `name = "lab"
  iam_path = "/platform/"
  permissions_boundary = "arn:aws:iam::aws:policy/PowerUserAccess"`)
		return func() []string {
			must(w.ec2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
				LaunchTemplateId: id, LaunchTemplateData: &ec2types.RequestLaunchTemplateData{InstanceType: "c5.xlarge"},
			}))(w)
			w.edit(`"t3.medium"`, `"t3.large"`)
			w.edit(`labels                  = { image = "hardened" }`, `tags = { image = "hardened" }`)
			return nil
		}, []string{"UpdateNodegroupVersion", "DeleteNodegroup", "CreateTags"}
	},
	"blue-green": func(w *world) (func() []string, []string) {
		w.makeHostedZone("example.com", "")
		w.setVariable("pause", "0s")
		w.edit("dns_zone ", "deregistration_delay = \"0s\"\n dns_zone ")
		w.edit(`["kubectl", "apply", "-f", "app.yaml"]`, `null`) // there is no Kubernetes here
		return func() []string {
			w.setVariable("live", "green")
			return []string{"--allow-delete", "cluster.blue"}
		}, []string{"ModifyListener", "DeleteCluster"}
	},
	"production": func(w *world) (func() []string, []string) {
		w.setVariable("operators_role_arn", w.makeRoleFor("ec2.amazonaws.com", "operators"))
		w.setVariable("developers_role_arn", w.makeRoleFor("ec2.amazonaws.com", "developers"))
		return func() []string {
			w.edit(`"1.35"`, `"1.36"`)
			w.edit("AmazonEKSEditPolicy", "AmazonEKSViewPolicy")
			w.edit(`["api", "audit", "authenticator"]`, "null")
			w.edit("= 90", "= null")
			w.edit(`nat  = "per_zone"`, "")
			return nil
		}, []string{"UpdateClusterVersion", "UpdateNodegroupVersion", "DisassociateAccessPolicy", "DeleteRetentionPolicy", "ReplaceRoute"}
	},
	"self-hosted": func(w *world) (func() []string, []string) {
		w.makeHostedZone("example.com", "")
		return func() []string {
			w.edit("count    = 3", "count = 3\ndisk_size = 77")
			return nil
		}, []string{"TerminateInstances", "AttachVolume"}
	},
}

func TestPolicyCoversEveryExample(t *testing.T) {
	t.Parallel()
	examples, err := os.ReadDir(filepath.Join("..", "..", "examples"))
	if err != nil {
		t.Fatal(err)
	}
	for _, example := range examples {
		if !example.IsDir() {
			continue
		}
		t.Run(example.Name(), func(t *testing.T) {
			// IRSA annotates a ServiceAccount, so that example needs Kubernetes.
			w := newWorldWith(t, sandbox.AccountOptions{NoKube: example.Name() != "production"})
			story := policyStories[example.Name()]
			if story == nil {
				t.Fatal("add this example to policyStories")
			}
			w.example(example.Name())
			change, calls := story(w)

			w.under(w.policy("--read-only"), func() { w.ok("plan") })
			w.under(w.policy(), func() { w.ok(applyArgs()...) })
			var flags []string
			w.under(w.policy("--read-only"), func() {
				w.ok("status")
				w.ok("output")
				w.ok("kubeconfig", "--out", "kubeconfig")
				flags = change()
				w.ok("plan")
			}, "/pki")
			w.account.ResetCalls()
			w.under(w.policy(), func() { w.ok(applyArgs(append(flags, "--no-drain")...)...) })
			for _, call := range calls {
				if !slices.ContainsFunc(w.account.Calls(), action(call)) {
					w.Errorf("the change made no call to %s", call)
				}
			}
			if example.Name() == "production" { // a file's policy deletes what has left the file
				w.write("stack {\n name = \"bank\"\n region = \"eu-west-1\"\n}\n")
			}
			w.under(w.policy(), func() { w.ok("destroy", "--auto-approve") })
		})
	}
}

func TestPolicyCoversAdoptAndRelease(t *testing.T) {
	w := newWorld(t)
	c := w.makeLegacyCluster("API")
	w.makeNodeRole("machines")
	w.makeLegacyWorkers(c, "legacy-web", "machines", 1, w.makeSecurityGroup(c.vpc, "machines"))
	w.write(legacyFile("shop", "1.35", `worker_group "web" { instance_types = ["c5.large"] }`))
	w.under(w.policy("--adopt"), func() {
		w.ok("adopt", "--auto-approve")
		w.ok("release", "cluster.main", "--auto-approve")
		w.ok("adopt", "--auto-approve")
	})
	w.under(w.policy("--read-only"), func() { w.planEmpty() })
	w.edit(`"c5.large"`, `"c5.xlarge"`)
	w.under(w.policy("--adopt"), func() {
		w.ok(applyArgs("--no-drain")...)
		w.ok("destroy", "--auto-approve")
	})
}

func TestPolicyStopsAtTheStack(t *testing.T) {
	w := newWorld(t)
	w.example("groups")
	policy := w.policy()
	here := question{}.with("aws:RequestedRegion", region)
	ours, theirs := map[string]string{"berth:stack": "shop"}, map[string]string{"berth:stack": "shop-staging"}
	vpc, cluster := "arn:aws:ec2:eu-west-1:1:vpc/vpc-1", "arn:aws:eks:eu-west-1:1:cluster/shop-staging-main"
	for _, c := range []struct {
		question
		allowed bool
	}{
		{here.as("ec2:DeleteVpc").on(vpc, ours), true},
		{here.as("ec2:DeleteVpc").on(vpc, nil), false},
		{here.as("ec2:DeleteVpc").on(vpc, theirs), false},
		{here.as("ec2:DeleteVpc").on(vpc, ours).with("aws:RequestedRegion", "us-east-1"), false},
		{here.as("ec2:CreateTags").on(vpc, nil).making(ours), false},
		{here.as("ec2:CreateVpc").on(vpc, nil), false},
		{here.as("eks:DeleteCluster").on(cluster, theirs), false},
		{here.as("eks:TagResource").on(cluster, theirs).making(ours), false},
		{here.as("iam:AttachRolePolicy").on("arn:aws:iam::1:role/admin", nil), false},
		{here.as("iam:PassRole").on("arn:aws:iam::1:role/admin", nil).with("iam:PassedToService", "ec2.amazonaws.com"), false},
		{here.as("ssm:PutParameter").on("arn:aws:ssm:eu-west-1:1:parameter/berth/other/lock", nil), false},
	} {
		if policy.allows(c.question) != c.allowed {
			w.Errorf("%v: want allowed = %v", c.question, c.allowed)
		}
	}

	var split struct{ Policies []json.RawMessage }
	w.check(json.Unmarshal([]byte(w.ok("policy", "--split").stdout), &split))
	w.equal("the managed policies", len(split.Policies), 2)

	w.edit(`stack {`, "variable \"account\" {\n  default = \"123456789012\"\n  sensitive = true\n}\nstack {\n  account_id = var.account")
	r := w.ok("policy")
	if w.says(r, "sensitive variable"); strings.Contains(r.String(), "123456789012") {
		w.Errorf("the sensitive value shows:\n%s", r)
	}
}
