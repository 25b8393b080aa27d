package export

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"berth/internal/cloud"
	"berth/internal/kind/compute"
	"berth/internal/kind/ec2tag"
)

// template writes the latest version as AWS describes it. One that was adopted, or
// edited by hand, holds more than Berth's own, and any difference would roll nodes.
func (e *exporter) template(live compute.LiveTemplate) {
	version, node := e.Details.Templates[live.ID], live.Spec.Node
	data := cloud.Value(version.LaunchTemplateData)
	r := e.inEC2(groupsFile, "aws_launch_template", live.Meta)
	r.yieldsIn(live.ID, "latest_version", live.Out.Version)
	r.text("name", live.Name)
	r.text("description", aws.ToString(version.VersionDescription))
	r.text("image_id", node.Image)
	r.text("instance_type", node.InstanceType)
	r.text("key_name", node.KeyName)
	r.givenFlag("ebs_optimized", data.EbsOptimized)
	r.flag("disable_api_stop", aws.ToBool(data.DisableApiStop))
	r.flag("disable_api_termination", aws.ToBool(data.DisableApiTermination))
	r.text("instance_initiated_shutdown_behavior", string(data.InstanceInitiatedShutdownBehavior))
	r.refs("vpc_security_group_ids", data.SecurityGroupIds)
	r.texts("security_group_names", data.SecurityGroups)
	for _, eni := range data.NetworkInterfaces {
		r.add("network_interfaces").networkInterface(eni)
	}
	if node.UserData != "" {
		written := e.Secrets.UserData[strings.TrimSuffix(live.Address, ".launch_template")]
		r.set("user_data", func() string { return r.writer("user_data").userData(node.UserData, written) })
		if live.Spec.EditedByHand {
			e.warn("Berth did not write the user data of %s. Look for secrets in it before you commit %s.", live.Address, groupsFile)
		}
	}
	if strings.HasPrefix(node.ProfileARN, "arn:") {
		r.add("iam_instance_profile").ref("arn", node.ProfileARN)
	} else if node.ProfileARN != "" {
		r.add("iam_instance_profile").refIn("name", profileNames, node.ProfileARN)
	}
	for _, mapping := range data.BlockDeviceMappings {
		r.add("block_device_mappings").deviceMapping(mapping)
	}
	r.instanceOptions(data)
	r.purchaseOptions(data)
	// These keep Berth's tags: dropping them takes a new version, and so new nodes.
	for _, tags := range data.TagSpecifications {
		specification := r.add("tag_specifications")
		specification.text("resource_type", string(tags.ResourceType))
		specification.textMap("tags", ec2tag.Read(tags.Tags))
	}
}

func (b *block) networkInterface(eni types.LaunchTemplateInstanceNetworkInterfaceSpecification) {
	b.alwaysNumber("device_index", cloud.Int(eni.DeviceIndex))
	b.number("network_card_index", cloud.Int(eni.NetworkCardIndex))
	b.text("interface_type", aws.ToString(eni.InterfaceType))
	b.text("description", aws.ToString(eni.Description))
	b.givenFlag("associate_public_ip_address", eni.AssociatePublicIpAddress)
	b.givenFlag("delete_on_termination", eni.DeleteOnTermination)
	b.ref("subnet_id", aws.ToString(eni.SubnetId))
	b.number("ipv4_prefix_count", cloud.Int(eni.Ipv4PrefixCount))
	b.number("ipv6_address_count", cloud.Int(eni.Ipv6AddressCount))
	b.refs("security_groups", eni.Groups)
}

func (b *block) deviceMapping(mapping types.LaunchTemplateBlockDeviceMapping) {
	b.text("device_name", aws.ToString(mapping.DeviceName))
	b.text("virtual_name", aws.ToString(mapping.VirtualName))
	b.text("no_device", aws.ToString(mapping.NoDevice))
	if disk := mapping.Ebs; disk != nil {
		ebs := b.add("ebs")
		ebs.number("volume_size", cloud.Int(disk.VolumeSize))
		ebs.text("volume_type", string(disk.VolumeType))
		ebs.number("iops", cloud.Int(disk.Iops))
		ebs.number("throughput", cloud.Int(disk.Throughput))
		ebs.text("snapshot_id", aws.ToString(disk.SnapshotId))
		ebs.givenFlag("encrypted", disk.Encrypted)
		ebs.text("kms_key_id", aws.ToString(disk.KmsKeyId))
		ebs.givenFlag("delete_on_termination", disk.DeleteOnTermination)
	}
}

func (b *block) instanceOptions(data types.ResponseLaunchTemplateData) {
	if options := data.MetadataOptions; options != nil {
		metadata := b.add("metadata_options")
		metadata.text("http_endpoint", string(options.HttpEndpoint))
		metadata.text("http_tokens", string(options.HttpTokens))
		metadata.number("http_put_response_hop_limit", cloud.Int(options.HttpPutResponseHopLimit))
		metadata.text("http_protocol_ipv6", string(options.HttpProtocolIpv6))
		metadata.text("instance_metadata_tags", string(options.InstanceMetadataTags))
	}
	if options := data.Monitoring; options != nil {
		b.add("monitoring").givenFlag("enabled", options.Enabled)
	}
	if options := data.Placement; options != nil {
		placement := b.add("placement")
		placement.text("group_name", aws.ToString(options.GroupName))
		placement.text("availability_zone", aws.ToString(options.AvailabilityZone))
		placement.text("tenancy", string(options.Tenancy))
	}
	if options := data.CpuOptions; options != nil {
		cpu := b.add("cpu_options")
		cpu.number("core_count", cloud.Int(options.CoreCount))
		cpu.number("threads_per_core", cloud.Int(options.ThreadsPerCore))
	}
	if options := data.EnclaveOptions; options != nil {
		b.add("enclave_options").givenFlag("enabled", options.Enabled)
	}
	if options := data.MaintenanceOptions; options != nil {
		b.add("maintenance_options").text("auto_recovery", string(options.AutoRecovery))
	}
	if options := data.PrivateDnsNameOptions; options != nil {
		names := b.add("private_dns_name_options")
		names.text("hostname_type", string(options.HostnameType))
		names.flag("enable_resource_name_dns_a_record", aws.ToBool(options.EnableResourceNameDnsARecord))
		names.flag("enable_resource_name_dns_aaaa_record", aws.ToBool(options.EnableResourceNameDnsAAAARecord))
	}
}

func (b *block) purchaseOptions(data types.ResponseLaunchTemplateData) {
	// The provider reads a credit option only for the types that take one.
	if options := data.CreditSpecification; options != nil && strings.HasPrefix(string(data.InstanceType), "t") {
		b.add("credit_specification").text("cpu_credits", aws.ToString(options.CpuCredits))
	}
	if options := data.InstanceMarketOptions; options != nil {
		market := b.add("instance_market_options")
		if market.text("market_type", string(options.MarketType)); options.SpotOptions != nil {
			spot := market.add("spot_options")
			spot.text("max_price", aws.ToString(options.SpotOptions.MaxPrice))
			spot.text("spot_instance_type", string(options.SpotOptions.SpotInstanceType))
			spot.text("instance_interruption_behavior", string(options.SpotOptions.InstanceInterruptionBehavior))
		}
	}
	if options := data.CapacityReservationSpecification; options != nil {
		reservation := b.add("capacity_reservation_specification")
		if reservation.text("capacity_reservation_preference", string(options.CapacityReservationPreference)); options.CapacityReservationTarget != nil {
			target := reservation.add("capacity_reservation_target")
			target.text("capacity_reservation_id", aws.ToString(options.CapacityReservationTarget.CapacityReservationId))
			target.text("capacity_reservation_resource_group_arn", aws.ToString(options.CapacityReservationTarget.CapacityReservationResourceGroupArn))
		}
	}
	for _, licence := range data.LicenseSpecifications {
		b.add("license_specification").text("license_configuration_arn", aws.ToString(licence.LicenseConfigurationArn))
	}
}
