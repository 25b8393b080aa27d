package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"berth/sandbox"
)

func TestSelfHostedExample(t *testing.T) {
	w := newKubeWorld(t)
	w.example("self-hosted")
	w.says(w.refuses(applyArgs()...), "berth.hcl", "no hosted zone example.com")
	zone := w.makeHostedZone("example.com", "")
	before := w.inventory()
	applied := w.apply("--verbose")
	controllers, workers := w.controllers(), sorted(instanceIDs(w.fleet("cluster.main.worker_group.general")))
	kubectl := func(w *world, args ...string) []string {
		r := w.start(server.ToolsDir+"/kubectl", args...).wait()
		if r.code != 0 {
			w.Fatalf("kubectl %v: %s", args, r)
		}
		return strings.Fields(r.stdout)
	}

	w.step("balancer and record", func(w *world) {
		ctx := w.Context()
		balancer := must(w.elbv2.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{}))(w).LoadBalancers[0]
		w.equal("the balancer", fmt.Sprintf("%s %s %d", balancer.Type, balancer.Scheme, len(balancer.AvailabilityZones)), "network internet-facing 3")
		crossZone := false
		for _, attribute := range must(w.elbv2.DescribeLoadBalancerAttributes(ctx, &elbv2.DescribeLoadBalancerAttributesInput{LoadBalancerArn: balancer.LoadBalancerArn}))(w).Attributes {
			crossZone = crossZone || *attribute.Key == "load_balancing.cross_zone.enabled" && *attribute.Value == "true"
		}
		w.equal("cross-zone", crossZone, true)
		w.equal("the listeners", w.forwarding(balancer.LoadBalancerArn), []string{
			fmt.Sprint("TCP 443 to 443, TCP check 10s 3/3, client IP true: ", workers),
			fmt.Sprint("TCP 6443 to 6443, TCP check 10s 3/3, client IP false: ", sorted(mapped(controllers, controllerID))),
			fmt.Sprint("TCP 80 to 80, TCP check 10s 3/3, client IP true: ", workers),
		})
		record := must(w.route53.ListResourceRecordSets(ctx, &route53.ListResourceRecordSetsInput{HostedZoneId: &zone, StartRecordName: new("harbour.example.com")}))(w).ResourceRecordSets[0]
		if alias := record.AliasTarget; *record.Name != "harbour.example.com." || !alias.EvaluateTargetHealth || !strings.Contains(*alias.DNSName, *balancer.DNSName) {
			w.Errorf("the record is %s, to %+v", *record.Name, alias)
		}
		w.equal("the endpoint", w.output().Clusters["main"].Endpoint, "https://harbour.example.com:6443")
	})

	w.step("controllers", func(w *world) {
		w.equal("their zones", sorted(mapped(controllers, func(i ec2types.Instance) string { return *i.Placement.AvailabilityZone })), []string{region + "a", region + "b", region + "c"})
		group := func(name string) string { return *w.securityGroup("cluster.main." + name).GroupId }
		own, nodes := group("controllers"), group("workers")
		w.equal("who reaches them", ingress(w.securityGroup("cluster.main.controllers")), sorted([]string{
			"-1/0 from " + own, "tcp/6443 from " + group("load_balancer"), "tcp/6443 from " + nodes, "tcp/10250 from " + nodes, "udp/8472 from " + nodes,
		}))
		if status := w.controllersStatus(); status.Healthy != 3 || !status.Quorum || status.CertificatesExpire == "" {
			w.Errorf("status is %+v", status)
		}
	})

	w.step("secrets", func(w *world) {
		visible := applied.String()
		for _, call := range w.account.Calls() {
			if name := call.Params.Get("Name"); call.Action == "PutParameter" && strings.HasSuffix(name, "/pki") {
				w.equal("the type of "+name, call.Params.Get("Type"), "SecureString")
				continue
			}
			for _, name := range []string{"UserData", "LaunchTemplateData.UserData"} {
				visible += string(must(base64.StdEncoding.DecodeString(call.Params.Get(name)))(w))
			}
			visible += string(call.Body)
		}
		var files map[string]string
		w.check(json.Unmarshal([]byte(w.clusterParameter("harbour/pki")), &files))
		for _, name := range []string{"ca.key", "etcd/ca.key", "front-proxy-ca.key", "sa.key"} {
			if strings.Contains(visible, strings.Split(files[name], "\n")[1][20:44]) || strings.Contains(visible, base64.StdEncoding.EncodeToString([]byte(files[name]))) {
				w.Errorf("%s shows outside its parameter", name)
			}
		}
		if !strings.Contains(visible, "PARAMETERS='/berth-clusters/harbour'") || strings.Contains(visible, w.clusterParameter("harbour/join-token")) {
			w.Error("the user data was not searched, or holds the join token")
		}
	})

	w.step("kubectl", func(w *world) {
		w.ok("kubeconfig")
		w.equal("the nodes", kubectl(w, "get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"), sorted(append(mapped(controllers, controllerID), workers...)))
		var credential struct {
			Status struct{ ExpirationTimestamp time.Time }
		}
		w.check(json.Unmarshal([]byte(w.ok("token").stdout), &credential))
		if left := time.Until(credential.Status.ExpirationTimestamp); left < 5*time.Minute || left > 15*time.Minute {
			w.Errorf("a credential lasts %s", left)
		}
	})

	w.step("a controller goes back to work if another fails while it is leaving", func(w *world) {
		balancer := must(w.elbv2.DescribeLoadBalancers(w.Context(), &elbv2.DescribeLoadBalancersInput{}))(w).LoadBalancers[0].LoadBalancerArn
		targets, repairs := w.forwarding(balancer), make(chan func(), 1)
		defer w.account.Observe(func(call sandbox.Call) {
			if call.Action == "DeregisterTargets" && len(repairs) == 0 {
				repairs <- w.account.SelfHosted().FailController(*controllers[2].InstanceId)
			}
		})()
		w.says(w.fails(applyArgs("--var", "kubernetes=1.36.1")...), *controllers[0].InstanceId+" was left running", *controllers[2].InstanceId+" is unhealthy")
		w.equal("the targets", w.forwarding(balancer), targets)
		w.equal("the cordoned nodes", kubectl(w, "get", "nodes", "--field-selector=spec.unschedulable=true", "-o", "name"), []string{})
		(<-repairs)()
		w.eventually("the other recovers", func() bool { return strings.Contains(w.clusterParameter("harbour/report-3"), `"healthy"`) })
	})

	w.step("an upgrade replaces controllers in turn, and then workers", func(w *world) {
		w.says(w.refuses(applyArgs("--var", "kubernetes=1.34")...), "does not take a cluster back")
		kubectl(w, "create", "configmap", "cargo")
		w.account.ResetCalls()
		defer w.keepsQuorum("harbour", 3)()
		w.apply("--var", "kubernetes=1.36.1")
		w.equal("the slots", mapped(w.controllers(), slotOf), mapped(controllers, slotOf))
		stops := slices.DeleteFunc(w.writes(), func(call string) bool { return !strings.Contains(call, "Terminate") })
		w.equal("the order", slices.Compact(stops), []string{"ec2:TerminateInstances", "autoscaling:TerminateInstanceInAutoScalingGroup"})
		w.eventually("five nodes run the new version", func() bool {
			return slices.Equal(kubectl(w, "get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}"), slices.Repeat([]string{"v1.36.1"}, 5))
		})
		kubectl(w, "get", "configmap", "cargo")
	})

	w.step("destroy", func(w *world) {
		w.putSnapshot("old.db")
		w.says(w.destroy(before), "every etcd snapshot in it")
	})
}

func (w *world) putSnapshot(name string) {
	must(s3.NewFromConfig(w.account.Config(region)).PutObject(w.Context(), &s3.PutObjectInput{Bucket: new(w.controllersStatus().Bucket), Key: &name, Body: strings.NewReader("data")}))(w)
}

func TestSelfHostedLife(t *testing.T) {
	w := newWorld(t)
	network := w.existingNetwork()
	before := w.inventory()
	w.write(network.selfHosted("count = 1\ningress = false\nnetworking = \"none\"", "protect = true"))
	w.apply()
	authorities, lone := w.clusterParameter("edge-main/pki"), w.controllers()
	balancer := must(w.elbv2.DescribeLoadBalancers(w.Context(), &elbv2.DescribeLoadBalancersInput{}))(w).LoadBalancers[0]
	w.equal("the endpoint", w.output().Clusters["main"].Endpoint, "https://"+*balancer.DNSName+":6443")
	w.equal("the balancer", fmt.Sprint(balancer.Scheme, " ", len(w.forwarding(balancer.LoadBalancerArn))), "internal 1")

	w.step("it grows without touching the first", func(w *world) {
		w.edit("count = 1", "count = 3")
		w.apply()
		w.equal("the first controller", controllerID(w.controllers()[0]), controllerID(lone[0]))
	})
	slots := mapped(w.controllers(), slotOf)

	w.step("edits that would lose it are refused", func(w *world) {
		for _, c := range []struct{ old, new, says string }{
			{"count = 3", "count = 1", "does not take members out of etcd"},
			{"count = 3", "count = 3\npod_cidr = \"10.200.0.0/16\"", "pod_cidr"},
			{`"1.35"`, `"1.35.99"`, "no checksums"},
			{`, "` + network.subnets[1] + `"`, "", "cannot move"},
			{"controllers {\ninternal = true\ncount = 3\ningress = false\nnetworking = \"none\"\n}", "# EKS", "cannot become an EKS cluster"},
			{`cluster "main"`, `cluster "other"`, "cluster.main is protected"},
		} {
			other := w.neighbour()
			other.write(network.selfHosted("count = 3\ningress = false\nnetworking = \"none\"", "protect = true"))
			other.edit(c.old, c.new)
			other.says(other.refuses(applyArgs("--allow-delete", "cluster.main")...), c.says)
		}
	})

	w.step("two dead controllers return together, and drift is repaired", func(w *world) {
		running := w.controllers()
		w.terminateControllers(running[0])
		must(w.ec2.StopInstances(w.Context(), &ec2.StopInstancesInput{InstanceIds: []string{*running[1].InstanceId}}))(w)
		eni := running[0].NetworkInterfaces[0].NetworkInterfaceId
		must(w.ec2.DeleteNetworkInterface(w.Context(), &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: eni}))(w)
		must(w.ssm.DeleteParameter(w.Context(), &ssm.DeleteParameterInput{Name: new("/berth-clusters/edge-main/cluster")}))(w)
		must(s3.NewFromConfig(w.account.Config(region)).DeleteBucket(w.Context(), &s3.DeleteBucketInput{Bucket: new(w.controllersStatus().Bucket)}))(w)
		w.eventually("the last one misses them", func() bool { return strings.Contains(w.clusterParameter("edge-main/report-3"), `"unhealthy"`) })
		w.equal("quorum", w.controllersStatus().Quorum, false)
		w.apply()
		w.equal("the slots", mapped(w.controllers(), slotOf), slots)
		w.equal("the survivor", controllerID(w.controllers()[2]), controllerID(running[2]))
	})

	w.step("a roll takes the ailing one first, and stops when another fails", func(w *world) {
		running := w.controllers()
		w.account.SelfHosted().FailController(*running[2].InstanceId)
		w.eventually("it says so", func() bool { return strings.Contains(w.clusterParameter("edge-main/report-3"), `"unhealthy"`) })
		w.edit("count = 3", "count = 3\ninstance_type = \"m7g.large\"")
		remove := w.account.Observe(func(call sandbox.Call) {
			if call.Action == "RegisterTargets" {
				w.account.SelfHosted().FailController(*running[1].InstanceId)
			}
		})
		w.says(w.fails(applyArgs()...), *running[0].InstanceId+" was left running", *running[1].InstanceId+" is unhealthy")
		remove()
		w.equal("the types", mapped(w.controllers(), func(i ec2types.Instance) string { return string(i.InstanceType) }), []string{"m6i.large", "m6i.large", "m7g.large"})
		defer w.keepsQuorum("edge-main", 3)()
		w.mustKillAt(afterAWSActs, action("TerminateInstances"), applyArgs()...)
		w.apply()
		w.equal("the slots", mapped(w.controllers(), slotOf), slots)
	})

	w.step("lost data needs a restore", func(w *world) {
		running := w.controllers()
		w.terminateControllers(running[:2]...)
		for _, slot := range slots[:2] {
			must(w.ec2.DeleteVolume(w.Context(), &ec2.DeleteVolumeInput{VolumeId: new(strings.Fields(slot)[1])}))(w)
		}
		w.says(w.refuses(applyArgs()...), "1 of its 3 etcd volumes left")
		must(w.ssm.PutParameter(w.Context(), &ssm.PutParameterInput{Name: new("/berth-clusters/edge-main/restore"), Value: new("noon.db"), Overwrite: new(true)}))(w)
		w.says(w.fails(applyArgs()...), "there is no such snapshot")
		w.equal("what still runs", len(w.controllers()), 1)
		w.putSnapshot("noon.db")
		w.mustKillAt(afterAWSActs, action("RunInstances"), applyArgs()...)
		w.edit("count = 3", "count = 5")
		w.apply()
		w.equal("healthy controllers", w.controllersStatus().Healthy, 5)
	})

	w.step("lost records start no second etcd, and change no other controller", func(w *world) {
		running := w.controllers()
		w.terminateControllers(running[0])
		must(w.ec2.DeleteVolume(w.Context(), &ec2.DeleteVolumeInput{VolumeId: new(strings.Fields(slotOf(running[0]))[1])}))(w)
		must(w.ssm.DeleteParameter(w.Context(), &ssm.DeleteParameterInput{Name: new("/berth-clusters/edge-main/cluster")}))(w)
		must(w.ssm.RemoveTagsFromResource(w.Context(), &ssm.RemoveTagsFromResourceInput{
			ResourceType: "Parameter", ResourceId: new("/berth-clusters/edge-main/pki"), TagKeys: []string{"berth:etcd"},
		}))(w)
		w.account.PublishImages()
		w.apply()
		now := w.controllers()
		w.equal("the others", mapped(now[1:], controllerID), mapped(running[1:], controllerID))
		if settings := w.controllerUserData(now[0]); !strings.Contains(settings, "FOUNDER='false'") || !strings.Contains(settings, "ERA='1'") {
			w.Errorf("the first controller does not join the others:\n%s", settings)
		}
	})

	w.step("a move changes no instance", func(w *world) {
		running := mapped(w.controllers(), controllerID)
		w.edit(`cluster "main" {`, "moved {\nfrom = cluster.main\nto = cluster.prod\n}\ncluster \"prod\" {")
		w.edit("protect = true", "")
		w.apply()
		w.equal("the controllers", mapped(w.controllers(), controllerID), running)
		w.equal("the authorities", w.clusterParameter("edge-main/pki") == authorities, true)
	})

	w.step("lost authorities are not made again", func(w *world) {
		must(w.ssm.DeleteParameter(w.Context(), &ssm.DeleteParameterInput{Name: new("/berth-clusters/edge-main/pki")}))(w)
		w.says(w.refuses(applyArgs()...), "certificate authorities of cluster.prod are gone")
	})

	w.step("the cluster goes only when allowed, and last", func(w *world) {
		w.write(network.stackIn("edge"))
		w.says(w.refuses(applyArgs()...), "--allow-delete")
		w.mustKillAt(beforeAWSActs, action("DeleteParameter"), applyArgs("--allow-delete", "cluster.prod")...)
		w.equal("what is left but parameters", slices.DeleteFunc(w.inventory(), func(item string) bool { return strings.HasPrefix(item, "parameter ") }), before)
		w.destroy(before)
	})
}

func TestSelfHostedSurvivesKills(t *testing.T) {
	w := newWorld(t)
	before := w.inventory()
	w.write(`
stack {
  name   = "edge"
  region = "eu-west-1"
}
network { zones = ["eu-west-1a", "eu-west-1b"] }
cluster "main" {
  version        = "1.35"
  endpoint_cidrs = ["192.0.2.0/24"]
  controllers {
    count   = 1
    ingress = false
  }
}`)
	puts := func(name string) func(sandbox.Call) bool {
		return func(call sandbox.Call) bool {
			return call.Action == "PutParameter" && strings.HasSuffix(call.Params.Get("Name"), name)
		}
	}
	w.mustKillAt(afterAWSActs, puts("/cluster"), applyArgs()...)
	w.mustKillAt(afterAWSActs, puts("/pki"), applyArgs()...)
	authorities := w.clusterParameter("edge-main/pki")
	for _, name := range []string{"CreateBucket", "RunInstances", "AttachVolume"} {
		w.mustKillAt(afterAWSActs, action(name), applyArgs()...)
	}
	w.apply()
	w.equal("the authorities are the first ones", w.clusterParameter("edge-main/pki") == authorities, true)
	counts := census(w.inventory())
	w.equal("instances, volumes and buckets", []int{counts["instance"], counts["volume"], counts["bucket"]}, []int{1, 2, 1})

	nat := *must(w.ec2.DescribeAddresses(w.Context(), &ec2.DescribeAddressesInput{}))(w).Addresses[0].PublicIp
	var admitted []string
	for _, group := range must(w.ec2.DescribeSecurityGroups(w.Context(), &ec2.DescribeSecurityGroupsInput{
		GroupIds: must(w.elbv2.DescribeLoadBalancers(w.Context(), &elbv2.DescribeLoadBalancersInput{}))(w).LoadBalancers[0].SecurityGroups,
	}))(w).SecurityGroups {
		admitted = append(admitted, ingress(group)...)
	}
	w.equal("who reaches the API", sorted(admitted), sorted([]string{"tcp/6443 from 192.0.2.0/24", "tcp/6443 from " + nat + "/32"}))

	w.mustKillAt(afterAWSActs, action("TerminateInstances"), "destroy", "--auto-approve")
	w.destroy(before)
}

func TestEKSClusterCannotBecomeSelfHosted(t *testing.T) {
	w := newWorld(t)
	network := w.existingNetwork()
	w.write(network.stackIn("edge") + `cluster "main" { version = "1.35" }`)
	w.ok(applyArgs()...)
	w.write(network.selfHosted("", ""))
	w.says(w.refuses(applyArgs("--allow-delete", "cluster.main")...), "cannot become self-hosted")
}
