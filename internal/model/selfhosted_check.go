package model

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"berth/internal/config"
	"berth/internal/diag"
	"berth/internal/kind/controlplane"
	"berth/internal/lookup"
	"berth/internal/resource"
	"berth/internal/selfhosted/boot"
	"berth/internal/selfhosted/release"
)

// checkSelfHosted is Check for a self-hosted cluster.
func checkSelfHosted(problems *diag.List, c *config.Cluster) {
	if _, known := release.Resolve(c.Version, ""); !known {
		unknownRelease(problems.Warn, c.At("version"), c.Version)
		return
	}
	checkControllerSecurityGroups(problems, c)
	for _, g := range c.Groups {
		if _, known := release.Resolve(g.Version, ""); !known {
			unknownRelease(problems.Warn, g.At("version"), g.Version)
		}
	}
}

func checkControllerSecurityGroups(problems *diag.List, c *config.Cluster) {
	if len(c.SecurityGroupIDs) > 4 {
		problems.Error(c.At("security_group_ids"), "a controller can have five security groups, and one is Berth's", "List four at most.")
	}
}

// standInWorker renders a worker's user data for checkUserData. An unknown version,
// which is reported elsewhere, gives none.
func standInWorker(c *config.Cluster, g *config.Group) (string, error) {
	version, known := release.Resolve(g.Version, "")
	if !known {
		return "", nil
	}
	return workerOf(g, boot.Node{
		Cluster: c.Name, Region: strings.Repeat("x", 20), AWSDomain: "amazonaws.com.cn", Parameters: controlplane.Path(c.Name),
		Endpoint: strings.Repeat("x", 253), Version: version, Arch: string(config.X86),
	}, strings.Repeat("x", 840)).Render()
}

// nodePrefixBits is the size of the share of pod_cidr that Kubernetes gives each node.
const nodePrefixBits = 24

// checkPodRange warns of nodes that would join and get no addresses for their pods.
func (p *selfHostedPlane) checkPodRange() {
	if p.wanted.Networking != flannel {
		return // another CNI may share out addresses its own way
	}
	pods, nodes := netip.MustParsePrefix(p.wanted.PodCIDR), p.wanted.Count
	for _, g := range p.Groups {
		nodes += g.MaxSize
	}
	// A roll needs room for one more.
	if room := 1 << (nodePrefixBits - pods.Bits()); nodes >= room {
		p.b.Problems.Warn(p.Controllers.At("pod_cidr"), fmt.Sprintf("%s has room for %d nodes, and %s may have %d and more during a roll", pods, room, p.Address(), nodes),
			"Each node takes a /24. Choose a wider pod_cidr, which cannot be changed later, or lower max_size.")
	}
}

// unknownRelease is an error in a plan, and a warning before: as for EKS, a retired
// version does not make the file itself wrong.
func unknownRelease(report func(at hcl.Range, cause, fix string), at hcl.Range, version string) {
	report(at, "this Berth has no checksums for Kubernetes "+version+", so nodes could not verify their downloads",
		"Choose from "+release.Known()+", or upgrade Berth.")
}

// chooseRelease keeps a minor's patch until --update-images, as it would an image.
func (p *selfHostedPlane) chooseRelease() {
	b, at, running := p.b, p.At("version"), p.have.Version
	if b.UpdateImages {
		running = ""
	}
	version, known := release.Resolve(p.Version, running)
	if p.wanted.Version = version; !known {
		unknownRelease(b.Problems.Error, at, cmp.Or(version, p.Version))
		return
	}
	// Until every controller has run a new minor, the way back is still open.
	reached := p.progress.Version
	switch step := release.Minor(version) - release.Minor(reached); {
	case reached == "":
	case step < 0:
		b.Problems.Error(at, fmt.Sprintf("%s runs %s, and Berth does not take a cluster back to %s", p.Address(), reached, p.Version),
			fmt.Sprintf("Write version = %q. %s", reached, b.Kinds.SelfHosted.Traits().SideBySide))
	case step > 1:
		b.Problems.Error(at, fmt.Sprintf("%s runs %s, and Kubernetes upgrades one minor at a time", p.Address(), reached),
			fmt.Sprintf(`Apply version = "1.%d" first.`, release.Minor(reached)+1))
	}
	for _, g := range p.Groups {
		if held, known := p.releaseOf(g); !known {
			unknownRelease(b.Problems.Error, g.At("version"), cmp.Or(held, g.Version))
		}
	}
}

func (p *selfHostedPlane) chooseImage() {
	b, written, have := p.b, p.Controllers, p.have
	selector := lookup.ControllerSelector(p.Cluster)
	switch found, exists := b.Facts.InstanceTypes[written.InstanceType]; {
	case !exists:
		b.Problems.Error(written.At("instance_type"), fmt.Sprintf("there is no instance type %s in %s", written.InstanceType, b.File.Stack.Region),
			"Check the spelling, or choose a type that the region offers.")
	case found.VCPUs < 2:
		b.Problems.Error(written.At("instance_type"), written.InstanceType+" has one vCPU, and a controller needs two", "Choose a larger type.")
	}
	p.wanted.Arch, p.wanted.Image = string(selector.Arch), b.Facts.Releases[selector].ImageID
	if !b.UpdateImages && have.Version == p.wanted.Version && have.Arch == p.wanted.Arch {
		p.wanted.Image = have.Image
	} else if p.wanted.Image == "" {
		b.Problems.Error(written.Block, fmt.Sprintf("Canonical publishes no Ubuntu 24.04 image for %s in %s", selector.Arch, b.File.Stack.Region), "Choose another instance type or region.")
	}
}

func overlaps(block string, others ...string) bool {
	prefix := netip.MustParsePrefix(block) // the loader or EC2 has checked them all
	return slices.ContainsFunc(others, func(other string) bool { return prefix.Overlaps(netip.MustParsePrefix(other)) })
}

// chooseServiceCIDR also checks the ranges against an existing VPC, whose own the
// loader could not know.
func (p *selfHostedPlane) chooseServiceCIDR() {
	b, vpcRanges := p.b, p.b.network.cidrs
	if overlaps(p.wanted.PodCIDR, vpcRanges...) {
		b.Problems.Error(p.Controllers.At("pod_cidr"), fmt.Sprintf("the pods' range, %s, overlaps the VPC (%s)", p.wanted.PodCIDR, strings.Join(vpcRanges, ", ")),
			"Set pod_cidr to a range outside it.")
	}
	p.wanted.ServiceCIDR = cmp.Or(p.ServiceCIDR, p.have.ServiceCIDR)
	for _, block := range []string{"10.96.0.0/16", "172.20.0.0/16", "192.168.0.0/16"} {
		if p.wanted.ServiceCIDR == "" && !overlaps(block, vpcRanges...) && !overlaps(block, p.wanted.PodCIDR) {
			p.wanted.ServiceCIDR = block
		}
	}
	if p.wanted.ServiceCIDR == "" || p.live == nil && overlaps(p.wanted.ServiceCIDR, vpcRanges...) {
		b.Problems.Error(p.At("service_cidr"), fmt.Sprintf("the Services' range overlaps the VPC (%s) or the pods'", strings.Join(vpcRanges, ", ")),
			"Set service_cidr to a range outside both.")
	}
}

// checkSurvives refuses what would lose the cluster's data, or quietly put an
// empty cluster in its place.
func (p *selfHostedPlane) checkSurvives() {
	if p.live != nil && p.live.Tags[resource.TagUnfinished] != "" {
		return // its parts are released, not lost, and the planner says how to go on
	}
	b, have := p.b, p.have
	volumes, count := 0, have.Count
	for _, volume := range resource.Owned(b.Live, b.Kinds.EtcdVolume) {
		if rest, ours := strings.CutPrefix(volume.Address, p.Address()+".controller."); ours {
			number, _ := strconv.Atoi(strings.TrimSuffix(rest, volumeSuffix))
			volumes, count = volumes+1, max(count, number)
		}
	}
	const toStartAgain = "To start again with an empty cluster, remove the block, apply, and put it back."
	path := controlplane.Path(p.liveName)
	switch noSecrets := p.live == nil || slices.Contains(have.Missing, controlplane.PKIParameter); {
	case noSecrets && (volumes > 0 || p.progress.Members > 0):
		b.Problems.Error(p.Block, fmt.Sprintf("the certificate authorities of %s are gone from SSM (%s/%s), and new ones would lock every node out", p.Address(), path, controlplane.PKIParameter),
			"Put the parameter back from a copy, with its tags; each controller has its files in /etc/kubernetes/pki. "+toStartAgain)
	case p.Controllers.Count < count:
		b.Problems.Error(p.Controllers.At("count"), fmt.Sprintf("%s has %d controllers, and Berth does not take members out of etcd", p.Address(), count),
			fmt.Sprintf("Write count = %d. %s", count, b.Kinds.SelfHosted.Traits().SideBySide))
	case have.Restore == "" && p.progress.Members > 0 && volumes <= p.progress.Members/2:
		b.Problems.Error(p.Controllers.Block, fmt.Sprintf("%s has %d of its %d etcd volumes left, too few for a quorum", p.Address(), volumes, p.progress.Members),
			fmt.Sprintf("To restore a snapshot, write its name in s3://%s to the SSM parameter %s/%s, and apply. %s", p.live.Out.Bucket, path, controlplane.RestoreParameter, toStartAgain))
	}
}
