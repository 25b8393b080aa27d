package model

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"berth/internal/config"
	"berth/internal/kind/controlplane"
	"berth/internal/kind/iam"
	"berth/internal/kind/lb"
	"berth/internal/kube"
	"berth/internal/resource"
	"berth/internal/selfhosted/boot"
	"berth/internal/selfhosted/release"
)

const (
	snapshotDays = 30
	// flannel is the value of networking for the CNI that Berth installs.
	flannel = "flannel"
)

// selfHostedPlane is a control plane of Berth's own controllers.
type selfHostedPlane struct {
	b *builder
	*cluster
	// live is the cluster in AWS, or nil.
	live *controlplane.LiveCluster
	// have is its record, and recorded its etcd's.
	have     controlplane.ClusterSpec
	recorded controlplane.Progress
	// progress is what this apply starts from: a new era, if it restores.
	progress controlplane.Progress
	// wanted is the cluster's spec, but for what only apply can learn.
	wanted controlplane.ClusterSpec

	handle             *resource.Handle[controlplane.ClusterSpec, controlplane.ClusterRef]
	balancer           *resource.Handle[lb.BalancerSpec, lb.BalancerRef]
	pools              map[int]*targetGroup // by port
	controllerFirewall *securityGroup
	nodeFirewall       *securityGroup
	slots              []*slot

	// wired is done when the API's name and ports lead to the controllers' pool.
	wired []resource.Node
	// healthy is done when every controller is up to date and serving.
	healthy resource.Node
}

func (b *builder) addSelfHosted(c *cluster) *selfHostedPlane {
	p := &selfHostedPlane{b: b, cluster: c, live: resource.Find(b.Live, b.Kinds.SelfHosted, c.Address())}
	c.plane = p
	p.readRecords()
	p.wanted = controlplane.ClusterSpec{Count: c.Controllers.Count, PodCIDR: c.Controllers.PodCIDR, Networking: c.Controllers.Networking}
	p.chooseRelease()
	p.chooseImage()
	p.chooseServiceCIDR()
	p.checkPodRange()
	if p.live == nil { // a running cluster may have had the quota raised
		checkControllerSecurityGroups(&b.Problems, c.Cluster)
	}
	p.checkSurvives()
	p.addFirewalls()
	p.addEntrance()

	declared := b.declare(c.Address(), c.Block, c.Tags, protection(c.Protect))
	declared.Name, declared.NameWritten = c.Name, c.Written("name")
	p.handle = resource.Add(b.Graph, b.Kinds.SelfHosted, declared, func(r *resource.Refs, _ *controlplane.LiveCluster) controlplane.ClusterSpec {
		spec := p.wanted
		spec.VPC, spec.Endpoint = b.network.vpc(r), p.host(r)
		return spec
	})
	p.wired = append(p.wired, resource.Add(b.Graph, b.Kinds.Snapshots, b.declare(controlplane.BucketAddress(c.Address()), c.Block, c.Tags),
		func(r *resource.Refs, _ *controlplane.LiveBucket) controlplane.BucketSpec {
			return controlplane.BucketSpec{Name: p.handle.Out(r).Bucket, KeepDays: snapshotDays}
		}))
	p.addControllers()
	return p
}

// readRecords lets running controllers speak for records that are lost or out of
// date. Otherwise a cluster could be taken for a new one, and get a second etcd.
func (p *selfHostedPlane) readRecords() {
	if p.live == nil {
		return
	}
	p.liveName, p.have, p.recorded = p.live.Name, p.live.Spec, controlplane.ReadProgress(p.live.Tags)
	p.progress = p.recorded
	for _, controller := range resource.Owned(p.b.Live, p.b.Kinds.Controller) {
		if !resource.Within(controller.Address, p.Address()) {
			continue
		}
		p.progress = p.progress.Seeing(controller.Spec)
		if spec := controller.Spec; p.have.Version == "" {
			p.have.Version, p.have.ServiceCIDR = spec.Boot.Version, spec.Boot.ServiceCIDR
			p.have.Image, p.have.Arch = spec.Image, string(config.ArchOf(spec.InstanceType))
		}
	}
}

// host is the name by which everything reaches the API.
func (p *selfHostedPlane) host(r *resource.Refs) string {
	if p.wanted.DNSName != "" {
		return p.wanted.DNSName
	}
	name := p.balancer.Out(r).DNSName
	if resource.IsUnknown(name) {
		return name
	}
	return strings.ToLower(name) // kubeadm takes no capitals
}

func (p *selfHostedPlane) name(r *resource.Refs) string { return p.handle.Out(r).Name }

func (p *selfHostedPlane) endpoint(r *resource.Refs) kube.Endpoint {
	return selfHostedEndpoint(p.handle.Out(r), p.b.File.Stack.Region)
}

func selfHostedEndpoint(ref controlplane.ClusterRef, region string) kube.Endpoint {
	authority, _ := base64.StdEncoding.DecodeString(ref.Authority) // a bad one fails the connection
	return kube.Endpoint{
		Cluster: ref.Name, Region: region, ID: ref.ARN, SelfHosted: true,
		Server: fmt.Sprintf("https://%s:%d", ref.Endpoint, controlplane.APIPort), CertificateAuthority: authority,
	}
}

func (p *selfHostedPlane) securityGroups(r *resource.Refs) []string {
	return []string{p.nodeFirewall.Out(r).ID}
}

func (p *selfHostedPlane) parameterARN(part string) string {
	return controlplane.ParameterARN(p.b.AWS, controlplane.Path(p.liveName)+"/"+part)
}

// nodePolicies denies the secrets outright, because common policies such as
// AmazonSSMManagedInstanceCore may read every parameter.
func (p *selfHostedPlane) nodePolicies(*resource.Refs) ([]string, map[string]string) {
	arn := func(name string) string { return controlplane.ParameterARN(p.b.AWS, name) }
	return nil, map[string]string{"join": iam.Policy(
		iam.Statement{Effect: "Allow", Action: []string{"ssm:GetParameter"}, Resource: []string{p.parameterARN(controlplane.TokenParameter)}},
		iam.Statement{Effect: "Deny", Action: []string{"ssm:*"}, Resource: []string{arn(controlplane.Root + "/*/" + controlplane.PKIParameter)}},
		// Leave to read a path is leave to read all below it, whatever is denied there.
		iam.Statement{Effect: "Deny", Action: []string{"ssm:GetParametersByPath"}, Resource: []string{arn("/"), arn(controlplane.Root), arn(controlplane.Root + "/*")}},
	)}
}

func (p *selfHostedPlane) controllerPolicy(r *resource.Refs) string {
	token := p.parameterARN(controlplane.TokenParameter)
	return iam.Policy(
		iam.Statement{Effect: "Allow", Action: []string{"ssm:GetParameter"}, Resource: []string{p.parameterARN(controlplane.PKIParameter), token}},
		iam.Statement{Effect: "Allow", Action: []string{"ssm:PutParameter"}, Resource: []string{p.parameterARN(controlplane.ReportPrefix + "*"), token}},
		iam.Statement{Effect: "Allow", Action: []string{"s3:GetObject", "s3:PutObject"}, Resource: []string{"arn:" + p.b.AWS.Partition + ":s3:::" + p.handle.Out(r).Bucket + "/*"}},
		iam.Statement{Effect: "Allow", Action: []string{"ec2:DescribeInstances"}, Resource: []string{"*"}},
	)
}

func (p *selfHostedPlane) admit(role *nodeRole) []resource.Node {
	isUsers := strings.HasPrefix(role.address, p.Address()+".existing_role.")
	if isUsers && resource.Find(p.b.Live, p.b.Kinds.Profile, role.address+".instance_profile") == nil {
		p.b.Problems.Warn(role.at, "Berth does not change "+role.liveARN+", and workers join with a token that it must be able to read",
			fmt.Sprintf("Allow it ssm:GetParameter on %s, and deny it %s.", p.parameterARN(controlplane.TokenParameter), p.parameterARN(controlplane.PKIParameter)))
	}
	return []resource.Node{p.healthy}
}

func (p *selfHostedPlane) bootNode(r *resource.Refs, version string, arch config.Arch) boot.Node {
	domain := cmp.Or(map[string]string{"aws-cn": "amazonaws.com.cn", "aws-eusc": "amazonaws.eu"}[p.b.AWS.Partition], "amazonaws.com")
	return boot.Node{
		Cluster: p.liveName, Region: p.b.File.Stack.Region, AWSDomain: domain, Parameters: controlplane.Path(p.liveName),
		Endpoint: p.handle.Out(r).Endpoint, Version: version, Arch: string(arch),
	}
}

func (p *selfHostedPlane) userData(r *resource.Refs, g *group) string {
	version, _ := p.releaseOf(g.Group)
	// checkGroups has reported a release that is not known.
	text, _ := workerOf(g.Group, p.bootNode(r, version, g.Arch), p.handle.Out(r).Authority).Render()
	return text
}

func workerOf(g *config.Group, node boot.Node, authority string) boot.Worker {
	worker := boot.Worker{
		Node: node, Authority: authority, Labels: g.Labels, MaxPods: g.MaxPods, KubeletExtraArgs: g.KubeletExtraArgs,
		PreUserdata: g.PreUserdata, AdditionalUserdata: g.AdditionalUserdata,
	}
	for _, taint := range g.Taints {
		worker.Taints = append(worker.Taints, taint.Key+"="+taint.Value+":"+taint.Effect)
	}
	return worker
}

// releaseOf gives a group the controllers' release unless it is held back. Then it
// keeps the patch that its template has, so that a newer Berth rolls nothing.
func (p *selfHostedPlane) releaseOf(g *config.Group) (string, bool) {
	running := p.wanted.Version
	if release.Minor(g.Version) != release.Minor(running) {
		running = ""
		if template := resource.Find(p.b.Live, p.b.Kinds.Template, templateAddress(g)); template != nil && !p.b.UpdateImages {
			running = boot.ReadSettings(template.Spec.Node.UserData)["VERSION"]
		}
	}
	return release.Resolve(g.Version, running)
}

func (p *selfHostedPlane) records(r *resource.Refs) resource.Tags {
	if kept := p.handle.Kept(r); kept != nil {
		return kept.Tags
	}
	return nil
}

func (p *selfHostedPlane) setRecords(ctx context.Context, records resource.Tags) error {
	return p.b.Kinds.SelfHosted.Tag(ctx, resource.Meta{Name: p.name(nil)}, records, nil)
}

// keepsItsKind refuses an edit that would swap one kind of cluster for the other.
func (b *builder) keepsItsKind(c *cluster) bool {
	other, cause, fix := b.Kinds.SelfHosted.Traits(), "is self-hosted, and cannot become an EKS cluster", "Put the controllers block back. "
	at := c.Block
	if c.Controllers != nil {
		other, cause, fix = b.Kinds.Cluster.Traits(), "is an EKS cluster, and cannot become self-hosted", "Remove the controllers block. "
		at = c.Controllers.Block
	}
	holdsData := c.Controllers == nil && slices.ContainsFunc(resource.Owned(b.Live, b.Kinds.EtcdVolume),
		func(volume controlplane.LiveVolume) bool { return resource.Within(volume.Address, c.Address()) })
	if holdsData || len(b.Live.At(other, c.Address())) > 0 {
		b.Problems.Error(at, c.Address()+" "+cause, fix+b.Kinds.SelfHosted.Traits().SideBySide)
		return false
	}
	return true
}
