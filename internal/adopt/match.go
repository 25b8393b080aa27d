package adopt

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"berth/internal/cloud"
	"berth/internal/config"
	"berth/internal/diag"
	"berth/internal/kind/eks"
	"berth/internal/resource"
)

// generated is what Terraform appends to a name prefix: a time and a counter. They
// have 26 characters, so any more are the prefix's own, as in web2.
const generated = `-?\d{8}[0-9a-f]{0,18}`

const clusterTagPrefix = "kubernetes.io/cluster/"

// groupsOf describes a cluster's groups, whoever owns them. Names are those of
// Auto Scaling groups to consider although they lack the cluster's tag.
func (a Account) groupsOf(ctx context.Context, in eks.LiveCluster, names ...string) ([]*Running, error) {
	groups, err := a.groupsWhere(ctx, in, func(m resource.Meta) bool {
		isNodeGroup := m.ID != m.Name
		return isNodeGroup || ownedIn(in.Address, m) || mayBeWorkerOf(in.Name, m) || m.Tags[nodeGroupTag] == "" && slices.Contains(names, m.Name)
	})
	return slices.DeleteFunc(groups, func(r *Running) bool { return r.Worker != nil && !ownedIn(in.Address, r.Meta) && !r.joins(in.Name) }), err
}

// nodeGroupTag is on the Auto Scaling group that EKS makes for a node group.
const nodeGroupTag = "eks:nodegroup-name"

func ownedIn(cluster string, m resource.Meta) bool {
	return m.Address != "" && resource.Within(m.Address, cluster)
}

func mayBeWorkerOf(cluster string, m resource.Meta) bool {
	return m.Tags[nodeGroupTag] == "" && (m.Tags[clusterTagPrefix+cluster] != "" || m.Tags["eks:cluster-name"] == cluster)
}

// joins reports whether a worker group's nodes are the cluster's. Where its tags
// leave that open, its user data must have the cluster's whole name.
func (r *Running) joins(cluster string) bool {
	var claimed []string
	for key, value := range r.Tags {
		// People put "shared" on all that a cluster touches, such as a bastion.
		if name, isCluster := strings.CutPrefix(key, clusterTagPrefix); isCluster && value != "shared" {
			claimed = append(claimed, name)
		} else if key == "eks:cluster-name" {
			claimed = append(claimed, value)
		}
	}
	if others := resource.Missing(claimed, []string{cluster}); len(claimed) > 0 && (len(others) == 0 || len(others) == len(claimed)) {
		return len(others) == 0
	}
	return regexp.MustCompile(`(^|[^\w-])` + regexp.QuoteMeta(cluster) + `($|[^\w-])`).MatchString(r.Launch.Node.UserData)
}

// patterns returns the names that a group may have in AWS: first exact ones,
// then those that tools generate.
func patterns(g *config.Group, cluster string) [2]*regexp.Regexp {
	name, label := regexp.QuoteMeta(g.Name), regexp.QuoteMeta(g.Label)
	cluster = regexp.QuoteMeta(cluster)
	exact, suffixed := name, name+generated
	if !g.Written("name") {
		exact = name + "|" + label + "|" + cluster + "-" + label
		suffixed = "(" + exact + ")" + generated + "|eksctl-" + cluster + "-nodegroup-" + label + `-NodeGroup-\w+`
		if g.Kind == config.NodeGroup {
			suffixed += "|" + cluster + "-" + label + "-[a-z]+-[a-z]+" // a pet name
		}
	} else {
		suffixed += "|" + cluster + "-" + name + generated + "|eksctl-" + cluster + "-nodegroup-" + name + `-NodeGroup-\w+`
	}
	return [2]*regexp.Regexp{regexp.MustCompile("^(" + exact + ")$"), regexp.MustCompile("^(" + suffixed + ")$")}
}

func namesOf(groups []*Running) string {
	return strings.Join(cloud.Map(groups, func(r *Running) string { return r.Name }), ", ")
}

// match pairs the file's groups with live ones, and returns the live ones that are left.
// A group with nothing left to be is a new one.
func match(wanted []*config.Group, live []*Running, cluster string, problems *diag.List) (map[*config.Group]*Running, []*Running) {
	matched, refused := map[*config.Group]*Running{}, map[*config.Group]bool{}
	for round := range 2 {
		takenBy := map[*Running]*config.Group{}
		for _, g := range wanted {
			if matched[g] != nil || refused[g] {
				continue
			}
			pattern := patterns(g, cluster)[round]
			found := slices.DeleteFunc(slices.Clone(live), func(r *Running) bool { return r.Settings.Kind != g.Kind || !pattern.MatchString(r.Name) })
			switch {
			case len(found) == 0:
			case len(found) > 1:
				refused[g] = true
				problems.Error(g.At("name"), fmt.Sprintf("%s could be any of %s", g.Address, namesOf(found)), "Give it the whole name of one, as name.")
			case takenBy[found[0]] != nil:
				refused[g] = true
				problems.Error(g.At("name"), fmt.Sprintf("both %s and %s could be %s", takenBy[found[0]].Address, g.Address, found[0].Name), "Give each its whole name, as name.")
			default:
				matched[g], takenBy[found[0]] = found[0], g
			}
		}
		live = slices.DeleteFunc(slices.Clone(live), func(r *Running) bool { return takenBy[r] != nil })
	}
	for _, g := range wanted {
		if matched[g] != nil || refused[g] {
			continue
		}
		pattern := patterns(g, cluster)
		candidates := slices.DeleteFunc(slices.Clone(live), func(r *Running) bool {
			return r.Settings.Kind != g.Kind && !pattern[0].MatchString(r.Name) && !pattern[1].MatchString(r.Name)
		})
		if len(candidates) > 0 {
			choices := cloud.Map(candidates, func(r *Running) string { return fmt.Sprintf("%s (a %s)", r.Name, r.Settings.Kind) })
			problems.Error(g.At("name"), fmt.Sprintf("no running %s is named like %s; %s also has %s", g.Kind, g.Address, cluster, strings.Join(choices, ", ")),
				"If it is one of those, give it that name. If it is new, add it after the adoption.")
		}
	}
	return matched, live
}
