package model

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"berth/internal/kind/vpc"
)

// warnOfLockOut warns of any change that shuts someone out. AWS does not tell a
// caller its own address, and Berth asks nobody else.
func (f *features) warnOfLockOut() {
	if f.live == nil {
		return
	}
	c, have := f.c, f.live.Spec
	const then = " Steps of this apply that use Kubernetes, such as drains, come after the change. Berth can undo it from anywhere."
	open := len(c.EndpointCIDRs) == 0 || slices.Contains(c.EndpointCIDRs, vpc.Anywhere)
	dropped := slices.DeleteFunc(slices.Clone(have.EndpointCIDRs), func(old string) bool {
		return open || slices.ContainsFunc(c.EndpointCIDRs, func(kept string) bool { return holds(kept, old) })
	})
	switch {
	case have.EndpointPublic && !c.EndpointPublic:
		f.Problems.Warn(c.At("endpoint_public"), fmt.Sprintf("this closes the public endpoint of %s, and locks you out of Kubernetes unless you connect from its VPC", c.Address()),
			"Make sure that you have a way in, and that security_group_ids opens port 443 to it."+then)
	case have.EndpointPublic && len(dropped) > 0, have.EndpointPrivate && !c.EndpointPrivate && !open:
		f.Problems.Warn(c.At("endpoint_cidrs"),
			fmt.Sprintf("this narrows the endpoint of %s, and locks you out of Kubernetes unless you connect from %s", c.Address(), strings.Join(c.EndpointCIDRs, ", ")),
			"Make sure that your public address is in endpoint_cidrs."+then)
	}
}

// holds reports whether one CIDR block includes another.
func holds(outer, inner string) bool {
	wide, _ := netip.ParsePrefix(outer)
	narrow, _ := netip.ParsePrefix(inner)
	return wide.Bits() <= narrow.Bits() && wide.Contains(narrow.Addr())
}
