package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
)

func TestProductionAccess(t *testing.T) {
	w := newWorld(t)
	write := w.bankWriter()
	creator, ann, bob := w.makeTeamRole("/aws-reserved/sso.amazonaws.com/", "creator"), w.makeTeamRole("/teams/", "ann"), w.makeTeamRole("/", "bob")
	admin, viewer := []string{"AmazonEKSClusterAdminPolicy []"}, []string{"AmazonEKSViewPolicy []"}
	const twoBlocks = `
		access "edit" {
			principal_arn     = %q
			policies          = ["AmazonEKSEditPolicy"]
			namespaces        = ["web", "apps"]
			kubernetes_groups = ["deployers"]
		}
		access "view" {
			principal_arn = %q
			policies      = ["arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy"]
		}`
	editor := []string{"AmazonEKSEditPolicy [apps web]", "group deployers"}

	w.step("the creator may be listed", func(w *world) {
		write("1.35", "admins = [%q, %q]", creator, ann)
		w.loggedInAs(creator).apply()
		w.planEmpty()
		w.equal("ann", w.rightsOf(ann), admin)
	})
	w.step("an admin moves to a block, and the creator stays an admin", func(w *world) {
		write("1.35", twoBlocks, ann, bob)
		w.says(w.loggedInAs(ann).ok("plan"), "takes away access")
		calls := w.callsOf(func() { w.apply() }, "DeleteAccessEntry", "AssociateAccessPolicy", "DisassociateAccessPolicy")
		w.equal("what is taken away", slices.DeleteFunc(slices.Clone(calls), func(call string) bool { return strings.HasPrefix(call, "Associate") }),
			[]string{"DisassociateAccessPolicy AmazonEKSClusterAdminPolicy"})
		w.contains("the first change", calls[0], "AssociateAccessPolicy")
		w.equal("rights", [][]string{w.rightsOf(creator), w.rightsOf(ann), w.rightsOf(bob)}, [][]string{admin, editor, viewer})
	})
	w.step("principals change places", func(w *world) {
		must(w.eks.UpdateAccessEntry(w.Context(), &eks.UpdateAccessEntryInput{ClusterName: new(bank), PrincipalArn: &bob, Username: new("robert")}))(w)
		write("1.35", twoBlocks, bob, ann)
		w.equal("entries made or deleted", w.callsOf(func() { w.apply() }, "CreateAccessEntry", "DeleteAccessEntry"), []string(nil))
		w.equal("rights", [][]string{w.rightsOf(ann), w.rightsOf(bob)}, [][]string{viewer, editor})
	})
	w.step("a role that was made again gets a new entry", func(w *world) {
		must(w.iam.DeleteRole(w.Context(), &iam.DeleteRoleInput{RoleName: new("bob")}))(w)
		w.makeTeamRole("/", "bob")
		w.equal("calls", w.callsOf(func() { w.apply() }, "CreateAccessEntry"), []string{"CreateAccessEntry access-entries"})
		w.equal("bob", w.rightsOf(bob), editor)
		entry := must(w.eks.DescribeAccessEntry(w.Context(), &eks.DescribeAccessEntryInput{ClusterName: new(bank), PrincipalArn: &bob}))(w).AccessEntry
		w.equal("the user name that RBAC rules may know", *entry.Username, "robert")
	})
	w.step("the case of a principal's name can be corrected", func(w *world) {
		const mistyped, meant = "arn:aws:iam::444455556666:role/auditors", "arn:aws:iam::444455556666:role/Auditors"
		write("1.35", "admins = [%q]", mistyped)
		w.ok(applyArgs()...)
		write("1.35", "admins = [%q]", meant)
		w.apply()
		w.equal("rights", [][]string{w.rightsOf(mistyped), w.rightsOf(meant)}, [][]string{{"no entry"}, admin})
		write("1.35", twoBlocks, bob, ann)
		w.ok(applyArgs()...)
	})

	theirs := w.makeTeamRole("/", "theirs")
	must(w.eks.CreateAccessEntry(w.Context(), &eks.CreateAccessEntryInput{ClusterName: new(bank), PrincipalArn: &theirs, KubernetesGroups: []string{"auditors"}}))(w)
	w.step("what cannot work is refused", func(w *world) {
		write("1.35", `admins = [%q, "arn:aws:iam::%s:role/ann"]
			access "odd" {
				principal_arn = %q
				policies      = ["AmazonEKSNoSuchThingAtAllPolicy"]
			}`, theirs, w.account.ID, bob)
		w.says(w.refuses(applyArgs()...), "not this stack's", "Write "+ann, "no access policy AmazonEKSNoSuchThingAtAllPolicy", "berth.hcl:")
	})
	w.step("removal leaves others' entries", func(w *world) {
		write("1.35", "")
		w.apply()
		w.equal("rights", [][]string{w.rightsOf(ann), w.rightsOf(bob), w.rightsOf(theirs), w.rightsOf(creator)},
			[][]string{{"no entry"}, {"no entry"}, {"group auditors"}, admin})
	})
}
