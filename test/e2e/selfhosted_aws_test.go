package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"berth/sandbox"
)

// selfHosted is a cluster in an existing network, behind an internal balancer with no name of its own.
func (n existingNetwork) selfHosted(controllers, rest string) string {
	return n.stackIn("edge") + fmt.Sprintf("cluster \"main\" {\nversion = \"1.35\"\ncontrollers {\ninternal = true\n%s\n}\n%s\n}\n", controllers, rest)
}

// controllers returns the running controllers, in the order of their slots.
func (w *world) controllers() []ec2types.Instance {
	found := slices.DeleteFunc(w.instances(nil), func(i ec2types.Instance) bool {
		return tagsOf(i.Tags)["berth:kind"] != "controller" || i.State.Name != ec2types.InstanceStateNameRunning
	})
	slices.SortFunc(found, func(a, b ec2types.Instance) int {
		return strings.Compare(tagsOf(a.Tags)["berth:address"], tagsOf(b.Tags)["berth:address"])
	})
	return found
}

func controllerID(i ec2types.Instance) string { return *i.InstanceId }

// slotOf is what must outlive a controller: its address and its etcd volume.
func slotOf(i ec2types.Instance) string {
	at := slices.IndexFunc(i.BlockDeviceMappings, func(m ec2types.InstanceBlockDeviceMapping) bool { return *m.DeviceName == "/dev/sdf" })
	return *i.PrivateIpAddress + " " + *i.BlockDeviceMappings[at].Ebs.VolumeId
}

func (w *world) terminateControllers(instances ...ec2types.Instance) {
	must(w.ec2.TerminateInstances(w.Context(), &ec2.TerminateInstancesInput{InstanceIds: mapped(instances, controllerID)}))(w)
}

func (w *world) clusterParameter(name string) string {
	return *must(w.ssm.GetParameter(w.Context(), &ssm.GetParameterInput{Name: new("/berth-clusters/" + name), WithDecryption: new(true)}))(w).Parameter.Value
}

func (w *world) controllerUserData(controller ec2types.Instance) string {
	attribute := must(w.ec2.DescribeInstanceAttribute(w.Context(), &ec2.DescribeInstanceAttributeInput{InstanceId: controller.InstanceId, Attribute: "userData"}))(w)
	return string(must(base64.StdEncoding.DecodeString(*attribute.UserData.Value))(w))
}

// controlPlaneTags lists the tag keys on a cluster's parameters and on every bucket.
func (w *world) controlPlaneTags(cluster string) (keys []string) {
	ctx, store := w.Context(), s3.NewFromConfig(w.account.Config(region))
	for _, part := range []string{"cluster", "pki", "join-token", "restore", "report-1"} {
		input := &ssm.ListTagsForResourceInput{ResourceType: "Parameter", ResourceId: new("/berth-clusters/" + cluster + "/" + part)}
		for _, tag := range must(w.ssm.ListTagsForResource(ctx, input))(w).TagList {
			keys = append(keys, *tag.Key)
		}
	}
	for _, bucket := range must(store.ListBuckets(ctx, &s3.ListBucketsInput{}))(w).Buckets {
		reply, err := store.GetBucketTagging(ctx, &s3.GetBucketTaggingInput{Bucket: bucket.Name})
		if err != nil && strings.Contains(err.Error(), "NoSuchTagSet") {
			continue
		}
		for _, tag := range must(reply, err)(w).TagSet {
			keys = append(keys, *tag.Key)
		}
	}
	return keys
}

type controllersStatus struct {
	Count, Healthy     int
	Quorum             bool
	CertificatesExpire string `json:"certificates_expire"`
	Bucket             string `json:"snapshot_bucket"`
}

func (w *world) controllersStatus() controllersStatus {
	var status struct {
		Clusters map[string]struct{ Controllers controllersStatus }
	}
	w.says(w.ok("status"), "controllers healthy", "quorum", "Certificates expire")
	w.check(json.Unmarshal([]byte(w.ok("status", "--json").stdout), &status))
	return status.Clusters["main"].Controllers
}

// forwarding describes each listener of a balancer with its target group and that group's targets.
func (w *world) forwarding(balancer *string) (lines []string) {
	ctx := w.Context()
	for _, listener := range must(w.elbv2.DescribeListeners(ctx, &elbv2.DescribeListenersInput{LoadBalancerArn: balancer}))(w).Listeners {
		arn := listener.DefaultActions[0].TargetGroupArn
		if forward := listener.DefaultActions[0].ForwardConfig; forward != nil {
			arn = forward.TargetGroups[0].TargetGroupArn
		}
		group := must(w.elbv2.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{TargetGroupArns: []string{*arn}}))(w).TargetGroups[0]
		var targets []string
		for _, target := range must(w.elbv2.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: arn}))(w).TargetHealthDescriptions {
			targets = append(targets, *target.Target.Id)
		}
		preserves := ""
		for _, attribute := range must(w.elbv2.DescribeTargetGroupAttributes(ctx, &elbv2.DescribeTargetGroupAttributesInput{TargetGroupArn: arn}))(w).Attributes {
			if *attribute.Key == "preserve_client_ip.enabled" {
				preserves = aws.ToString(attribute.Value)
			}
		}
		lines = append(lines, fmt.Sprintf("%s %d to %d, %s check %ds %d/%d, client IP %s: %v", listener.Protocol, *listener.Port, *group.Port,
			group.HealthCheckProtocol, *group.HealthCheckIntervalSeconds, *group.HealthyThresholdCount, *group.UnhealthyThresholdCount, preserves, sorted(targets)))
	}
	return sorted(lines)
}

// keepsQuorum fails the test if Berth stops a controller while any other of count is not healthy.
func (w *world) keepsQuorum(cluster string, count int) (stop func()) {
	var mu sync.Mutex
	return w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
		if call.Action != "TerminateInstances" {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		healthy := 0
		for _, controller := range w.controllers() {
			slot := strings.TrimPrefix(tagsOf(controller.Tags)["berth:address"], "cluster.main.controller.")
			report := w.clusterParameter(cluster + "/report-" + slot)
			if id := *controller.InstanceId; id != call.Params.Get("InstanceId.1") && strings.Contains(report, id) && strings.Contains(report, `"healthy"`) {
				healthy++
			}
		}
		if healthy != count-1 {
			w.Errorf("a controller was stopped while only %d others were healthy", healthy)
		}
		return nil
	})
}
