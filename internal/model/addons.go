package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"berth/internal/config"
	"berth/internal/kind/eks"
	"berth/internal/kind/iam"
	"berth/internal/kube"
	"berth/internal/lookup"
	"berth/internal/resource"
)

// addon is an add-on that a cluster should have, written or not.
type addon struct {
	*config.Addon
	address string
	facts   lookup.AddonFacts
	live    *eks.LiveAddon
	// finalVersion is its version once any upgrade is over.
	finalVersion string
	// hasOwnRole means that Berth has made a role for it.
	hasOwnRole bool
}

// everyNode reports whether it is known to be a DaemonSet. Those are content
// with no nodes, and nodes should find them in place.
func (a addon) everyNode() bool {
	return a.Name == eks.CNI || a.Name == eks.KubeProxy || a.Name == eks.PodIdentityAgent
}

func (a addon) pod() pod {
	if a.Name == eks.CoreDNS {
		return coreDNSPod
	}
	return pod{namespace: cmp.Or(a.facts.Namespace, "kube-system")}
}

func (f *features) addonFor(written *config.Addon) addon {
	address := lookup.AddonAddress(f.c.Cluster, written.Name)
	facts, live := f.Facts.Addons[address], resource.Find(f.Live, f.Kinds.Addon, address)
	return addon{written, address, facts, live, facts.Version(written, live, f.c.Version), f.madeRoleFor(address)}
}

func (b *builder) madeRoleFor(addon string) bool {
	return resource.Find(b.Live, b.Kinds.Role, addon+".role") != nil
}

// addAddons follows the service accounts, which may need the agent too.
func (f *features) addAddons() {
	addons := lookup.AddonsOf(f.c.Cluster)
	needsAgent := f.needsAgent || f.othersNeedAgent()
	for _, written := range addons {
		a := f.addonFor(written)
		needsAgent = needsAgent || f.usesPodIdentity(a)
	}
	if needsAgent {
		addons = lookup.WithAddon(addons, f.c.Cluster, eks.PodIdentityAgent)
	}
	// The agent is first, since add-ons with a role wait for it.
	if i := slices.IndexFunc(addons, func(a *config.Addon) bool { return a.Name == eks.PodIdentityAgent }); i >= 0 {
		f.agent = f.addAddon(f.addonFor(addons[i]))
		addons = slices.Delete(addons, i, i+1)
	}
	for _, written := range addons {
		f.addAddon(f.addonFor(written))
	}
}

// usesPodIdentity counts the role that an add-on was adopted with, but only to keep
// an agent: installing one is not part of adopting.
func (f *features) usesPodIdentity(a addon) bool {
	if len(f.addonPolicies(a)) > 0 {
		return !f.onFargate(a)
	}
	return f.staysAsAdopted(a) && len(a.live.Spec.PodIdentities) > 0 && f.hasAgent()
}

func (f *features) staysAsAdopted(a addon) bool {
	return a.keepsRole() && slices.Contains(f.c.Addons, a.Addon)
}

func (f *features) hasAgent() bool {
	return resource.Find(f.Live, f.Kinds.Addon, lookup.AddonAddress(f.c.Cluster, eks.PodIdentityAgent)) != nil
}

// othersNeedAgent keeps our agent for associations that someone else made.
func (f *features) othersNeedAgent() bool {
	return f.hasAgent() &&
		slices.ContainsFunc(resource.All(f.Live, f.Kinds.PodIdentity), func(live eks.LivePodIdentity) bool {
			return live.Address == "" && live.Spec.Cluster == f.c.liveName &&
				!slices.ContainsFunc(resource.Owned(f.Live, f.Kinds.Addon), func(own eks.LiveAddon) bool { return own.ID == live.Spec.Addon })
		})
}

// addAddon returns what to wait for, which is nothing for someone else's add-on.
func (f *features) addAddon(a addon) []resource.Node {
	c := f.c
	foreign := slices.ContainsFunc(resource.All(f.Live, f.Kinds.Addon), func(live eks.LiveAddon) bool {
		return live.Address == "" && live.Name == a.Name && live.Spec.Cluster == c.liveName
	})
	if (foreign || f.leavesAddon(a)) && !slices.Contains(c.Addons, a.Addon) {
		return nil
	}
	version, ok := f.addonVersion(a)
	if !ok {
		return nil
	}
	checkConfiguration(&f.Problems, a)
	if f.hasBeenUsed() && a.live == nil && !foreign && slices.Contains(eks.DefaultAddons, a.Name) {
		f.Problems.Warn(a.Block, fmt.Sprintf("the add-on %s takes over the copy that runs in %s, and overwrites any edits made to that", a.Name, c.Address()),
			fmt.Sprintf("To keep some, write them as configuration in an addon %q block.", a.Name))
	}

	record := resource.Tags{eks.TagChosenFor: c.version}
	if a.Version != "" {
		record[eks.TagChosenFor] = eks.Pinned
	}
	declared := f.declare(a.address, a.Block, c.Tags, record)
	declared.Name = a.Name
	if !a.everyNode() {
		declared.After = slices.Clone(f.profiles)
	}
	if len(f.addonPolicies(a)) > 0 {
		declared.After = append(declared.After, f.agent...)
	}
	// A version moves before the nodes, as an upgrade needs. Any other change waits
	// for them, since they may be what its pods lack.
	beforeNodes := a.everyNode() || a.live != nil && a.live.Broken == "" && a.live.Spec.Version != version
	base, giveRole := eks.AddonSpec{Version: version, Configuration: f.addonConfiguration(a)}, f.addAddonRole(a)
	handle := resource.Add(f.Graph, f.Kinds.Addon, declared, func(r *resource.Refs, _ *eks.LiveAddon) eks.AddonSpec {
		spec := base
		spec.Cluster, spec.CanRun = c.plane.name(r), a.everyNode() || f.fargateRuns(a.pod()) || f.hasNodeForAddons(beforeNodes)
		giveRole(r, &spec)
		return spec
	})
	// This holds even for a CNI with no settings, and is not to be traded for speed:
	// EKS would otherwise restart it under the first nodes as it takes it over.
	if beforeNodes {
		c.beforeNodes = append(c.beforeNodes, handle)
	} else {
		f.afterNodes = append(f.afterNodes, handle)
	}
	c.ready = append(c.ready, handle)
	return []resource.Node{handle}
}

// hasBeenUsed tells a cluster in service from one whose first apply was interrupted.
func (f *features) hasBeenUsed() bool {
	return f.live != nil && f.live.Busy == "" && (f.live.Tags.Adopted() || slices.ContainsFunc(f.Live.Objects, func(object *resource.Object) bool {
		return resource.Within(object.Address, f.c.Address()) && f.asGroup(object) != nil && !object.Unproven
	}))
}

// addonVersion picks this round's version, after checking the last round's.
func (f *features) addonVersion(a addon) (string, bool) {
	c, final := f.c, a.finalVersion
	offer, looked := a.facts.Offers[c.Version]
	switch {
	case !looked && final != "":
		return final, true
	case !looked:
		f.Problems.Error(a.Block, a.address+" has changed since the plan was made", "Run the command again to see the new plan.")
	case !f.Facts.Versions[c.Version].Offered && f.Problems.HasErrors():
		// The cluster's version is what is wrong, and that has been said.
	case len(offer.Versions) == 0:
		f.Problems.Error(a.Block, fmt.Sprintf("EKS has no add-on %q for Kubernetes %s", a.Name, c.Version),
			"Check the name against: aws eks describe-addon-versions --query 'addons[].addonName'")
	case final == "" || a.Version != "" && !slices.Contains(offer.Versions, final):
		f.Problems.Error(a.At("version"), fmt.Sprintf("EKS has no %s version of %s for Kubernetes %s", cmp.Or(final, "default"), a.Name, c.Version),
			"Set version to one of "+strings.Join(offer.Versions[:min(len(offer.Versions), 6)], ", ")+".")
	case !c.midUpgrade() || a.live != nil && a.live.Spec.Version == final:
		return final, true
	default:
		now := a.facts.Offers[c.version]
		if version := a.facts.Version(a.Addon, a.live, c.version); slices.Contains(now.Versions, version) {
			return version, true
		}
		// A pin that is too new for this round waits for a later one.
		if a.live != nil && slices.Contains(now.Versions, a.live.Spec.Version) && !eks.OlderAddon(a.live.Spec.Version, now.Default) {
			return a.live.Spec.Version, true
		}
		return cmp.Or(now.Default, final), true
	}
	return "", false
}

func (f *features) addonConfiguration(a addon) string {
	if a.Name != eks.CoreDNS || !f.fargateOnly() {
		return eks.CanonicalConfiguration(a.Configuration)
	}
	values := map[string]json.RawMessage{"computeType": json.RawMessage(`"Fargate"`)}
	_ = json.Unmarshal([]byte(cmp.Or(a.Configuration, "{}")), &values) // the loader made it, and it has the last word
	merged, _ := json.Marshal(values)
	return eks.CanonicalConfiguration(string(merged))
}

// hasNodeForAddons reports whether a group has, or unless now is set will have,
// a node that takes pods with the usual tolerations.
func (f *features) hasNodeForAddons(now bool) bool {
	repels := func(taint config.Taint) bool {
		return taint.Effect != "PreferNoSchedule" && taint.Key != "CriticalAddonsOnly"
	}
	return slices.ContainsFunc(f.c.groups, func(g *group) bool {
		return !slices.ContainsFunc(g.Taints, repels) && g.sizes(g.live).Desired > 0 && (!now || g.live != nil && g.live.nodes() > 0)
	})
}

func (f *features) addonPolicies(a addon) []string {
	if len(a.IAMPolicyARNs) > 0 || !lookup.MayNeedRole(a.Addon) || a.keepsRole() {
		return a.IAMPolicyARNs
	}
	return a.facts.PolicyARNs
}

func (f *features) onFargate(a addon) bool { return !a.everyNode() && f.fargateRuns(a.pod()) }

// addAddonRole declares the role that an add-on needs, if any, and returns the
// way to give it to the add-on.
func (f *features) addAddonRole(a addon) func(*resource.Refs, *eks.AddonSpec) {
	policies, accounts, irsa := f.addonPolicies(a), a.facts.ServiceAccounts, f.onFargate(a)
	if len(policies) > 0 && len(accounts) == 0 {
		f.Problems.Error(a.At("iam_policy_arns"), fmt.Sprintf("EKS names no service account of %s to give a role to", a.Name),
			"Remove iam_policy_arns. If its pods do call AWS, give their account a service_account block.")
	}
	if len(policies) == 0 {
		f.warnOfCNIWithoutRole(a)
		return func(*resource.Refs, *eks.AddonSpec) {}
	}
	for _, name := range accounts {
		f.checkSoleRole(a, kube.ServiceAccount{Namespace: a.pod().namespace, Name: name}, irsa)
	}
	trust := f.trustPods(irsa, a.pod().namespace, accounts...)
	own := f.addRole(a.address+".role", f.c.Label+".addon."+a.Name, a.Block, f.c.Tags, func(r *resource.Refs) iam.RoleSpec {
		return iam.RoleSpec{Trust: trust(r), PolicyARNs: policies}
	})
	return func(r *resource.Refs, spec *eks.AddonSpec) {
		if irsa {
			spec.IRSARole = own.Out(r).ARN
			return
		}
		spec.PodIdentities = map[string]string{}
		for _, account := range accounts {
			spec.PodIdentities[account] = own.Out(r).ARN
		}
	}
}

// checkSoleRole looks for anything else that gives an add-on's account a role.
func (f *features) checkSoleRole(a addon, account kube.ServiceAccount, irsa bool) {
	for _, written := range f.c.ServiceAccounts {
		if written.Namespace != account.Namespace || written.Name != account.Name {
			continue
		}
		cause := fmt.Sprintf("the add-on %s gives %s a role too, and ", a.Name, account)
		const fix = "Remove this block, and list its policies in the add-on's iam_policy_arns."
		if !irsa && written.Method == config.PodIdentity {
			f.Problems.Error(written.Block, cause+"EKS keeps one association for each service account", fix)
			return
		}
		f.Problems.Warn(written.Block, cause+"its pods use only one", fix)
	}
	for _, live := range resource.All(f.Live, f.Kinds.PodIdentity) {
		if irsa || live.Spec.Cluster != f.c.liveName || live.Name != account.String() || live.Spec.Addon != "" { // then it is this add-on's
			continue
		}
		fix := fmt.Sprintf("Delete that one first: aws eks delete-pod-identity-association --cluster-name %s --association-id %s", live.Spec.Cluster, live.Out.ID)
		f.Problems.Error(a.Block, fmt.Sprintf("the add-on %s needs a Pod Identity association for %s, which has one already", a.Name, account), fix)
	}
}

// warnOfCNIWithoutRole is for nodes whose roles may lack what the CNI's own had.
// Without those rights no new pod gets an address.
func (f *features) warnOfCNIWithoutRole(a addon) {
	if a.Name != eks.CNI || a.live == nil || f.staysAsAdopted(a) || a.live.Spec.IRSARole == "" && len(a.live.Spec.PodIdentities) == 0 {
		return
	}
	var roles []string
	for _, g := range f.c.Groups {
		if g.IAMRoleARN != "" && !slices.Contains(roles, g.IAMRoleARN) {
			roles = append(roles, g.IAMRoleARN)
		}
	}
	if len(roles) > 0 {
		f.Problems.Warn(a.Block, fmt.Sprintf("the CNI loses its own role in %s, and will use the nodes' roles, which Berth did not make: %s", f.c.Address(), strings.Join(roles, ", ")),
			`Make sure that they have AmazonEKS_CNI_Policy, or no new pod gets an address. Or give addon "vpc-cni" iam_policy_arns.`)
	}
}
