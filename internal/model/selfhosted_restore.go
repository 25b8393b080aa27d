package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"berth/internal/cloud"
	"berth/internal/kind/controlplane"
	"berth/internal/resource"
)

var snapshotName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// addRestore starts a new era when an operator has asked for one. The request is
// withdrawn last, so an interrupted restore starts again.
func (p *selfHostedPlane) addRestore() {
	b, snapshot := p.b, p.have.Restore
	if snapshot == "" {
		return
	}
	bucket, request := p.live.Out.Bucket, controlplane.Path(p.liveName)+"/"+controlplane.RestoreParameter
	fix := fmt.Sprintf(`Write the name of a snapshot in s3://%s to the SSM parameter %s, or "none".`, bucket, request)
	if !snapshotName.MatchString(snapshot) {
		b.Problems.Error(p.Controllers.Block, fmt.Sprintf("%s is to be restored from %q, which is not a snapshot's name", p.Address(), snapshot), fix)
	}
	p.progress = controlplane.Progress{Era: p.progress.Era + 1, Version: p.progress.Version, Snapshot: snapshot}
	proposal := &resource.Proposal{
		Action: resource.ActionReplace, Noun: "etcd data", Fields: resource.Fields{{Name: "snapshot", After: snapshot}},
		Notes: []string{
			"Every controller stops, and the cluster goes back to this snapshot. All that has changed in it since is lost.",
			`To call this off, write "none" to the SSM parameter ` + request + ".",
		},
		Check: func(ctx context.Context) *resource.Lack {
			found, err := b.Kinds.Snapshots.Holds(ctx, bucket, snapshot)
			if found {
				return nil
			}
			err = cmp.Or(err, errors.New("there is no such snapshot"))
			return &resource.Lack{Cause: fmt.Sprintf("%s is to be restored from %s: %v", p.Address(), snapshot, err), Fix: fix}
		},
		Run: func(ctx context.Context) error {
			_, err := cloud.Each(ctx, p.slots, func(ctx context.Context, s *slot) ([]struct{}, error) {
				if s.liveController == nil {
					return nil, nil
				}
				return nil, b.Kinds.Controller.Delete(ctx, *s.liveController)
			})
			if err == nil {
				err = p.setRecords(ctx, p.progress.Tags())
			}
			if err != nil {
				return err
			}
			return controlplane.ClearRestore(ctx, b.AWS, p.liveName)
		},
	}
	p.wired = append(p.wired, b.Graph.Do(resource.Operation{
		Declaration: resource.Declaration{Address: p.Address() + ".restore", At: p.Controllers.Block, After: append(slices.Clone(p.wired), p.handle)},
		Propose:     func(*resource.Refs) *resource.Proposal { return proposal },
	}))
}
