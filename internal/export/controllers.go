package export

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"berth/internal/cloud"
	"berth/internal/kind/controlplane"
	"berth/internal/kind/ec2tag"
	"berth/internal/kind/vpc"
	"berth/internal/resource"
)

// selfHosted writes a cluster's parameters, and none of their values: some are
// private keys, and the controllers keep rewriting the others.
func (e *exporter) selfHosted(live controlplane.LiveCluster) {
	for _, part := range slices.Sorted(slices.Values(live.Spec.Parts())) {
		name := controlplane.Path(live.Name) + "/" + part
		r := e.declare(controllersFile, "aws_ssm_parameter", live.Address+"."+part, name)
		r.lookup = &block{e: e, place: r.place}
		r.lookup.text("name", name)
		r.text("name", name)
		r.text("type", string(controlplane.TypeOf(part)))
		r.set("value", source("data."+r.place+".value"))
		r.explain("Whatever it holds now, so that the value stays out of these files.")
		r.tags(live.Tags)
	}
}

func (e *exporter) snapshots(live controlplane.LiveBucket) {
	bucket := e.declare(controllersFile, "aws_s3_bucket", live.Address, live.ID)
	bucket.yields("id", live.ID)
	bucket.mentioned("bucket", live.ID)
	bucket.text("bucket", live.ID)
	bucket.tags(live.Tags)
	if live.Spec.KeepDays == 0 {
		return
	}
	r := e.declare(controllersFile, "aws_s3_bucket_lifecycle_configuration", live.Address, live.ID)
	r.ref("bucket", live.ID)
	rule := r.add("rule")
	rule.text("id", controlplane.ExpiryRule)
	rule.text("status", "Enabled")
	rule.add("filter").alwaysText("prefix", "")
	rule.add("expiration").number("days", live.Spec.KeepDays)
}

func (e *exporter) controllerInterface(live controlplane.LiveInterface) {
	r := e.inEC2(controllersFile, "aws_network_interface", live.Meta)
	r.text("description", controlplane.InterfaceDescription)
	r.ref("subnet_id", live.Spec.Subnet)
	r.texts("private_ips", []string{live.Spec.Address})
	r.refs("security_groups", live.Spec.SecurityGroups)
}

func (e *exporter) etcdVolume(live controlplane.LiveVolume) {
	r := e.inEC2(controllersFile, "aws_ebs_volume", live.Meta)
	r.mentioned("id", live.ID)
	r.text("availability_zone", live.Spec.Zone)
	r.number("size", live.Spec.Size)
	r.text("type", live.Spec.Type)
	r.flag("encrypted", true)
	r.add("lifecycle").flag("prevent_destroy", true)
}

func (e *exporter) controller(live controlplane.LiveController) {
	spec := live.Spec
	r := e.inEC2(controllersFile, "aws_instance", live.Meta)
	r.text("ami", spec.Image)
	r.text("instance_type", spec.InstanceType)
	r.refIn("iam_instance_profile", profileNames, lastPart(spec.ProfileARN))
	r.set("user_data", func() string { return r.writer("user_data").lines(spec.UserData) })
	r.add("primary_network_interface").ref("network_interface_id", spec.Interface)
	for _, disk := range e.Details.Disks {
		if slices.ContainsFunc(disk.Attachments, func(a ec2types.VolumeAttachment) bool {
			return aws.ToString(a.InstanceId) == live.ID && aws.ToString(a.Device) == controlplane.RootDevice
		}) {
			r.tagsBy(ec2tag.Read(disk.Tags), func(b *block, tags resource.Tags) {
				root := b.add("root_block_device")
				root.number("volume_size", cloud.Int(disk.Size))
				root.text("volume_type", string(disk.VolumeType))
				root.flag("encrypted", aws.ToBool(disk.Encrypted))
				root.textMap("tags", tags)
			})
		}
	}
	metadata := r.add("metadata_options")
	metadata.text("http_tokens", "required")
	metadata.number("http_put_response_hop_limit", 1)
	r.providerOnly("user_data_replace_on_change")

	if !spec.Detached {
		r := e.declare(controllersFile, "aws_volume_attachment", live.Address, controlplane.EtcdDevice+":"+spec.Boot.Volume+":"+live.ID)
		r.text("device_name", controlplane.EtcdDevice)
		r.ref("volume_id", spec.Boot.Volume)
		r.ref("instance_id", live.ID)
	}
	if spec.Pool != "" {
		r := e.declare(controllersFile, "aws_lb_target_group_attachment", live.Address, string(spec.Pool)+","+live.ID)
		r.ref("target_group_arn", string(spec.Pool))
		r.ref("target_id", live.ID)
	}
}

// natAccess is an ordinary security group to the provider.
func (e *exporter) natAccess(live controlplane.LiveNATAccess) {
	for _, group := range resource.All(e.Live, e.Kinds.SecurityGroup) {
		if group.ID == live.ID {
			e.securityGroup(vpc.LiveSecurityGroup{Meta: live.Meta, Spec: group.Spec})
		}
	}
}
