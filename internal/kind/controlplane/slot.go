package controlplane

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"berth/internal/cloud"
	"berth/internal/kind/ec2tag"
	"berth/internal/resource"
)

// settleTimeout is how long EC2 may take to start or stop an instance, or to
// make or free what one uses.
const settleTimeout = 15 * time.Minute

// ofKind filters by kind as well as stack, because workers and their disks carry
// the stack's tags too.
func ofKind(scope *resource.Scope, kind resource.Traits) []types.Filter {
	return slices.Concat(ec2tag.OfStack(scope), ec2tag.Where("tag:"+resource.TagKind, kind.ID))
}

// use is how an interface or a volume stands.
type use struct {
	exists, free bool
	// failed means that EBS has lost the volume, which will never be free again.
	failed   bool
	instance string
}

type useFunc func(ctx context.Context, a *cloud.AWS, id string) (use, error)

// purpose is why an interface or a volume has to be free.
type purpose int

const (
	toAttach purpose = iota
	toDelete
)

// awaitFree waits for an instance that is on its way out to let go, and names at
// once one that is not.
func awaitFree(ctx context.Context, a *cloud.AWS, id string, read useFunc, why purpose) error {
	return cloud.Poll(ctx, settleTimeout, func() (bool, error) {
		u, err := read(ctx, a, id)
		switch {
		case err != nil || u.free:
			return true, err
		case why == toDelete && (!u.exists || u.failed && u.instance == ""):
			return true, nil
		case why == toAttach && u.failed:
			return false, fmt.Errorf("EBS reports that %s has failed; delete it and apply again, and its member copies the data from the others", id)
		}
		resource.Status(ctx, "waiting for %s to be free", id)
		if u.instance == "" {
			return false, nil
		}
		state, err := stateOf(ctx, a, u.instance)
		if err == nil && slices.Contains(livingStates, string(state)) {
			err = fmt.Errorf("%s is held by instance %s; if that is not one of the cluster's controllers, detach it, and run the command again", id, u.instance)
		}
		return false, err
	})
}
