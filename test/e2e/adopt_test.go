package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// handMade is a cluster called legacy that Berth did not make.
type handMade struct {
	existingNetwork
	*ekstypes.Cluster
}

func (w *world) makeServiceRole(name, service string, policies ...string) string {
	arn := w.makeRoleFor(service+".amazonaws.com", name)
	for _, policy := range policies {
		must(w.iam.AttachRolePolicy(w.Context(), &iam.AttachRolePolicyInput{RoleName: &name, PolicyArn: new("arn:aws:iam::aws:policy/" + policy)}))(w)
	}
	return arn
}

// makeNodeRole makes a role, and a profile of the same name.
func (w *world) makeNodeRole(name string) string {
	arn := w.makeServiceRole(name, "ec2", "AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly")
	must(w.iam.CreateInstanceProfile(w.Context(), &iam.CreateInstanceProfileInput{InstanceProfileName: &name}))(w)
	must(w.iam.AddRoleToInstanceProfile(w.Context(), &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &name}))(w)
	return arn
}

func (w *world) makeLegacyCluster(mode ekstypes.AuthenticationMode) handMade {
	c := handMade{existingNetwork: w.existingNetwork()}
	must(w.eks.CreateCluster(w.Context(), &eks.CreateClusterInput{
		Name: new("legacy"), Version: new("1.35"), RoleArn: new(w.makeServiceRole("control", "eks", "AmazonEKSClusterPolicy")), Tags: map[string]string{"owner": "ops"},
		ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: c.subnets[:2]}, AccessConfig: &ekstypes.CreateAccessConfigRequest{AuthenticationMode: mode},
		Logging: &ekstypes.Logging{ClusterLogging: []ekstypes.LogSetup{{Enabled: new(true), Types: []ekstypes.LogType{"audit"}}}},
	}))(w)
	w.eventually("the cluster is active", func() bool { c.Cluster = w.legacyCluster(); return c.Status == "ACTIVE" })
	return c
}

func (w *world) legacyCluster() *ekstypes.Cluster {
	return must(w.eks.DescribeCluster(w.Context(), &eks.DescribeClusterInput{Name: new("legacy")}))(w).Cluster
}

func (c handMade) userData() string {
	return fmt.Sprintf("# made by hand\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster:\n    name: legacy\n    apiServerEndpoint: %s\n"+
		"    certificateAuthority: %s\n    cidr: %s\n  kubelet:\n    flags: [\"--node-labels=pool=old\", \"--register-with-taints=old=yes:PreferNoSchedule\"]\n",
		*c.Endpoint, *c.CertificateAuthority.Data, *c.KubernetesNetworkConfig.ServiceIpv4Cidr)
}

// makeLegacyWorkers makes an Auto Scaling group on a launch configuration.
func (w *world) makeLegacyWorkers(c handMade, name, profile string, size int32, securityGroups ...string) {
	must(w.asg.CreateLaunchConfiguration(w.Context(), &autoscaling.CreateLaunchConfigurationInput{
		LaunchConfigurationName: &name, ImageId: new(w.publishedImage()), InstanceType: new("c5.large"), IamInstanceProfile: &profile,
		SecurityGroups: securityGroups, UserData: new(base64.StdEncoding.EncodeToString([]byte(c.userData()))),
		BlockDeviceMappings: []asgtypes.BlockDeviceMapping{{DeviceName: new("/dev/xvda"), Ebs: &asgtypes.Ebs{VolumeSize: new(int32(70)), VolumeType: new("gp2")}}},
	}))(w)
	tag := func(key, value string) asgtypes.Tag {
		return asgtypes.Tag{Key: &key, Value: &value, PropagateAtLaunch: new(true)}
	}
	must(w.asg.CreateAutoScalingGroup(w.Context(), &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &name, LaunchConfigurationName: &name, MinSize: new(int32(0)), MaxSize: new(int32(8)), DesiredCapacity: &size,
		VPCZoneIdentifier: &c.subnets[0], Tags: []asgtypes.Tag{tag("kubernetes.io/cluster/legacy", "owned"), tag("cost", "a1")},
	}))(w)
}

func legacyFile(stack, version, body string) string {
	return fmt.Sprintf("stack {\n name = %q\n region = %q\n}\ncluster \"main\" {\n name = \"legacy\"\n version = %q\n%s\n}\n", stack, region, version, body)
}

const legacyWeb = "cluster.main.worker_group.web"

func TestAdoptedNodesOnAWSAuth(t *testing.T) {
	w := newKubeWorld(t)
	c := w.makeLegacyCluster(ekstypes.AuthenticationModeConfigMap)
	k, role, firewall := w.kube("legacy"), w.makeNodeRole("machines"), w.makeSecurityGroup(c.vpc, "machines")
	must(k.CoreV1().ConfigMaps("kube-system").Create(w.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "aws-auth"}, Data: map[string]string{
		"mapRoles": "- rolearn: " + role + "\n  username: system:node:{{EC2PrivateDNSName}}\n  groups: [system:bootstrappers, system:nodes]\n",
	}}, metav1.CreateOptions{}))(w)
	const name = "legacy-web20240102030405060700000001"
	w.makeLegacyWorkers(c, name, "machines", 1, firewall)
	w.makeClassicBalancer("front", c.subnets[:1], w.makeSecurityGroup(c.vpc, "front"), 30443, 30443)
	must(w.asg.AttachLoadBalancers(w.Context(), &autoscaling.AttachLoadBalancersInput{AutoScalingGroupName: new(name), LoadBalancerNames: []string{"front"}}))(w)
	w.settled(k, 1)
	image := w.publishedImage()
	w.account.PublishImages()

	w.write(legacyFile("shop", "1.35", `worker_group "web" { instance_types = ["m6i.xlarge"] }`))
	w.step("a file that says little, and something wrong, changes nothing", func(w *world) {
		w.says(w.ok("adopt", "--auto-approve"), name, "instance_types is written as m6i.xlarge", "runs with c5.large", "The next plan will be empty")
		w.equal("writes beyond tags", w.writesBeyondTags(), []string{})
		w.says(w.ok("plan", "--detailed-exitcode"), "No node is replaced for this")
		w.equal("the network in the output", w.output().Network.VPCID, c.vpc)
		w.edit(`"m6i.xlarge"`, `"c5.large"`)
		w.equal("warnings", w.ok("plan", "--detailed-exitcode").stderr, "")
	})
	w.step("the first roll, killed, moves to a template that keeps the rest", func(w *world) {
		old := instanceIDs(w.fleet(legacyWeb))
		w.edit(`"c5.large"`, `"c5.xlarge"`)
		w.mustKillAt(afterAWSActs, action("UpdateAutoScalingGroup"), applyArgs()...)
		w.apply()
		w.settled(k, 1)
		fleet, template := w.fleet(legacyWeb), w.template(legacyWeb)
		if !disjoint(old, instanceIDs(fleet)) {
			w.Error("the old node is still there")
		}
		w.equal("the group", []any{*fleet.AutoScalingGroupName, sizes(fleet), fleet.LoadBalancerNames, fleetTags(fleet)["cost"], *fleet.VPCZoneIdentifier},
			[]any{name, "0/1/8", []string{"front"}, "a1", c.subnets[0]})
		w.equal("the template", []any{*template.ImageId, w.userData(template), *template.BlockDeviceMappings[0].Ebs.VolumeSize, filepath.Base(*template.IamInstanceProfile.Arn)},
			[]any{image, c.userData(), int32(70), "machines"})
		groups := mapped(w.instances(instanceIDs(fleet))[0].SecurityGroups, func(g ec2types.GroupIdentifier) string { return *g.GroupId })
		w.equal("the new node's security groups", sorted(groups), sorted([]string{firewall, *w.securityGroup(legacyWeb).GroupId}))
		now := w.legacyCluster()
		w.equal("the cluster", []any{now.AccessConfig.AuthenticationMode, now.ResourcesVpcConfig.EndpointPrivateAccess, len(now.ResourcesVpcConfig.SubnetIds), now.Tags["owner"]},
			[]any{ekstypes.AuthenticationModeConfigMap, false, 2, "ops"})
	})
	w.step("Berth's user data keeps the taints, and a new group needs access entries", func(w *world) {
		w.edit(`{ instance_types = ["c5.xlarge"] }`, "{\n instance_types = [\"c5.xlarge\"]\n labels = { pool = \"new\" }\n}\nworker_group \"extra\" {}")
		w.says(w.apply(), "Berth's user data replaces", "API_AND_CONFIG_MAP")
		w.settled(k, 2)
		node := only(w, "nodes with the new label", w.nodes(k), func(n corev1.Node) bool { return n.Labels["pool"] == "new" })
		w.equal("taints", mapped(node.Spec.Taints, func(t corev1.Taint) string { return t.Key }), []string{"old"})
	})
}

func TestAdoptTakesOnlyWhatIsTheClustersAlone(t *testing.T) {
	w := newWorld(t)
	ctx, c := w.Context(), w.makeLegacyCluster(ekstypes.AuthenticationModeApi)
	w.makeNodeRole("shared")
	ownRole := w.makeServiceRole("apps", "ec2", "AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly")
	own, named, database := w.makeSecurityGroup(c.vpc, "own"), w.makeSecurityGroup(c.vpc, "named"), w.makeSecurityGroup(c.vpc, "database")
	must(w.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &database, IpPermissions: []ec2types.IpPermission{
		{IpProtocol: new("-1"), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &named}}},
	}}))(w)
	w.makeLegacyWorkers(c, "legacy-web20240101000000000000000001", "shared", 2, own, named)
	w.makeLegacyWorkers(c, "legacy-web20250101000000000000000001", "shared", 0, database)
	template := must(w.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("apps"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{InstanceType: "m5.large"},
	}))(w).LaunchTemplate.LaunchTemplateId
	must(w.eks.CreateNodegroup(ctx, &eks.CreateNodegroupInput{
		ClusterName: c.Name, NodegroupName: new("apps"), NodeRole: &ownRole, Subnets: c.subnets, Labels: map[string]string{"tier": "apps"},
		LaunchTemplate: &ekstypes.LaunchTemplateSpecification{Id: template}, ScalingConfig: &ekstypes.NodegroupScalingConfig{MinSize: new(int32(1)), MaxSize: new(int32(5)), DesiredSize: new(int32(1))},
	}))(w)
	must(w.eks.CreateAddon(ctx, &eks.CreateAddonInput{
		ClusterName: c.Name, AddonName: new("vpc-cni"), ResolveConflicts: "OVERWRITE", ConfigurationValues: new(`{"env":{"ENABLE_PREFIX_DELEGATION":"true"}}`),
	}))(w)
	w.eventually("the node group is active", func() bool { return w.nodeGroups()[0].Status == "ACTIVE" })
	far := *w
	far.clients = newClients(w.account.Config("us-east-2"))
	farSubnets := mapped(must(far.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{}))(w).Subnets, func(s ec2types.Subnet) string { return *s.SubnetId })
	must(far.eks.CreateCluster(ctx, &eks.CreateClusterInput{Name: new("far"), RoleArn: c.RoleArn, ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: farSubnets[:2]}}))(w)

	w.step("the file is written from AWS alone", func(w *world) {
		w.says(w.refuses("adopt", "--cluster", "legacy"), "both --cluster and --out")
		w.says(w.refuses("adopt", "--cluster", "legcy", "--out", "made", "--region", region), "no EKS cluster", "legacy")
		w.ok("adopt", "--cluster", "legacy", "--out", "made", "--region", region)
		text := string(must(os.ReadFile(filepath.Join(w.dir, "made", "berth.hcl")))(w))
		w.contains("the file", text, `worker_group "web"`, `worker_group "web-2"`, `node_group "apps"`, *c.RoleArn, `"yes:PreferNoSchedule"`, `["audit"]`)
		shown := w.refuses("adopt", "-f", "made")
		w.says(shown, "needs approval", "The next plan will be empty")
		if strings.Contains(shown.stderr, "is written as") {
			w.Errorf("the file differs from what runs:\n%s", shown)
		}
	})
	const web = "worker_group \"web\" {\n name = \"legacy-web2024\"\n%s\n}\n"
	w.step("refusals", func(w *world) {
		for file, message := range map[string]string{
			legacyFile("shop", "1.36", ""):                                      "runs 1.35, not 1.36",
			legacyFile("shop", "1.35", `worker_group "web" {}`):                 "could be any of legacy-web2024",
			legacyFile("shop", "1.35", `node_group "api" {}`):                   "also has",
			legacyFile("shop", "1.35", fmt.Sprintf(web, "max_size = 1")):        "would stop some",
			legacyFile("shop", "1.35", "") + `network { cidr = "10.3.0.0/16" }`: "not the file's network",
		} {
			w.write(file)
			w.says(w.refuses("adopt", "--auto-approve"), message)
		}
	})
	w.write(legacyFile("shop", "1.35", fmt.Sprintf(web, "desired_size = 1\npre_userdata = \"echo hello\"")+"node_group \"apps\" {}\naddon \"vpc-cni\" {}"))
	before := w.inventory()
	w.step("killed and run again, it marks nothing that others use", func(w *world) {
		w.mustKillAt(afterAWSActs, action("TagRole"), "adopt", "--auto-approve")
		w.says(w.refuses(applyArgs()...), "an earlier adopt of cluster.main did not finish")
		w.says(w.ok("adopt", "--auto-approve"), "the cluster far in us-east-2 uses it too", "a rule of database names it", "the file does not name it", "no sign of this pre_userdata")
		w.planEmpty()
		w.equal("marked", sorted(w.markedUnder("cluster.main")), sorted([]string{"legacy", "apps", "role apps", *template, "own", "legacy-web20240101000000000000000001"}))
		w.equal("writes beyond tags", w.writesBeyondTags(), []string{})
		w.says(w.ok("adopt"), "Nothing to adopt")
		other := w.neighbour()
		other.write(legacyFile("rival", "1.35", ""))
		w.says(other.refuses("adopt", "--auto-approve"), "is already cluster.main in stack shop")
	})
	w.step("a move only retags, and an upgrade keeps the node group and its template", func(w *world) {
		w.edit(`cluster "main"`, movedBlock("cluster.main", "cluster.old")+`cluster "old"`)
		w.apply()
		w.equal("writes beyond tags", w.writesBeyondTags(), []string{})
		w.equal("what exists", slices.DeleteFunc(w.inventory(), isLock), before)
		// Nodes have to join for a roll, and these never had an access entry.
		must(w.eks.CreateAccessEntry(ctx, &eks.CreateAccessEntryInput{
			ClusterName: c.Name, PrincipalArn: new(strings.Replace(ownRole, "/apps", "/shared", 1)), Type: new("EC2_LINUX"),
		}))(w)
		w.edit(`"1.35"`, `"1.36"`)
		w.apply("--no-drain")
		group := w.nodeGroup("cluster.old.node_group.apps")
		w.equal("the node group", []any{*group.NodegroupName, *group.Version, *group.LaunchTemplate.Id, group.Labels["tier"]}, []any{"apps", "1.36", *template, "apps"})
		addon := must(w.eks.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: c.Name, AddonName: new("vpc-cni")}))(w).Addon
		w.contains("the add-on's configuration", *addon.ConfigurationValues, "ENABLE_PREFIX_DELEGATION")
		w.equal("workers", sizes(w.fleet("cluster.old.worker_group.web")), "0/2/8")
	})
	w.step("destroy leaves the references", func(w *world) {
		w.ok("destroy", "--auto-approve")
		left := w.inventory()
		for item, stays := range map[string]bool{
			"role control": true, "role shared": true, "instance-profile shared": true, "security-group " + named: true, "vpc " + c.vpc: true,
			"autoscaling-group legacy-web20250101000000000000000001": true,
			"role apps": false, "launch-template " + *template: false, "security-group " + own: false, "cluster legacy": false,
		} {
			w.equal(item+" exists", slices.Contains(left, item), stays)
		}
	})
}

func TestAdoptSeesAStandbyRegion(t *testing.T) {
	w := newWorld(t)
	c := w.makeLegacyCluster(ekstypes.AuthenticationModeApi)
	w.makeNodeRole("machines")
	w.makeLegacyWorkers(c, "web", "machines", 0)
	must(newClients(w.account.Config("us-east-2")).ec2.CreateLaunchTemplate(w.Context(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("standby"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new("machines")}},
	}))(w)
	w.write(legacyFile("shop", "1.35", `worker_group "web" {}`))
	w.says(w.ok("adopt", "--auto-approve"), "the launch template standby in us-east-2 uses it too")
	w.equal("marked", w.markedUnder(legacyWeb), []string{"web"})
}
