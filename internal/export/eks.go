package export

import (
	"fmt"
	"maps"
	"slices"

	"berth/internal/kind/eks"
	"berth/internal/kind/logs"
)

const clusterNames = "cluster"

func (e *exporter) cluster(live eks.LiveCluster) {
	spec := live.Spec
	r := e.declare(clustersFile, "aws_eks_cluster", live.Address, live.Name)
	r.yieldsIn(clusterNames, "name", live.Name)
	r.yields("vpc_config[0].cluster_security_group_id", live.Out.SecurityGroup)
	r.yields("identity[0].oidc[0].issuer", live.Out.OIDCIssuer)
	r.mentioned("endpoint", live.Out.Endpoint)
	r.mentioned("certificate_authority[0].data", live.Out.CertificateAuthority)
	r.text("name", live.Name)
	r.text("version", spec.Version)
	r.ref("role_arn", spec.RoleARN)
	r.flag("deletion_protection", spec.Protect)
	r.texts("enabled_cluster_log_types", spec.LogTypes)
	r.tags(live.Tags)

	network := r.add("vpc_config")
	network.refs("subnet_ids", spec.Subnets)
	network.refs("security_group_ids", spec.SecurityGroups)
	network.alwaysFlag("endpoint_public_access", spec.EndpointPublic)
	network.alwaysFlag("endpoint_private_access", spec.EndpointPrivate)
	if spec.EndpointPublic {
		network.texts("public_access_cidrs", spec.EndpointCIDRs)
	}
	r.add("kubernetes_network_config").text("service_ipv4_cidr", spec.ServiceCIDR)
	if spec.KMSKeyARN != "" {
		encryption := r.add("encryption_config")
		encryption.texts("resources", []string{"secrets"})
		encryption.add("provider").text("key_arn", spec.KMSKeyARN)
	}
}

// inCluster declares something that EKS keeps in a cluster.
func (e *exporter) inCluster(file, kind, address, cluster, importID string) *managed {
	r := e.declare(file, kind, address, importID)
	r.refIn("cluster_name", clusterNames, cluster)
	return r
}

func (e *exporter) nodeAccess(live eks.LiveNodeAccess) {
	r := e.inCluster(clustersFile, "aws_eks_access_entry", live.Address, live.Spec.Cluster, live.Spec.Cluster+":"+live.Spec.RoleARN)
	r.ref("principal_arn", live.Spec.RoleARN)
	r.text("type", live.Spec.Type)
	r.tags(live.Tags)
}

func (e *exporter) access(live eks.LiveAccess) {
	spec := live.Spec
	entry := e.inCluster(clustersFile, "aws_eks_access_entry", live.Address, spec.Cluster, spec.Cluster+":"+spec.Principal)
	entry.ref("principal_arn", spec.Principal)
	entry.texts("kubernetes_groups", spec.Groups)
	entry.tags(live.Tags)
	for _, name := range slices.Sorted(maps.Keys(spec.Policies)) {
		arn := fmt.Sprintf("arn:%s:eks::aws:cluster-access-policy/%s", e.Partition, name)
		r := e.inCluster(clustersFile, "aws_eks_access_policy_association", live.Address+"."+name, spec.Cluster, spec.Cluster+"#"+spec.Principal+"#"+arn)
		r.set("principal_arn", source(entry.place+".principal_arn"))
		r.text("policy_arn", arn)
		scope := r.add("access_scope")
		if namespaces := eks.ScopeNamespaces(spec.Policies[name]); len(namespaces) > 0 {
			scope.text("type", "namespace")
			scope.texts("namespaces", namespaces)
		} else {
			scope.text("type", "cluster")
		}
	}
}

func (e *exporter) addon(live eks.LiveAddon) {
	spec := live.Spec
	r := e.inCluster(clustersFile, "aws_eks_addon", live.Address, spec.Cluster, spec.Cluster+":"+live.Name)
	r.text("addon_name", live.Name)
	r.text("addon_version", spec.Version)
	r.ref("service_account_role_arn", spec.IRSARole)
	r.document("configuration_values", spec.Configuration)
	r.tags(live.Tags)
	for _, account := range slices.Sorted(maps.Keys(spec.PodIdentities)) {
		association := r.add("pod_identity_association")
		association.text("service_account", account)
		association.ref("role_arn", spec.PodIdentities[account])
	}
}

func (e *exporter) podIdentity(live eks.LivePodIdentity) {
	spec := live.Spec
	r := e.inCluster(clustersFile, "aws_eks_pod_identity_association", live.Address, spec.Cluster, spec.Cluster+","+live.Out.ID)
	r.text("namespace", spec.Namespace)
	r.text("service_account", spec.Account)
	r.ref("role_arn", spec.RoleARN)
	r.tags(live.Tags)
}

func (e *exporter) fargateProfile(live eks.LiveFargateProfile) {
	spec := live.Spec
	r := e.inCluster(groupsFile, "aws_eks_fargate_profile", live.Address, spec.Cluster, spec.Cluster+":"+live.Name)
	r.text("fargate_profile_name", live.Name)
	r.ref("pod_execution_role_arn", spec.RoleARN)
	r.refs("subnet_ids", spec.Subnets)
	r.tags(live.Tags)
	for _, selector := range spec.Selectors {
		b := r.add("selector")
		b.text("namespace", selector.Namespace)
		b.textMap("labels", selector.Labels)
	}
}

func (e *exporter) logGroup(live logs.Live) {
	r := e.declare(clustersFile, "aws_cloudwatch_log_group", live.Address, live.Name)
	r.text("name", live.Name)
	r.number("retention_in_days", live.Spec.RetentionDays)
	r.text("kms_key_id", e.Details.LogKeys[live.Name])
	r.tags(live.Tags)
}
