package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"berth/sandbox"
)

func TestSelfHostedMoveAndRelease(t *testing.T) {
	w := newWorld(t)
	network := w.existingNetwork()
	w.makeHostedZone("example.com", "")

	w.step("what would leave nodes stranded is warned of", func(w *world) {
		w.write(network.selfHosted(`pod_cidr = "10.200.0.0/22"`, `worker_group "general" { public_ip = true }`))
		w.edit("private_subnet_ids", "public_subnet_ids")
		w.says(w.ok("plan"), "has room for 4 nodes", "gives out no public addresses")
	})

	w.write(network.selfHosted("count = 1\ndns_zone = \"example.com\"", `worker_group "general" {}`))
	var collided atomic.Bool
	w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
		if call.Action == "PutBucketTagging" && !collided.Swap(true) {
			return &sandbox.Fault{Code: "OperationAborted", Status: http.StatusConflict}
		}
		return nil
	})
	w.ok(applyArgs()...)
	w.equal("S3 turned a change away once", collided.Load(), true)
	before := w.inventory()

	w.step("a move that is stopped half-way only retags", func(w *world) {
		w.edit(`cluster "main" {`, "moved {\nfrom = cluster.main\nto = cluster.prod\n}\ncluster \"prod\" {")
		w.mustKillAt(afterAWSActs, action("AddTagsToResource"), applyArgs()...)
		w.apply()
		w.edit("moved {\nfrom = cluster.main\nto = cluster.prod\n}", "")
		w.planEmpty()
		w.equal("what exists", w.inventory(), before)
	})

	w.step("a release leaves it running and unmarked", func(w *world) {
		w.says(w.refuses("release", "cluster.prod.controller.1", "--auto-approve"), "cannot be released alone")
		w.says(w.refuses("release", "cluster.prod.worker_group.general", "--auto-approve"), "Release cluster.prod first")
		w.mustKillAt(afterAWSActs, action("RemoveTagsFromResource"), "release", "cluster.prod", "--auto-approve")
		w.says(w.refuses(applyArgs()...), "Run berth release cluster.prod again")
		w.ok("release", "cluster.prod", "--auto-approve")
		w.equal("what is still marked", w.marked(), map[string]string{})
		w.equal("the tags on its parameters and its bucket", w.controlPlaneTags("edge-main"), []string(nil))
		w.edit(`cluster "prod" {`, "cluster \"prod\" {\nname = \"edge-main\"")
		w.says(w.refuses(applyArgs()...), `self-hosted cluster "edge-main" already exists and is not this stack's`)

		w.ok("destroy", "--auto-approve")
		isBerths := func(item string) bool { return strings.Contains(item, "/lock") || strings.Contains(item, "TXT") }
		w.equal("what outlives the stack", slices.DeleteFunc(w.inventory(), isBerths), slices.DeleteFunc(before, isBerths))
	})
}
