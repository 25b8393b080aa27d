package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"berth/sandbox"
)

// TestKilledAtAnyWrite cuts each story before AWS gets a write, and after it has
// acted but before the reply. The rerun must end as an uncut run does.
func TestKilledAtAnyWrite(t *testing.T) {
	for name, s := range stories() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, writes := uncut(t, name)
			cuts := rand.New(rand.NewPCG(1, 2)).Perm(2 * writes)
			if !*soak {
				cuts = cuts[:s.sample]
			}
			for _, cut := range cuts {
				write, when := cut/2+1, moment(cut%2 == 1)
				t.Run(fmt.Sprintf("write %d, after AWS acted: %t", write, when), func(t *testing.T) {
					w := newWorld(t)
					s.setUp(w)
					w.killAt(when, nthWrite(write), s.args...)
					w.ok(s.args...)
					w.equal("the outcome", w.outcome(s), want)
				})
			}
		})
	}
}

// TestDrainingRollKilledAtAnyWrite does the same to a roll that drains real pods from
// behind a balancer. TestRollResumesAfterAKillAtEachPhase is its sample.
func TestDrainingRollKilledAtAnyWrite(t *testing.T) {
	if !*soak {
		t.Skip("rolls a group some forty times; make soak runs it")
	}
	w, k := rollWorld(t, "1.35", "")
	w.holdAbove(k, map[string]int{"app web": 2, "pool api": 2})
	w.neverUnserved("front")
	for cut, killed := 0, true; killed; cut++ {
		old := instanceIDs(w.fleet(api))
		w.edit(fmt.Sprintf("disk_size = %d", 50+cut), fmt.Sprintf("disk_size = %d", 51+cut))
		killed = w.killAt(moment(cut%2 == 1), nthWrite(cut/2+1), applyArgs()...)
		w.apply()
		fleet := w.fleet(api)
		w.equal(fmt.Sprint("the group after cut ", cut), fmt.Sprint(sizes(fleet), fleet.SuspendedProcesses, disjoint(instanceIDs(fleet), old)), "2/2/2[] true")
		w.settled(k, 2)
		t.Logf("cut %d killed the apply: %t", cut, killed)
	}
}

// TestCreatesWithoutTokens hides new objects for a while, so that a rerun or a
// retry which did not wait for them would make a second.
func TestCreatesWithoutTokens(t *testing.T) {
	const file = "stack {\nname = \"net\"\nregion = \"eu-west-1\"\n}\ncluster \"main\" { version = \"1.35\" }"
	creates := []string{"CreateVpc", "CreateInternetGateway", "AllocateAddress"}
	once := func(w *world, sent ...string) {
		for _, name := range sent {
			w.equal(name+" calls", len(slices.DeleteFunc(w.account.Calls(), func(call sandbox.Call) bool { return call.Action != name })), 1)
		}
		made := census(w.inventory())
		w.equal("NAT gateways and addresses", []int{made["nat-gateway"], made["address"]}, []int{1, 1})
		w.planEmpty()
	}
	t.Run("killed", func(t *testing.T) {
		w := newWorld(t)
		w.write(file)
		w.account.SetChaos(sandbox.Chaos{InvisibleFor: 2 * time.Second})
		for _, name := range []string{"CreateVpc", "CreateNatGateway"} {
			w.mustKillAt(afterAWSActs, action(name), applyArgs()...)
		}
		w.ok(applyArgs()...)
		w.account.SetChaos(sandbox.Chaos{})
		once(w, creates[:2]...) // the first kill may cut off the address's call, which then has to be repeated
	})
	t.Run("reply lost", func(t *testing.T) {
		w := newWorld(t)
		w.write(file)
		w.account.SetChaos(sandbox.Chaos{InvisibleFor: time.Second})
		w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
			if slices.Contains(creates, call.Action) {
				return &sandbox.Fault{Drop: sandbox.DropAfter}
			}
			return nil
		})
		w.ok(applyArgs()...)
		w.account.SetChaos(sandbox.Chaos{})
		once(w, creates...)
	})
}

const throttledAndFaulty, slowAndPaged = "throttled and faulty", "slow and paged"

// TestBadWeather must end each story as in good weather, if need be after a
// clear error and a rerun.
func TestBadWeather(t *testing.T) {
	weathers := map[string]sandbox.Chaos{
		throttledAndFaulty: {ThrottlePercent: 30, ErrorPercent: 5, DropPercent: 5},
		slowAndPaged:       {PageSize: 1, InvisibleFor: 2 * time.Second, IAMDelay: 3 * time.Second},
	}
	seeds := 1
	if *soak {
		seeds = 3
		weathers["everything"] = sandbox.Chaos{ThrottlePercent: 30, ErrorPercent: 5, DropPercent: 5, PageSize: 1, InvisibleFor: 2 * time.Second, IAMDelay: 3 * time.Second}
	}
	for name, s := range stories() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for weather, chaos := range weathers {
				for seed := range seeds {
					if !*soak && weather != s.weather {
						continue
					}
					t.Run(fmt.Sprint(weather, seed), func(t *testing.T) {
						w := newWorld(t)
						want, _ := uncut(t, name)
						s.setUp(w)
						chaos := chaos
						chaos.Seed = uint64(seed)
						w.account.SetChaos(chaos)
						r := w.berth(s.args...)
						w.account.SetChaos(sandbox.Chaos{})
						if r.code != 0 {
							w.Logf("needed a rerun:\n%s", r.stderr[max(0, len(r.stderr)-1500):])
							w.equal("the exit code", r.code, 1)
							w.ok(s.args...)
						}
						w.equal("the outcome", w.outcome(s), want)
					})
				}
			}
		})
	}
}

func TestCredentialsThatExpire(t *testing.T) {
	s := stories()["create"]
	w := newWorld(t)
	s.setUp(w)
	var calls atomic.Int32
	restore := w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
		if call.Write && calls.Add(1) > 25 || calls.Load() > 25 {
			return &sandbox.Fault{Code: "ExpiredToken", Message: "The security token included in the request is expired", Status: 403}
		}
		return nil
	})
	w.says(w.fails(s.args...), "expired")
	restore()
	w.apply()
	want, _ := uncut(t, "create")
	w.equal("the outcome", w.outcome(s), want)
}

// TestFailedListingsWriteNothing denies each read that a plan makes, in turn.
func TestFailedListingsWriteNothing(t *testing.T) {
	names := []string{"destroy"}
	if *soak {
		names = append(names, "destroy features")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			stories()[name].setUp(w)
			w.denyEachRead()
		})
	}
}

func (w *world) denyEachRead() {
	w.account.ResetCalls()
	w.planEmpty()
	reads := slices.Compact(sorted(mapped(w.account.Calls(), func(call sandbox.Call) string { return call.Service + ":" + call.Action })))
	for _, read := range reads {
		restore := w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
			if call.Service+":"+call.Action == read {
				return sandbox.Deny(call)
			}
			return nil
		})
		_, name, _ := strings.Cut(read, ":")
		w.says(w.refuses(applyArgs()...), name)
		restore()
	}
	w.equal("reads were tried", len(reads) > 20, true)
}
