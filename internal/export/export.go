// Package export writes a live stack as resources of Terraform's AWS provider,
// with the import blocks that bring them into a state. It does no I/O.
package export

import (
	"errors"
	"fmt"
	"slices"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"berth/internal/kind"
	"berth/internal/resource"
)

// Input is a stack as discovery saw it.
type Input struct {
	resource.Owner
	Account, Partition string
	Kinds              *kind.Catalog
	Live               *resource.Snapshot
	Details            Details
	Secrets            Secrets
}

// Details are what the provider compares, and discovery has no use for.
type Details struct {
	// Rules are those of the stack's security groups, with the ids by which they are imported.
	Rules []ec2types.SecurityGroupRule
	// Disks are the volumes attached to the stack's controllers.
	Disks []ec2types.Volume
	// Templates holds the latest version of each, by id.
	Templates map[string]ec2types.LaunchTemplateVersion
	Fleets    map[string]asgtypes.AutoScalingGroup

	// The rest is for adopted objects only.

	Roles      map[string]iamtypes.Role      // by ARN
	NodeGroups map[string]ekstypes.Nodegroup // by ARN
	LogKeys    map[string]string             // by the log group's name
}

// Result is what an export gives.
type Result struct {
	// Files holds each file's text by its name.
	Files     map[string][]byte
	Resources int
	// Warnings name what the files could not hold.
	Warnings []string
}

// ErrEmpty means that there is nothing to export.
var ErrEmpty = errors.New("the stack owns nothing in this account and region; berth apply builds it")

// exporter holds one export while it is put together.
type exporter struct {
	Input
	resources []*managed
	labels    map[string]bool
	// references maps what AWS calls an object to the expression that yields it.
	references map[string]string
	// mentions are the references that also replace text inside documents.
	mentions  []substitute
	variables variables
	warnings  []string
}

// kindWriter writes the objects of one kind.
type kindWriter struct {
	id    string
	write func(*resource.Object)
}

func writer[S, O any](k resource.Kind[S, O], write func(resource.Live[S, O])) kindWriter {
	return kindWriter{k.Traits().ID, func(object *resource.Object) { write(*resource.As(k, object)) }}
}

// noResource is for a kind that needs no resource of its own.
func noResource[S, O any](k resource.Kind[S, O]) kindWriter {
	return writer(k, func(resource.Live[S, O]) {})
}

// writers has an entry for every kind, in the order in which the files read best.
func (e *exporter) writers() []kindWriter {
	k := e.Kinds
	return []kindWriter{
		writer(k.VPC, e.vpc),
		writer(k.Subnet, e.subnet),
		writer(k.Gateway, e.gateway),
		writer(k.Address, e.address),
		writer(k.NAT, e.nat),
		writer(k.RouteTable, e.routeTable),
		writer(k.SecurityGroup, e.securityGroup),
		noResource(k.Rule), // written with its group

		writer(k.Role, e.role),
		writer(k.Profile, e.profile),
		writer(k.Provider, e.provider),

		writer(k.LogGroup, e.logGroup),
		writer(k.Cluster, e.cluster),
		writer(k.NodeAccess, e.nodeAccess),
		writer(k.Access, e.access),
		writer(k.Addon, e.addon),
		writer(k.PodIdentity, e.podIdentity),
		writer(k.FargateProfile, e.fargateProfile),
		noResource(k.Leftovers), // Kubernetes' own

		writer(k.SelfHosted, e.selfHosted),
		writer(k.Snapshots, e.snapshots),
		writer(k.Interface, e.controllerInterface),
		writer(k.EtcdVolume, e.etcdVolume),
		writer(k.Controller, e.controller),
		writer(k.NATAccess, e.natAccess),

		writer(k.Template, e.template),
		writer(k.Group, e.workerGroup),
		writer(k.NodeGroup, e.nodeGroup),
		writer(k.Attachment, e.attachment),

		writer(k.Balancer, e.balancer),
		writer(k.ClusterBalancer, e.balancer),
		writer(k.Listener, e.listener),
		writer(k.TargetGroup, e.targetGroup),
		writer(k.Record, e.record),
	}
}

// Terraform writes everything that the stack owns, or fails.
func Terraform(in Input) (*Result, error) {
	e := newExporter(in)
	owned := slices.DeleteFunc(slices.Clone(in.Live.Objects), func(o *resource.Object) bool { return o.Address == "" })
	if len(owned) == 0 {
		return nil, ErrEmpty
	}
	writers := e.writers()
	for _, object := range owned {
		switch {
		case !slices.ContainsFunc(writers, func(w kindWriter) bool { return w.id == object.Kind.ID }):
			return nil, fmt.Errorf("this Berth cannot export %s (%s), and writes no export that leaves something out", object.Address, object.Kind.Noun)
		case object.Busy != "":
			return nil, fmt.Errorf("%s is still changing (%s); let berth apply finish, and export again", object.Address, object.Busy)
		case object.Tags[resource.TagUnfinished] != "":
			return nil, fmt.Errorf("an earlier %s of %s did not finish; run it again, and then export", object.Tags[resource.TagUnfinished], object.Address)
		case object.Broken != "":
			e.warn("%s is not working (%s), so the plan may replace it.", object.Address, object.Broken)
		case object.Tags.Adopted() && object.Kind.Precious:
			e.warn("%s was adopted, so it and its parts may have rare settings that Berth does not read. Look for those in the plan.", object.Address)
		}
	}
	for _, w := range writers {
		for _, object := range owned {
			if object.Kind.ID == w.id {
				w.write(object)
			}
		}
	}
	files := e.files()
	files[NoteFile] = e.note(owned)
	return &Result{Files: files, Resources: len(e.resources), Warnings: e.warnings}, nil
}

func newExporter(in Input) *exporter {
	return &exporter{Input: in, labels: map[string]bool{}, references: map[string]string{}, variables: newVariables(in.Secrets)}
}

func (e *exporter) warn(format string, args ...any) {
	e.warnings = append(e.warnings, e.variables.redact(fmt.Sprintf(format, args...)))
}
