package model

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"berth/internal/cloud"
	"berth/internal/config"
	"berth/internal/kind/controlplane"
	"berth/internal/kind/iam"
	"berth/internal/kind/vpc"
	"berth/internal/kube"
	"berth/internal/op/controllers"
	"berth/internal/resource"
	"berth/internal/selfhosted/boot"
)

const (
	interfaceSuffix = ".network_interface"
	volumeSuffix    = ".etcd_volume"

	usualBoot = 4 * time.Minute
)

// slot is one etcd member's place: an address and a volume that last, and the
// controller that has them for now.
type slot struct {
	number  int
	address string
	subnet  subnet

	liveInterface  *controlplane.LiveInterface
	liveVolume     *controlplane.LiveVolume
	liveController *controlplane.LiveController

	eni        *resource.Handle[controlplane.InterfaceSpec, controlplane.InterfaceRef]
	volume     *resource.Handle[controlplane.VolumeSpec, vpc.Ref]
	controller *resource.Handle[controlplane.ControllerSpec, vpc.Ref]
}

func (p *selfHostedPlane) findSlot(number int) *slot {
	b, address := p.b, p.Address()+".controller."+strconv.Itoa(number)
	return &slot{
		number: number, address: address,
		liveInterface:  resource.Find(b.Live, b.Kinds.Interface, address+interfaceSuffix),
		liveVolume:     resource.Find(b.Live, b.Kinds.EtcdVolume, address+volumeSuffix),
		liveController: resource.Find(b.Live, b.Kinds.Controller, address),
	}
}

// instance is the slot's controller at this point of an apply.
func (s *slot) instance() string {
	if id := s.controller.Out(nil).ID; !resource.IsUnknown(id) {
		return id
	}
	return cloud.Value(s.liveController).ID
}

func (p *selfHostedPlane) addControllers() {
	b := p.b
	if len(p.slots) == 0 {
		return // placeSlots has said why
	}
	role := &nodeRole{address: p.Address() + ".controller_role", purpose: p.Label + ".controllers", at: p.Controllers.Block, tags: p.Tags}
	role.ref = b.addRole(role.address, role.purpose, role.at, role.tags, func(r *resource.Refs) iam.RoleSpec {
		return iam.RoleSpec{Trust: iam.TrustService(b.ec2Service()), Inline: map[string]string{"controller": p.controllerPolicy(r)}}
	}).Out
	profile := b.profileFor(role)
	p.addRestore()
	for _, s := range p.slots {
		p.addSlot(s, profile)
	}
	if p.progress.Members == 0 {
		p.orderFounding()
	} else {
		p.orderReplacements()
	}
	p.healthy = b.Graph.Do(resource.Operation{Declaration: resource.Declaration{Address: p.Address() + ".controllers", At: p.Controllers.Block}, Propose: p.proposeHealthy})
	p.ready = append(p.ready, p.healthy)
}

func (p *selfHostedPlane) addSlot(s *slot, profile *resource.Handle[iam.ProfileSpec, iam.Ref]) {
	b, written := p.b, p.Controllers
	tags := resource.Merge(resource.Tags{"Name": fmt.Sprintf("%s-controller-%d", p.liveName, s.number)}, b.File.Stack.Tags, p.Tags)
	s.eni = resource.Add(b.Graph, b.Kinds.Interface, b.declare(s.address+interfaceSuffix, p.At("subnet_ids"), tags), func(r *resource.Refs, _ *controlplane.LiveInterface) controlplane.InterfaceSpec {
		return controlplane.InterfaceSpec{
			Subnet: s.subnet.id(r), SecurityGroups: append([]string{p.controllerFirewall.Out(r).ID}, p.SecurityGroupIDs...),
			Address: cloud.Value(s.liveVolume).Spec.Peer,
		}
	})
	declared := b.declare(s.address+volumeSuffix, written.Block, tags)
	declared.After = []resource.Node{p.handle} // a volume without authorities is taken for a loss of them
	s.volume = resource.Add(b.Graph, b.Kinds.EtcdVolume, declared, func(r *resource.Refs, _ *controlplane.LiveVolume) controlplane.VolumeSpec {
		return controlplane.VolumeSpec{Zone: s.subnet.zone, Peer: s.eni.Out(r).Address}
	})

	declared = b.declare(s.address, written.Block, tags, p.ownedTag())
	declared.After = slices.Concat(p.wired, subnets{s.subnet}.routes())
	s.controller = resource.Add(b.Graph, b.Kinds.Controller, declared, func(r *resource.Refs, _ *controlplane.LiveController) controlplane.ControllerSpec {
		spec := controlplane.ControllerSpec{
			Image: p.wanted.Image, InstanceType: written.InstanceType, DiskSize: written.DiskSize, ProfileARN: profile.Out(r).ARN,
			Interface: s.eni.Out(r).ID, Pool: p.pool(r, controlplane.APIPort), Boot: p.bootOf(r, s), Tags: s.controller.Tags,
			DiskTags: resource.Merge(tags, resource.Tags{resource.TagStack: b.File.Stack.Name, resource.TagAddress: s.address}),
		}
		if p.progress.Members > 0 {
			spec.Roll = p.roll
		}
		return spec
	})
}

func (p *selfHostedPlane) bootOf(r *resource.Refs, s *slot) boot.Controller {
	document := boot.Controller{
		Node: p.bootNode(r, p.wanted.Version, config.Arch(p.wanted.Arch)), Slot: s.number, Address: s.eni.Out(r).Address, Volume: s.volume.Out(r).ID,
		Peers:   cloud.Map(p.slots, func(peer *slot) string { return peer.eni.Out(r).Address }),
		PodCIDR: p.wanted.PodCIDR, ServiceCIDR: p.wanted.ServiceCIDR, Flannel: p.wanted.Networking == flannel,
		Bucket: p.handle.Out(r).Bucket, Era: p.progress.Era,
	}
	if s.number == 1 && p.progress.Members == 0 {
		document.Founder, document.Snapshot = true, p.progress.Snapshot
	}
	return document
}

// running describes the controllers to their operations. It is called at apply.
func (p *selfHostedPlane) running() controllers.Plane {
	plane := controllers.Plane{
		AWS: p.b.AWS, Name: p.liveName, Instances: cloud.Map(p.slots, (*slot).instance), Members: p.progress.Members, Pool: p.pool(nil, controlplane.APIPort),
	}
	if !p.b.NoDrain {
		plane.Drainer = func(ctx context.Context) (*kube.Client, error) {
			return p.b.Connect(ctx, p.endpoint(nil), kube.ToDrain)
		}
	}
	return plane
}

func (p *selfHostedPlane) roll(ctx context.Context, old string, changes resource.Fields, swap func() (string, error)) error {
	onlyAiling := !slices.ContainsFunc(changes, func(field resource.Field) bool { return field.Effect == resource.Roll && field.Name != "health" })
	return p.running().Replace(ctx, old, onlyAiling, swap)
}

// orderFounding has the first controller start etcd alone, and records that before
// any other starts. From then on, a controller with no data can only join.
func (p *selfHostedPlane) orderFounding() {
	first := p.slots[0]
	founded := p.b.Graph.Do(resource.Operation{
		Declaration: resource.Declaration{Address: first.address, At: p.Controllers.Block, After: []resource.Node{first.controller}},
		Propose: func(*resource.Refs) *resource.Proposal {
			return &resource.Proposal{Action: resource.ActionUpdate, Noun: "first etcd member", Implied: true, Usual: usualBoot, Run: func(ctx context.Context) error {
				plane := controllers.Plane{AWS: p.b.AWS, Name: p.liveName, Pool: p.pool(nil, controlplane.APIPort)}
				if err := plane.AwaitHealthy(ctx, first.instance()); err != nil {
					return err
				}
				return p.setRecords(ctx, controlplane.Progress{Era: p.progress.Era, Members: 1, Version: p.wanted.Version}.Tags())
			}}
		},
	})
	for _, s := range p.slots[1:] {
		s.controller.After = append(s.controller.After, founded)
	}
}

// orderReplacements starts the missing and the dead together, since they may need
// each other for a quorum. The others follow one at a time, the ailing first.
func (p *selfHostedPlane) orderReplacements() {
	var earlier []resource.Node
	var ailing, serving []*slot
	for _, s := range p.slots {
		switch live := s.liveController; {
		case live == nil || live.Broken != "" || live.Spec.Boot.Era < p.progress.Era:
			earlier = append(earlier, s.controller)
		case controlplane.Serving(*live):
			serving = append(serving, s)
		default:
			ailing = append(ailing, s)
		}
	}
	for _, s := range slices.Concat(ailing, serving) {
		s.controller.After = append(s.controller.After, earlier...)
		earlier = []resource.Node{s.controller}
	}
}

// proposeHealthy holds back the workers until the controllers are done.
func (p *selfHostedPlane) proposeHealthy(r *resource.Refs) *resource.Proposal {
	var changing, unsettled bool
	for _, s := range p.slots {
		changing = resource.IsUnknown(s.controller.Out(r).ID) || changing
		unsettled = unsettled || s.liveController == nil || !controlplane.Serving(*s.liveController)
	}
	reached := controlplane.Progress{Era: p.progress.Era, Members: len(p.slots), Version: p.wanted.Version}
	if !changing && !unsettled && reached == p.recorded {
		return nil
	}
	return &resource.Proposal{
		Action: resource.ActionUpdate, Noun: "controller health", Implied: changing || reached == p.recorded, Usual: usualBoot,
		Fields: resource.Fields{{Name: "controllers", Before: "not seen healthy yet", After: "healthy"}},
		Run: func(ctx context.Context) error {
			plane := p.running()
			if err := plane.AwaitHealthy(ctx, plane.Instances...); err != nil || reached == p.recorded {
				return err
			}
			return p.setRecords(ctx, reached.Tags())
		},
	}
}
