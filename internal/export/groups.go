package export

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"berth/internal/cloud"
	"berth/internal/kind/attach"
	"berth/internal/kind/compute"
	"berth/internal/kind/eks"
	"berth/internal/resource"
)

const fleetNames = "fleet"

// template refers to the latest version only where the group runs that one.
func (b *block) template(idName string, template compute.TemplateRef) {
	b.ref(idName, template.ID)
	b.refIn("version", template.ID, template.Version)
}

// workerGroup has no desired_capacity, so that no apply undoes an autoscaler's work.
func (e *exporter) workerGroup(live compute.LiveGroup) {
	spec, whole := live.Spec, e.Details.Fleets[live.Name]
	r := e.declare(groupsFile, "aws_autoscaling_group", live.Address, live.Name)
	r.text("name", live.Name)
	r.alwaysNumber("min_size", spec.Sizes.Min)
	r.alwaysNumber("max_size", spec.Sizes.Max)
	r.refs("vpc_zone_identifier", spec.Subnets)
	r.text("health_check_type", spec.HealthCheckType)
	r.alwaysNumber("health_check_grace_period", seconds(spec.GracePeriod))
	r.number("max_instance_lifetime", seconds(spec.MaxLifetime))
	r.flag("protect_from_scale_in", spec.ProtectFromScaleIn)
	r.flag("capacity_rebalance", aws.ToBool(whole.CapacityRebalance))
	r.number("default_instance_warmup", cloud.Int(whole.DefaultInstanceWarmup))
	r.text("placement_group", aws.ToString(whole.PlacementGroup))
	r.texts("suspended_processes", slices.Sorted(slices.Values(spec.Suspended)))
	r.texts("enabled_metrics", slices.Sorted(slices.Values(spec.Metrics)))
	if !slices.Equal(spec.TerminationPolicies, []string{"Default"}) {
		r.texts("termination_policies", spec.TerminationPolicies)
	}
	var classic, targetGroups []string
	for _, pool := range spec.Fleet.Pools {
		if pool.Classic() {
			classic = append(classic, string(pool))
		} else {
			targetGroups = append(targetGroups, string(pool))
		}
	}
	r.refsIn("load_balancers", classicNames, classic)
	r.refs("target_group_arns", targetGroups)

	if policy := whole.InstanceMaintenancePolicy; policy != nil {
		maintenance := r.add("instance_maintenance_policy")
		maintenance.alwaysNumber("min_healthy_percentage", cloud.Int(policy.MinHealthyPercentage))
		maintenance.alwaysNumber("max_healthy_percentage", cloud.Int(policy.MaxHealthyPercentage))
	}
	switch {
	case spec.LaunchConfiguration != "":
		r.text("launch_configuration", spec.LaunchConfiguration)
	case whole.MixedInstancesPolicy == nil:
		r.add("launch_template").template("id", spec.Template)
	default:
		mixed := r.add("mixed_instances_policy")
		share := mixed.add("instances_distribution")
		share.alwaysNumber("on_demand_base_capacity", spec.OnDemandBase)
		share.alwaysNumber("on_demand_percentage_above_base_capacity", spec.OnDemandPercent)
		share.text("spot_allocation_strategy", spec.SpotStrategy)
		share.text("spot_max_price", aws.ToString(cloud.Value(whole.MixedInstancesPolicy.InstancesDistribution).SpotMaxPrice))
		launch := mixed.add("launch_template")
		launch.add("launch_template_specification").template("launch_template_id", spec.Template)
		for _, given := range compute.Overrides(whole) {
			override := launch.add("override")
			override.text("instance_type", aws.ToString(given.InstanceType))
			override.text("weighted_capacity", aws.ToString(given.WeightedCapacity))
		}
	}
	r.tagsBy(live.Tags, func(b *block, tags resource.Tags) {
		for _, key := range tags.Keys() {
			b.fleetTag(spec.Fleet, key)
		}
	})
	r.providerOnly("force_delete", "force_delete_warm_pool", "ignore_failed_scaling_activities", "wait_for_capacity_timeout")
}

func (b *block) fleetTag(fleet *compute.Fleet, key string) {
	tag := b.add("tag")
	tag.text("key", key)
	tag.alwaysText("value", fleet.Tags[key])
	tag.alwaysFlag("propagate_at_launch", slices.Contains(fleet.Propagated, key))
}

var taintEffects = map[string]string{"NoSchedule": "NO_SCHEDULE", "NoExecute": "NO_EXECUTE", "PreferNoSchedule": "PREFER_NO_SCHEDULE"}

func (e *exporter) nodeGroup(live eks.LiveNodeGroup) {
	spec := live.Spec
	r := e.inCluster(groupsFile, "aws_eks_node_group", live.Address, spec.Cluster, spec.Cluster+":"+live.Name)
	r.yieldsIn(fleetNames, "resources[0].autoscaling_groups[0].name", live.Out.Fleet)
	r.text("node_group_name", live.Name)
	r.ref("node_role_arn", spec.RoleARN)
	r.refs("subnet_ids", spec.Subnets)
	r.texts("instance_types", spec.InstanceTypes)
	if spec.Spot {
		r.text("capacity_type", "SPOT")
	}
	if spec.AMIType != eks.CustomImage {
		r.text("ami_type", spec.AMIType)
	}
	r.text("version", spec.Version)
	r.text("release_version", spec.Release)
	r.textMap("labels", spec.Labels)
	r.tags(live.Tags)
	if spec.Template.ID != "" {
		r.add("launch_template").template("id", spec.Template)
	}
	if ssh := e.Details.NodeGroups[live.ID].RemoteAccess; ssh != nil { // without which the provider would replace the group
		access := r.add("remote_access")
		access.text("ec2_ssh_key", aws.ToString(ssh.Ec2SshKey))
		access.refs("source_security_group_ids", ssh.SourceSecurityGroups)
	}

	scaling := r.add("scaling_config")
	scaling.alwaysNumber("min_size", spec.Sizes.Min)
	scaling.alwaysNumber("max_size", spec.Sizes.Max)
	scaling.alwaysNumber("desired_size", spec.Sizes.Desired)
	scaling.explain("If an autoscaler sets this, add it to lifecycle.ignore_changes.")
	digits, percent := strings.CutSuffix(spec.MaxUnavailable, "%")
	if count, _ := strconv.Atoi(digits); percent {
		r.add("update_config").number("max_unavailable_percentage", count)
	} else {
		r.add("update_config").number("max_unavailable", count)
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Taints)) {
		value, effect, _ := strings.Cut(spec.Taints[key], ":")
		taint := r.add("taint")
		taint.text("key", key)
		taint.text("value", value)
		taint.text("effect", taintEffects[effect])
	}

	for _, key := range without(spec.FleetTags, resource.KeptByOthers).Keys() {
		tag := e.declare(groupsFile, "aws_autoscaling_group_tag", live.Address+"."+lastPart(key), live.Out.Fleet+","+key)
		tag.refIn("autoscaling_group_name", fleetNames, live.Out.Fleet)
		tag.fleetTag(spec.Fleet, key)
	}
}

// attachment has nothing to write: a worker group lists its own, and the
// provider cannot import those of a node group.
func (e *exporter) attachment(live attach.Live) {
	if _, ofNodeGroup := e.references[fleetNames+" "+live.Spec.Fleet]; ofNodeGroup {
		e.warn("%s stays attached, but the provider cannot import that. After the import, add an aws_autoscaling_attachment for it.", live.Address)
	}
}
