package export

import (
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"berth/internal/cloud"
	"berth/internal/kind/iam"
)

const roleNames, profileNames = "role", "profile"

const usualSession = 3600 // seconds

func (e *exporter) role(live iam.LiveRole) {
	r := e.declare(iamFile, "aws_iam_role", live.Address, live.Name)
	r.yields("arn", live.ID)
	r.yieldsIn(roleNames, "name", live.Name)
	r.text("name", live.Name)
	r.path(live.Spec.Path)
	whole := e.Details.Roles[live.ID]
	r.text("description", aws.ToString(whole.Description))
	if seconds := cloud.Int(whole.MaxSessionDuration); seconds != usualSession {
		r.number("max_session_duration", seconds)
	}
	r.text("permissions_boundary", live.Spec.Boundary)
	r.document("assume_role_policy", live.Spec.Trust)
	r.tags(live.Tags)

	for _, arn := range slices.Sorted(slices.Values(live.Spec.PolicyARNs)) {
		attachment := e.declare(iamFile, "aws_iam_role_policy_attachment", live.Address+"."+lastPart(arn), live.Name+"/"+arn)
		attachment.refIn("role", roleNames, live.Name)
		attachment.text("policy_arn", arn)
	}
	for _, name := range slices.Sorted(maps.Keys(live.Spec.Inline)) {
		policy := e.declare(iamFile, "aws_iam_role_policy", live.Address+"."+name, live.Name+":"+name)
		policy.text("name", name)
		policy.refIn("role", roleNames, live.Name)
		policy.document("policy", live.Spec.Inline[name])
	}
}

func lastPart(arn string) string { return arn[strings.LastIndex(arn, "/")+1:] }

func (r *managed) path(path string) {
	if path != "/" {
		r.text("path", path)
	}
}

func (e *exporter) profile(live iam.LiveProfile) {
	r := e.declare(iamFile, "aws_iam_instance_profile", live.Address, live.Name)
	r.yields("arn", live.ID)
	r.yieldsIn(profileNames, "name", live.Name)
	r.text("name", live.Name)
	r.path(live.Spec.Path)
	r.refIn("role", roleNames, lastPart(live.Spec.RoleARN))
	r.tags(live.Tags)
}

func (e *exporter) provider(live iam.LiveProvider) {
	r := e.declare(iamFile, "aws_iam_openid_connect_provider", live.Address, live.ID)
	r.mentioned("arn", live.ID)
	r.mentioned("url", live.Spec.Issuer)
	r.ref("url", "https://"+live.Spec.Issuer)
	r.texts("client_id_list", live.Spec.Audiences)
	r.tags(live.Tags)
}
