// Package adopt takes over what someone else made, and says what the file means
// for it from then on: a setting that is not written keeps its running value,
// and no node is replaced until the user changes a setting of its group.
package adopt

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsiam "github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"berth/internal/cloud"
	"berth/internal/config"
	"berth/internal/kind/compute"
	"berth/internal/kind/eks"
	"berth/internal/kind/iam"
	"berth/internal/resource"
)

// targetedEntry is in a group's record once one of the file's balancers has it as a target.
const targetedEntry = "targets"

// Effective is a file as it applies to a stack that has adopted something.
type Effective struct {
	// File has the running value in place of each built-in one.
	File *config.File
	// Records holds the tags that adopted clusters should have, by address.
	Records map[string]resource.Tags
	Groups  map[string]*Group
	// ForeignWorkers holds, by a cluster's address, its worker groups that are not the
	// stack's. They are read only when one of its node groups has left the file.
	ForeignWorkers map[string][]*Running
}

// Group is an adopted group, and what the file asks of it.
type Group struct {
	*Running
	// OnOwnTemplate means that it has moved to Berth's template already.
	OnOwnTemplate bool
	// Asked names the edits for which nodes must be replaced.
	Asked []string
	// Waiting is what differs but has not been asked for.
	Waiting []Difference
	// Unseen names the scripts and flags that the user data which it keeps does not show.
	Unseen []string
	// Impossible is what was asked for and cannot be done.
	Impossible []Difference
	// NewUserData means that Berth writes it. Otherwise it stays as it is.
	NewUserData bool
	// LosesUserData means that Berth's is about to replace someone else's.
	LosesUserData bool
	// Before and After are its record now, and once the file has been applied.
	Before, After resource.Tags
}

// Effective reads the stack's adopted clusters and groups. With none, the file is returned as it is.
func (a Account) Effective(ctx context.Context, file *config.File) (*Effective, error) {
	e := &Effective{File: file, Records: map[string]resource.Tags{}, Groups: map[string]*Group{}, ForeignWorkers: map[string][]*Running{}}
	clusters, err := resource.ListOwned(ctx, a.Scope, a.Kinds.Cluster)
	if err != nil || !slices.ContainsFunc(clusters, func(c eks.LiveCluster) bool { return c.Tags.Adopted() || c.Tags[TagAdoptedGroups] != "" }) {
		return e, err
	}
	e.File = new(*file)
	e.File.Clusters = slices.Clone(file.Clusters)
	for i, written := range file.Clusters {
		at := slices.IndexFunc(clusters, func(c eks.LiveCluster) bool { return c.Address == written.Address() })
		if at < 0 || written.Controllers != nil {
			continue
		}
		e.File.Clusters[i] = new(*written)
		if err := a.settleCluster(ctx, e, e.File.Clusters[i], clusters[at]); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func (a Account) settleCluster(ctx context.Context, e *Effective, c *config.Cluster, live eks.LiveCluster) error {
	if live.Tags.Adopted() {
		r := readRecord(live.Tags)
		reconcile(clusterSettings, c, clusterSettingsOf(live.Spec), c.Written, r)
		e.Records[c.Address()] = r.tags()
		if err := a.settleNetwork(ctx, &e.File.Network, live); err != nil {
			return err
		}
	}
	c.Groups = cloud.Map(c.Groups, func(g *config.Group) *config.Group { return new(*g) })
	settled, err := cloud.Each(ctx, c.Groups, func(ctx context.Context, g *config.Group) ([]*Group, error) {
		copies, err := a.copiesAt(ctx, g, live)
		if err != nil || len(copies) == 0 || !copies[0].Tags.Adopted() {
			return nil, err
		}
		adopted, err := a.settleGroup(ctx, e.File, g, copies)
		return []*Group{adopted}, err
	})
	for _, adopted := range settled {
		e.Groups[adopted.Address] = adopted
	}
	if err == nil {
		e.ForeignWorkers[c.Address()], err = a.foreignWorkers(ctx, c, live)
	}
	return err
}

func (a Account) foreignWorkers(ctx context.Context, c *config.Cluster, live eks.LiveCluster) ([]*Running, error) {
	managed, err := resource.ListOwned(ctx, a.Scope, a.Kinds.NodeGroup)
	if err != nil || !slices.ContainsFunc(managed, func(old eks.LiveNodeGroup) bool {
		return old.Spec.Cluster == live.Name && !slices.ContainsFunc(c.Groups, func(g *config.Group) bool { return g.Address == old.Address })
	}) {
		return nil, err
	}
	groups, err := a.groupsWhere(ctx, live, func(m resource.Meta) bool { return m.Address == "" && mayBeWorkerOf(live.Name, m) })
	return slices.DeleteFunc(groups, func(r *Running) bool { return r.Worker == nil || !r.joins(live.Name) }), err
}

// settleNetwork lets a file with no network mean the cluster's, and not a new one.
func (a Account) settleNetwork(ctx context.Context, network *config.Network, live eks.LiveCluster) error {
	if len(network.Settings) > 0 || network.Existing() {
		return nil
	}
	own, err := resource.ListOwned(ctx, a.Scope, a.Kinds.VPC)
	if err != nil || len(own) > 0 {
		return err
	}
	source := network.Source
	*network, err = a.networkOf(ctx, live.Spec)
	network.Source = source
	return err
}

// copiesAt describes what is at a group's address: the newest that works comes first.
func (a Account) copiesAt(ctx context.Context, g *config.Group, in eks.LiveCluster) ([]*Running, error) {
	copies, err := a.groupsWhere(ctx, in, func(m resource.Meta) bool { return m.Address == g.Address && m.Tags.Adopted() })
	slices.SortFunc(copies, func(a, b *Running) int {
		return cmp.Or(cmp.Compare(len(a.Broken), len(b.Broken)), b.Created.Compare(a.Created))
	})
	return copies, err
}

// groupsWhere describes those of the region's Auto Scaling groups, and of a cluster's node groups, that match.
func (a Account) groupsWhere(ctx context.Context, in eks.LiveCluster, matches func(resource.Meta) bool) ([]*Running, error) {
	workers, err := resource.List(ctx, a.Scope, a.Kinds.Group)
	if err != nil {
		return nil, err
	}
	managed, err := resource.List(ctx, a.Scope, a.Kinds.NodeGroup)
	if err != nil {
		return nil, err
	}
	var reads []func() (*Running, error)
	for _, live := range workers {
		if matches(live.Meta) {
			reads = append(reads, func() (*Running, error) { return a.worker(ctx, live) })
		}
	}
	for _, live := range managed {
		if live.Spec.Cluster == in.Name && matches(live.Meta) {
			reads = append(reads, func() (*Running, error) { return a.nodeGroup(ctx, live, in) })
		}
	}
	return cloud.Each(ctx, reads, func(_ context.Context, read func() (*Running, error)) ([]*Running, error) {
		running, err := read()
		return []*Running{running}, err
	})
}

// says reports whether the file has a say in a group's setting. The version follows the cluster's.
func says(g *config.Group) func(string) bool {
	return func(name string) bool {
		return g.Written(name) || name == "version" || name == "launch_template_version" && g.OwnTemplate()
	}
}

// pinTemplate resolves $Latest and $Default, so that a new version counts as an edit.
func (a Account) pinTemplate(ctx context.Context, g *config.Group) error {
	if !g.OwnTemplate() {
		return nil
	}
	launch, err := a.template(ctx, compute.TemplateRef{ID: g.LaunchTemplateID, Version: g.LaunchTemplateVersion})
	g.LaunchTemplateVersion = launch.Template.Version
	return err
}

func targeted(file *config.File, g *config.Group) bool {
	for _, balancer := range file.LoadBalancers {
		for _, listener := range balancer.Listeners {
			if slices.ContainsFunc(listener.Targets, func(t config.Target) bool { return t.Group.Address == g.Address }) {
				return true
			}
		}
	}
	return false
}

func (a Account) settleGroup(ctx context.Context, file *config.File, g *config.Group, copies []*Running) (*Group, error) {
	adopted := &Group{Running: copies[0]}
	templates, err := resource.ListOwned(ctx, a.Scope, a.Kinds.Template)
	if err != nil {
		return nil, err
	}
	adopted.OnOwnTemplate = slices.ContainsFunc(templates, func(t compute.LiveTemplate) bool {
		return t.ID == adopted.Launch.Template.ID && t.Address == g.Address+".launch_template"
	})
	if err := a.pinTemplate(ctx, g); err != nil {
		return nil, err
	}
	running, err := a.comparable(ctx, g, adopted.Running)
	if err != nil {
		return nil, err
	}
	r := readRecord(adopted.Tags)
	adopted.Before = r.tags()
	writtenImage, writtenPools := g.AMIID != "", slices.Concat(g.LoadBalancers, g.TargetGroupARNs)
	differences := reconcile(settingsOf(g.Kind), g, running, says(g), r)
	if !writtenImage && adopted.Settings.AMIID == "" {
		g.AMIID = "" // one of EKS's images is kept by its pin, so that an upgrade moves it
	}
	adopted.derive(g, copies)

	bootChanges := g.OS != running.OS && !g.OwnTemplate() || g.Kind == config.NodeGroup && (g.AMIID == "") != (running.AMIID == "")
	askedForBoot := false
	for _, d := range differences {
		opensPorts := (d.Setting == "load_balancers" || d.Setting == "target_group_arns") && !adopted.OnOwnTemplate && !g.OwnTemplate() &&
			len(resource.Missing(writtenPools, slices.Concat(adopted.Settings.LoadBalancers, adopted.Settings.TargetGroupARNs))) > 0
		switch {
		case d.reach == never && (d.asked || d.Setting == "iam_role_arn"):
			adopted.Impossible = append(adopted.Impossible, d)
		case d.asked && (d.reach != inPlace || opensPorts):
			adopted.Asked, askedForBoot = append(adopted.Asked, d.Setting), askedForBoot || d.reach == newUserData
		case d.Setting == "disk_type" && adopted.Managed != nil && adopted.Launch.Template.ID == "": // EKS does not say which it chose
		case d.reach != inPlace:
			adopted.Waiting = append(adopted.Waiting, d)
		}
	}
	if written := map[bool]string{true: g.Name}[g.Written("name")]; g.Name != adopted.Name && written != adopted.Tags[resource.TagName] {
		adopted.Asked = append(adopted.Asked, "name")
	}
	if targeted(file, g) && r[targetedEntry] == "" && !g.OwnTemplate() {
		adopted.Asked, r[targetedEntry] = append(adopted.Asked, targetedEntry), "1"
	}
	// These two say only what happens if the group is, or comes to be, on Berth's template.
	adopted.NewUserData = r[userDataEntry] != "" || askedForBoot || bootChanges || adopted.Launch.Node.UserData == ""
	adopted.LosesUserData = adopted.NewUserData && r[userDataEntry] == "" && adopted.Launch.Node.UserData != ""
	if adopted.NewUserData && len(adopted.Asked) > 0 {
		r[userDataEntry] = "1"
	}
	if !adopted.NewUserData {
		adopted.Unseen = unseenIn(adopted.Launch.Node.UserData, g)
	}
	adopted.After = r.tags()
	return adopted, nil
}

// comparable is what runs, without what the file could not be expected to repeat.
func (a Account) comparable(ctx context.Context, g *config.Group, r *Running) (*config.Group, error) {
	running := r.Settings
	unkept := func(live, written []string) []string {
		return slices.DeleteFunc(slices.Clone(live), func(id string) bool { return r.Tags.HadAtAdoption(id) && !slices.Contains(written, id) })
	}
	running.SecurityGroupIDs = unkept(r.Launch.Node.SecurityGroups, g.SecurityGroupIDs)
	running.LoadBalancers, running.TargetGroupARNs = unkept(running.LoadBalancers, g.LoadBalancers), unkept(running.TargetGroupARNs, g.TargetGroupARNs)
	running.Version, running.AMIID = cmp.Or(running.Version, g.Version), r.Launch.Node.Image
	if g.AMIID == "" && r.Settings.AMIID == "" {
		running.AMIID = ""
	}
	withoutHandWritten(&running, g)
	if len(g.IAMPolicyARNs) == 0 {
		return &running, nil
	}
	input := &awsiam.ListAttachedRolePoliciesInput{RoleName: new(iam.NameIn(running.IAMRoleARN))}
	attached, err := cloud.All(ctx, awsiam.NewListAttachedRolePoliciesPaginator(a.AWS.IAM(), input),
		func(page *awsiam.ListAttachedRolePoliciesOutput) []iamtypes.AttachedPolicy {
			return page.AttachedPolicies
		})
	running.IAMPolicyARNs = resource.Missing(g.IAMPolicyARNs, resource.Missing(g.IAMPolicyARNs,
		cloud.Map(attached, func(policy iamtypes.AttachedPolicy) string { return aws.ToString(policy.PolicyArn) })))
	return &running, cloud.IgnoreNotFound(err)
}

// derive works out again what the loader derived from built-in values.
func (adopted *Group) derive(g *config.Group, copies []*Running) {
	running := adopted.Settings
	if !g.Written("max_size") {
		g.MaxSize = max(g.MaxSize, g.MinSize, map[bool]int{true: g.DesiredSize}[g.Written("desired_size")])
	}
	if !g.Written("min_size") {
		g.MinSize = min(g.MinSize, g.MaxSize, map[bool]int{true: g.DesiredSize, false: g.MinSize}[g.Written("desired_size")])
	}
	if !g.Written("ami_type") && len(g.InstanceTypes) > 0 {
		first := g.InstanceTypes[0]
		g.Arch, g.Variant = config.ArchOf(first), config.VariantOf(first)
		if slices.ContainsFunc(running.InstanceTypes, func(old string) bool { return config.ArchOf(old) == g.Arch && config.VariantOf(old) == g.Variant }) {
			g.Variant = cmp.Or(running.Variant, g.Variant)
		}
		g.AMIType = config.AMITypeOf(g.OS, g.Arch, g.Variant)
	}
	// Balancers that it came with follow it through a replacement, even one that is half done.
	for _, each := range copies {
		kept := func(written, live []string) []string {
			return slices.Concat(written, slices.DeleteFunc(resource.Missing(live, written), func(id string) bool { return !adopted.Tags.HadAtAdoption(id) }))
		}
		g.LoadBalancers, g.TargetGroupARNs = kept(g.LoadBalancers, each.Settings.LoadBalancers), kept(g.TargetGroupARNs, each.Settings.TargetGroupARNs)
	}
}
