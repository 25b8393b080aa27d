package model

import (
	"context"
	"fmt"
	"slices"

	"berth/internal/kube"
	"berth/internal/op/onready"
	"berth/internal/resource"
)

// tagOnReady is on a cluster once its on_ready command has succeeded.
const tagOnReady = "berth:on-ready"

func (b *builder) addOnReady(c *cluster) {
	if len(c.OnReady) == 0 {
		return
	}
	command := onready.Command{Args: c.OnReady, Dir: b.File.Dir, Profile: b.Profile, Output: b.CommandOutput}
	check := func(ctx context.Context) *resource.Lack {
		if err := command.Find(); err != nil {
			return &resource.Lack{Cause: fmt.Sprintf("the on_ready command of %s cannot be run: %v", c.Address(), err), Fix: "Install it, or correct its name."}
		}
		if err := b.lacksAccess(ctx, c, kube.ToWatchNodes); err != nil {
			return &resource.Lack{
				Cause: fmt.Sprintf("on_ready has yet to succeed in %s, but %v", c.Address(), err),
				Fix:   "Run this as one of the cluster's admins, from where its endpoint can be reached.",
			}
		}
		return nil
	}
	c.ready = append(c.ready, b.Graph.Do(resource.Operation{
		Declaration: resource.Declaration{Address: c.Address() + resource.SuffixOnReady, At: c.At("on_ready"), After: slices.Clone(c.ready)},
		Propose: func(r *resource.Refs) *resource.Proposal {
			if c.plane.records(r)[tagOnReady] != "" {
				return nil
			}
			return &resource.Proposal{
				Action: resource.ActionCreate, Noun: "on_ready command", Fields: resource.Fields{{Name: "command", After: c.OnReady}},
				Notes: []string{"Runs once the cluster's nodes are Ready."}, Check: check,
				Run: func(ctx context.Context) error {
					if err := command.Run(ctx, c.plane.endpoint(nil)); err != nil {
						return err
					}
					return c.plane.setRecords(ctx, resource.Tags{tagOnReady: "done"})
				},
			}
		},
	}))
}
