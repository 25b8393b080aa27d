package model

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"berth/internal/cloud"
	"berth/internal/config"
	"berth/internal/kind/eks"
	"berth/internal/kind/iam"
	"berth/internal/kube"
	"berth/internal/resource"
)

const (
	// tagAnnotated is on a role whose ServiceAccount Berth annotates, so that no
	// plan needs to ask Kubernetes. It is annotationPending until that is done, and
	// then a digest of the cluster's issuer and the role's ARN.
	tagAnnotated      = "berth:annotated"
	annotationPending = "pending"

	needsAccess = "Run this as one of the cluster's admins, from where its endpoint can be reached."
)

func (f *features) accountAddress(account kube.ServiceAccount) string {
	return f.c.Address() + ".service_account." + account.String()
}

func (f *features) addServiceAccounts() {
	methods := map[kube.ServiceAccount]string{}
	for _, written := range f.c.ServiceAccounts {
		account := kube.ServiceAccount{Namespace: written.Namespace, Name: written.Name}
		methods[account] = written.Method
		f.addServiceAccount(account, written)
	}
	for _, live := range resource.Owned(f.Live, f.Kinds.Role) {
		label, isOurs := strings.CutPrefix(strings.TrimSuffix(live.Address, ".role"), f.c.Address()+".service_account.")
		namespace, name, _ := strings.Cut(label, "/")
		if account := (kube.ServiceAccount{Namespace: namespace, Name: name}); isOurs && live.Tags[tagAnnotated] != "" && methods[account] != config.IRSA {
			f.addUnbinding(account, live, methods[account] == "")
		}
	}
}

func (f *features) addServiceAccount(account kube.ServiceAccount, written *config.ServiceAccount) {
	c, address, irsa := f.c, f.accountAddress(account), written.Method == config.IRSA
	if excess := len(address+".role") - resource.MaxTagValue; excess > 0 {
		f.Problems.Error(written.Block, "this service account's name is too long for the tag that marks its role",
			fmt.Sprintf("Keep the namespace and the name, with their slash, to %d characters.", len(account.String())-excess))
	}
	f.warnOfNewMethod(account, written)
	trust := f.trustPods(irsa, account.Namespace, account.Name)
	own := f.addRole(address+".role", c.Label+".pods."+account.Namespace+"."+account.Name, written.Block, c.Tags, func(r *resource.Refs) iam.RoleSpec {
		spec := iam.RoleSpec{Trust: trust(r), PolicyARNs: written.IAMPolicyARNs}
		if written.IAMPolicy != "" {
			spec.Inline = map[string]string{"iam_policy": iam.Canonical(written.IAMPolicy)}
		}
		return spec
	})
	if irsa {
		f.addBinding(account, written, own)
		return
	}
	if f.fargateOnly() {
		f.Problems.Error(written.At("method"), "Pod Identity does not work on Fargate, and "+c.Address()+" has no nodes", `Set method = "irsa".`)
	}
	f.needsAgent = true
	declared := f.declare(address, written.Block, c.Tags)
	declared.Name = account.String()
	c.ready = append(c.ready, resource.Add(f.Graph, f.Kinds.PodIdentity, declared, func(r *resource.Refs, _ *eks.LivePodIdentity) eks.PodIdentitySpec {
		return eks.PodIdentitySpec{Cluster: c.plane.name(r), Namespace: account.Namespace, Account: account.Name, RoleARN: own.Out(r).ARN}
	}))
}

// warnOfNewMethod warns because a role trusts one method, and a pod keeps the one that it started with.
func (f *features) warnOfNewMethod(account kube.ServiceAccount, written *config.ServiceAccount) {
	address := f.accountAddress(account)
	hadIRSA := cloud.Value(resource.Find(f.Live, f.Kinds.Role, address+".role")).Tags[tagAnnotated] != ""
	hadPodIdentity := resource.Find(f.Live, f.Kinds.PodIdentity, address) != nil
	if written.Method == config.IRSA && hadPodIdentity || written.Method == config.PodIdentity && hadIRSA {
		f.Problems.Warn(written.At("method"), fmt.Sprintf("changing the method takes the role of %s from the pods that run now, when their credentials expire", account),
			"Restart them once the apply has ended.")
	}
}

// trustPods is the trust policy that admits these service accounts of this cluster, and no others.
func (f *features) trustPods(irsa bool, namespace string, accounts ...string) func(*resource.Refs) string {
	if !irsa {
		return known(iam.Policy(iam.Statement{
			Effect: "Allow", Principal: map[string]string{"Service": "pods.eks.amazonaws.com"}, Action: []string{"sts:AssumeRole", "sts:TagSession"},
			Condition: map[string]iam.Operands{"StringEquals": {
				"aws:RequestTag/eks-cluster-arn":            {f.arn("cluster")},
				"aws:RequestTag/kubernetes-namespace":       {namespace},
				"aws:RequestTag/kubernetes-service-account": accounts,
			}},
		}))
	}
	f.addProvider()
	subjects := cloud.Map(accounts, func(name string) string { return "system:serviceaccount:" + namespace + ":" + name })
	return func(r *resource.Refs) string {
		issuer := f.provider(r)
		return iam.Policy(iam.Statement{
			Effect: "Allow", Principal: map[string]string{"Federated": f.Kinds.Provider.ARN(issuer)}, Action: []string{"sts:AssumeRoleWithWebIdentity"},
			Condition: map[string]iam.Operands{"StringEquals": {issuer + ":sub": subjects, issuer + ":aud": {iam.Audience}}},
		})
	}
}

func (f *features) providerAddress() string { return f.c.Address() + ".oidc_provider" }

// addProvider uses the cluster's OIDC provider if someone else has made it, since there can be only one.
func (f *features) addProvider() {
	if f.provider != nil {
		return
	}
	issuer := func(r *resource.Refs) string { return iam.Issuer(f.plane.handle.Out(r).OIDCIssuer) }
	for _, live := range resource.All(f.Live, f.Kinds.Provider) {
		if live.Address == "" && f.live != nil && live.Spec.Issuer == iam.Issuer(f.live.Out.OIDCIssuer) {
			if !live.Spec.TakesAudience {
				f.Problems.Error(f.c.Block, fmt.Sprintf("the OIDC provider of %s is not this stack's, and lacks the audience %s", f.c.Address(), iam.Audience), "Add that audience to "+live.ID+".")
			}
			f.provider = issuer
			return
		}
	}
	handle := resource.Add(f.Graph, f.Kinds.Provider, f.declare(f.providerAddress(), f.c.Block, f.c.Tags), func(r *resource.Refs, _ *iam.LiveProvider) iam.ProviderSpec {
		return iam.ProviderSpec{Issuer: issuer(r), TakesAudience: true}
	})
	f.provider = func(r *resource.Refs) string { return handle.Spec(r).Issuer }
}

// keepProviderForOthers keeps our provider while roles that someone else made trust it.
func (f *features) keepProviderForOthers() {
	if live := resource.Find(f.Live, f.Kinds.Provider, f.providerAddress()); live != nil {
		ours := cloud.Map(resource.Owned(f.Live, f.Kinds.Role), func(role iam.LiveRole) string { return role.ID })
		if slices.ContainsFunc(f.Facts.ProviderUsers[live.ID], func(arn string) bool { return !slices.Contains(ours, arn) }) {
			f.addProvider()
		}
	}
}

// addBinding annotates the ServiceAccount, which is how IRSA finds the role.
func (f *features) addBinding(account kube.ServiceAccount, written *config.ServiceAccount, own *role) {
	if f.live == nil && !f.c.EndpointPublic {
		f.Problems.Warn(written.At("method"), fmt.Sprintf("annotating %s takes Kubernetes access, and %s will have only a private endpoint", account, f.c.Address()),
			"Apply from where that can be reached, or use Pod Identity, which needs no access.")
	}
	done := func(r *resource.Refs) string { return resource.Digest(f.provider(r), own.Out(r).ARN) }
	record := func(ctx context.Context, value string) error {
		return f.Kinds.Role.Tag(ctx, resource.Meta{Name: own.Out(nil).Name}, resource.Tags{tagAnnotated: value}, nil)
	}
	binding := f.Graph.Do(resource.Operation{
		Declaration: resource.Declaration{Address: f.accountAddress(account), At: written.Block},
		Propose: func(r *resource.Refs) *resource.Proposal {
			if kept := own.Kept(r); kept != nil && kept.Tags[tagAnnotated] == done(r) {
				return nil
			}
			return &resource.Proposal{
				Action: resource.ActionCreate, Noun: "ServiceAccount annotation", Fields: resource.Fields{{Name: "role_arn", After: own.Out(r).ARN}},
				Notes: []string{"The ServiceAccount and its namespace are made if they are missing. Pods get the role when they next start."},
				Check: f.needs(kube.ToBindRoles, account.String()+" must be annotated"),
				Run: func(ctx context.Context) error {
					client, err := f.Connect(ctx, f.plane.endpoint(nil), kube.ToBindRoles)
					// No plan can check access to a cluster that is yet to be made.
					if err != nil && f.live == nil && ctx.Err() == nil {
						resource.Warn(ctx, "%s is not annotated, so its pods get no role yet, and the next plan will show it: %v. %s", account, err, needsAccess)
						return nil
					} else if err != nil {
						return fmt.Errorf("IRSA needs Kubernetes access, but %w. %s", err, needsAccess)
					}
					if err := record(ctx, annotationPending); err != nil {
						return err
					}
					if err := client.BindRole(ctx, account, own.Out(nil).ARN); err != nil {
						return err
					}
					return record(ctx, done(nil))
				},
			}
		},
	})
	f.afterNodes, f.c.ready = append(f.afterNodes, binding), append(f.c.ready, binding)
}

// addUnbinding takes the annotation off again, before the role and its record go.
func (f *features) addUnbinding(account kube.ServiceAccount, old iam.LiveRole, blockGone bool) {
	proposal := &resource.Proposal{
		Action: resource.ActionUpdate, Noun: "ServiceAccount annotation", Fields: resource.Fields{{Name: "role_arn", Before: old.ID}},
		Check: f.needs(kube.ToUnbindRoles, account.String()+" must lose its annotation"),
		Run: func(ctx context.Context) error {
			client, err := f.Connect(ctx, f.plane.endpoint(nil), kube.ToUnbindRoles)
			if err != nil {
				return err
			}
			if err := f.Kinds.Role.Tag(ctx, old.Meta, resource.Tags{tagAnnotated: annotationPending}, nil); err != nil {
				return err
			}
			if err := client.UnbindRole(ctx, account, old.ID, blockGone); err != nil {
				return err
			}
			return f.Kinds.Role.Tag(ctx, old.Meta, nil, []string{tagAnnotated})
		},
	}
	if blockGone {
		proposal.Notes = []string{"The ServiceAccount is deleted only if Berth made it and no pod uses it. Its namespace stays."}
	}
	f.Graph.Do(resource.Operation{
		Declaration: resource.Declaration{Address: f.accountAddress(account), At: f.c.Block}, Shrinks: true,
		Propose: func(*resource.Refs) *resource.Proposal { return proposal },
	})
}

func (f *features) needs(rights []kube.Right, why string) func(context.Context) *resource.Lack {
	return func(ctx context.Context) *resource.Lack {
		if err := f.lacksAccess(ctx, f.c, rights); err != nil {
			return &resource.Lack{Cause: fmt.Sprintf("the ServiceAccount %s in %s, but %v", why, f.c.Address(), err), Fix: needsAccess}
		}
		return nil
	}
}
