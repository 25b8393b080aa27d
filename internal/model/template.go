package model

import (
	"slices"

	"berth/internal/config"
	"berth/internal/kind/compute"
	"berth/internal/resource"
)

func templateAddress(g *config.Group) string { return g.Address + ".launch_template" }

func (b *builder) addTemplate(g *group) {
	c := g.cluster
	image, pinned := b.templateImage(g, resource.Find(b.Live, b.Kinds.Template, templateAddress(g.Group)))
	declared := b.declare(templateAddress(g.Group), g.Block, c.Tags, g.Tags, pinned.tags())
	declared.Name = b.ec2Name(g.Address)

	node := compute.NodeSpec{
		Image: image, KeyName: g.KeyName, Disks: b.disks(g), EBSOptimized: b.ebsOptimized(g), Monitoring: g.Monitoring,
		RequireIMDSv2: true, HopLimit: g.MetadataHopLimit, PlacementGroup: g.PlacementGroup,
		VolumeTags: resource.Merge(resource.Tags{"Name": c.liveName + "-" + g.Label}, b.userTags(g),
			resource.Tags{resource.TagStack: b.File.Stack.Name, resource.TagAddress: g.Address}),
	}
	node.InstanceTags = node.VolumeTags
	if g.PublicIP || g.Written("public_ip") && slices.ContainsFunc(g.subnets, func(s subnet) bool { return s.publicIPs }) {
		node.PublicIP = &g.PublicIP
	}
	// EKS supplies a node group's type, profile and cluster tag itself.
	profile := known("")
	if g.Kind == config.WorkerGroup {
		node.InstanceType = g.InstanceTypes[0]
		node.InstanceTags = resource.Merge(node.InstanceTags, c.ownedTag())
		if profile = known(g.role.keptProfile); g.adopted == nil {
			handle := b.profileFor(g.role)
			profile = func(r *resource.Refs) string { return handle.Out(r).ARN }
		}
	}
	g.template = resource.Add(b.Graph, b.Kinds.Template, declared, func(r *resource.Refs, _ *compute.LiveTemplate) compute.TemplateSpec {
		node := node
		node.ProfileARN, node.UserData = profile(r), c.plane.userData(r, g)
		own := append(c.plane.securityGroups(r), g.firewall.Out(r).ID)
		node.SecurityGroups = slices.Concat(own, resource.Missing(g.SecurityGroupIDs, own))
		return compute.TemplateSpec{Node: node}
	})
	b.afterPlanning(func() {
		b.checkNewUserData(g)
		b.checkImageCanWait(g)
	})
}

func (b *builder) userTags(g *group) resource.Tags {
	return resource.Merge(b.File.Stack.Tags, g.cluster.Tags, g.Tags)
}

// ownedTag is how Kubernetes' AWS controllers know a cluster's instances.
func (c *cluster) ownedTag() resource.Tags {
	return resource.Tags{"kubernetes.io/cluster/" + c.liveName: "owned"}
}

func (b *builder) disks(g *group) []compute.Disk {
	pods := g.Disk
	pods.Device = b.podDevice(g.Group)
	var disks []compute.Disk
	for i, volume := range append([]config.Volume{pods}, g.Volumes...) {
		if i > 0 && volume.Device == pods.Device {
			b.Problems.Error(g.At("volume"), volume.Device+" is the disk that holds pods on this image", "Set it with disk_size and disk_type, or choose another device.")
		}
		disks = append(disks, compute.Disk{
			Device: volume.Device, Size: volume.Size, Type: volume.Type, IOPS: volume.IOPS, Throughput: volume.Throughput,
			Encrypted: true, KMSKeyARN: volume.KMSKeyARN,
		})
	}
	return disks
}

func (b *builder) ebsOptimized(g *group) bool {
	if g.EBSOptimized != nil {
		return *g.EBSOptimized
	}
	return !slices.ContainsFunc(g.InstanceTypes, func(name string) bool { return !b.Facts.InstanceTypes[name].EBSOptimized })
}

// outdated names the settings in which nodes made from a version of a template
// differ from the wanted ones. Instance types are the group's to judge.
func (g *group) outdated(r *resource.Refs, made compute.TemplateRef) []string {
	if made == g.template.Out(r) {
		return nil
	}
	kept := g.template.Kept(r)
	if kept == nil || kept.ID != made.ID {
		return []string{"launch_template"}
	}
	have, listed := kept.Spec.Versions[made.Version]
	if !listed {
		return []string{"launch_template_version"}
	}
	want := g.template.Spec(r).Node
	have.InstanceType = want.InstanceType
	return want.Outdates(have).Settings()
}
