// Package upgrade decides the versions that a cluster passes through. Apply
// takes an upgrade in rounds: each is an ordinary plan for one minor, so control
// plane, add-ons and nodes follow each other as the graph orders them.
package upgrade

import (
	"fmt"
	"strconv"
	"strings"
)

// Minor returns the 35 of "1.35" or "v1.35.2", or 0 for anything else.
func Minor(version string) int {
	_, rest, _ := strings.Cut(version, ".")
	digits, _, _ := strings.Cut(rest, ".")
	minor, _ := strconv.Atoi(digits)
	return minor
}

// Path lists each minor after from, up to and including to.
func Path(from, to string) []string {
	var path []string
	for minor := Minor(from) + 1; Minor(from) > 0 && minor < Minor(to); minor++ {
		path = append(path, fmt.Sprintf("1.%d", minor))
	}
	if Minor(from) > 0 && Minor(to) > Minor(from) {
		path = append(path, to)
	}
	return path
}

// Next is the version for the coming round. A control plane waits for nodes that
// an earlier round left behind.
func Next(live, wanted string, nodesBehind bool) string {
	path := Path(live, wanted)
	switch {
	case len(path) == 0:
		return wanted
	case nodesBehind:
		return live
	}
	return path[0]
}

// Lower returns the older of two versions.
func Lower(a, b string) string {
	if Minor(b) < Minor(a) {
		return b
	}
	return a
}
