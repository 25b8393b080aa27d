package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"berth/sandbox"
)

const (
	region = "eu-west-1"
	// commandLimit only keeps a hung command from taking the whole run with it.
	commandLimit = 5 * time.Minute
)

// world is an empty AWS account and a directory for a stack's files.
type world struct {
	*testing.T
	account *sandbox.Account
	// program is the berth that the test runs.
	program string
	dir     string
	env     []string
	clients
}

// newWorld has no Kubernetes, like a cluster whose endpoint is private. It makes
// the test parallel.
func newWorld(t *testing.T) *world { return newWorldWith(t, sandbox.AccountOptions{NoKube: true}) }

// kubeSlots bounds the real API servers, which cost a core to start.
var kubeSlots = make(chan struct{}, 3)

// newKubeWorld gives each cluster a real API server.
func newKubeWorld(t *testing.T) *world { return newWorldWith(t, sandbox.AccountOptions{}) }

func newWorldWith(t *testing.T, options sandbox.AccountOptions) *world {
	t.Parallel()
	return openWorld(t, options)
}

// openWorld is for a test that is parallel already, or needs a second account.
func openWorld(t *testing.T, options sandbox.AccountOptions) *world {
	if !options.NoKube {
		kubeSlots <- struct{}{}
		t.Cleanup(func() { <-kubeSlots })
	}
	account, err := server.NewAccount(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(account.Close)
	return &world{T: t, account: account, program: binary, dir: t.TempDir(), env: account.Env(), clients: newClients(account.Config(region))}
}

// neighbour is another directory in the same account.
func (w *world) neighbour() *world {
	other := *w
	other.dir = w.TempDir()
	return &other
}

// step runs a named part of a longer story, and ends the story if it fails.
func (w *world) step(name string, part func(*world)) {
	w.Helper()
	if !w.Run(name, func(t *testing.T) {
		inner := *w
		inner.T = t
		part(&inner)
	}) {
		w.FailNow()
	}
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// must unwraps a client call: must(w.ec2.DescribeVpcs(ctx, in))(w).
func must[T any](value T, err error) func(*world) T {
	return func(w *world) T {
		w.Helper()
		w.check(err)
		return value
	}
}

func (w *world) write(hcl string) {
	w.check(os.WriteFile(filepath.Join(w.dir, "berth.hcl"), []byte(hcl), 0o600))
}

// example copies a directory of examples/ in, unchanged.
func (w *world) example(name string) {
	w.check(os.CopyFS(w.dir, os.DirFS(filepath.Join("..", "..", "examples", name))))
}

// edit changes text that must occur in berth.hcl.
func (w *world) edit(old, replacement string) {
	w.Helper()
	text := string(must(os.ReadFile(filepath.Join(w.dir, "berth.hcl")))(w))
	if !strings.Contains(text, old) {
		w.Fatalf("berth.hcl has no %q", old)
	}
	w.write(strings.Replace(text, old, replacement, 1))
}

type result struct {
	stdout, stderr string
	code           int
}

func (r result) String() string { return r.stdout + r.stderr }

// running is a command that has been started.
type running struct {
	*exec.Cmd
	wait func() result
}

// start passes on nothing of the test's own environment, so no real credentials
// can reach the command.
func (w *world) start(program string, args ...string) running {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), commandLimit)
	command := exec.CommandContext(ctx, program, args...)
	var stdout, stderr bytes.Buffer
	command.Dir, command.Stdout, command.Stderr = w.dir, &stdout, &stderr
	command.Env = append([]string{"HOME=" + w.dir, "PATH=" + server.ToolsDir + ":/usr/bin:/bin"}, w.env...)
	command.WaitDelay = time.Second
	w.check(command.Start())
	return running{command, sync.OnceValue(func() result {
		defer cancel()
		err := command.Wait()
		if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
			stderr.WriteString(err.Error())
		}
		return result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
	})}
}

// berth runs a command, whatever comes of it.
func (w *world) berth(args ...string) result { return w.start(w.program, args...).wait() }

// ok runs a command that must succeed.
func (w *world) ok(args ...string) result {
	w.Helper()
	r := w.berth(args...)
	if r.code != 0 {
		w.Fatalf("berth %s exited %d:\n%s", strings.Join(args, " "), r.code, r)
	}
	return r
}

// fails runs a command that must exit 1.
func (w *world) fails(args ...string) result {
	w.Helper()
	r := w.berth(args...)
	if r.code != 1 {
		w.Fatalf("berth %s exited %d, want 1:\n%s", strings.Join(args, " "), r.code, r)
	}
	return r
}

// refuses runs a command that must exit 1 before its first write.
func (w *world) refuses(args ...string) result {
	w.Helper()
	before := len(w.writes())
	r := w.fails(args...)
	if wrote := w.writes()[before:]; len(wrote) > 0 {
		w.Fatalf("berth %s refused only after %v:\n%s", strings.Join(args, " "), wrote, r)
	}
	return r
}

// holds searches the output, whatever its line breaks.
func (r result) holds(fragment string) bool {
	return strings.Contains(strings.Join(strings.Fields(r.String()), " "), fragment)
}

func (w *world) says(r result, fragments ...string) {
	w.Helper()
	for _, fragment := range fragments {
		if !r.holds(fragment) {
			w.Errorf("the output lacks %q:\n%s", fragment, r)
		}
	}
}

// applyArgs is an unattended apply.
func applyArgs(flags ...string) []string {
	return append([]string{"apply", "--auto-approve"}, flags...)
}

// apply applies, and checks that a second plan is empty.
func (w *world) apply(flags ...string) result {
	w.Helper()
	r := w.ok(applyArgs(flags...)...)
	w.planEmpty(variableFlags(flags)...)
	return r
}

func variableFlags(flags []string) (kept []string) {
	for i, flag := range flags {
		if flag == "--var" || flag == "--var-file" {
			kept = append(kept, flag, flags[i+1])
		}
	}
	return kept
}

func (w *world) planEmpty(flags ...string) {
	w.Helper()
	if r := w.berth(append([]string{"plan", "--detailed-exitcode"}, flags...)...); r.code != 0 {
		w.Fatalf("the plan is not empty (exit %d):\n%s", r.code, r)
	}
}

type change struct {
	Address, Action string
	Fields          []struct {
		Name          string
		Before, After any
	}
}

func (w *world) plan(flags ...string) []change {
	w.Helper()
	var plan struct{ Changes []change }
	w.check(json.Unmarshal([]byte(w.ok(append([]string{"plan", "--json"}, flags...)...).stdout), &plan))
	return plan.Changes
}

// planned lists a plan's changes as "action address", sorted.
func (w *world) planned(flags ...string) []string {
	w.Helper()
	return sorted(mapped(w.plan(flags...), func(c change) string { return c.Action + " " + c.Address }))
}

// destroy destroys, and checks that the account holds just what it held before.
func (w *world) destroy(before []string, flags ...string) result {
	w.Helper()
	r := w.ok(append([]string{"destroy", "--auto-approve"}, flags...)...)
	w.equal("what is left after destroy", w.inventory(), before)
	return r
}

// writes lists the write calls that Berth has made, as "service:Action".
func (w *world) writes() (actions []string) {
	for _, call := range w.account.Calls() {
		if call.Write {
			actions = append(actions, call.Service+":"+call.Action)
		}
	}
	return actions
}

type moment bool

const (
	beforeAWSActs moment = false
	afterAWSActs  moment = true
)

// killAt runs a command and sends it SIGKILL at the first call that matches:
// either before AWS acts on it, or after, but before the reply. It reports
// whether that call came; if not, the command must have succeeded.
func (w *world) killAt(when moment, matches func(sandbox.Call) bool, args ...string) bool {
	w.Helper()
	var mu sync.Mutex
	var command running
	killed := false
	trip := func(call sandbox.Call) bool {
		mu.Lock()
		defer mu.Unlock()
		if killed || !matches(call) {
			return false
		}
		killed = true
		_ = command.Process.Kill()
		return true
	}
	mu.Lock()
	var remove func()
	if when == afterAWSActs {
		remove = w.account.Observe(func(call sandbox.Call) { trip(call) })
	} else {
		remove = w.account.Intercept(func(call sandbox.Call) *sandbox.Fault {
			if trip(call) {
				return &sandbox.Fault{Drop: sandbox.DropBefore}
			}
			return nil
		})
	}
	command = w.start(w.program, args...)
	mu.Unlock()
	r := command.wait()
	remove()
	mu.Lock()
	defer mu.Unlock()
	if !killed && r.code != 0 {
		w.Fatalf("berth %s exited %d:\n%s", strings.Join(args, " "), r.code, r)
	}
	return killed
}

// mustKillAt is killAt for a call that has to come.
func (w *world) mustKillAt(when moment, matches func(sandbox.Call) bool, args ...string) {
	w.Helper()
	if !w.killAt(when, matches, args...) {
		w.Fatal("the command ended before the call at which it was to be killed")
	}
}

// action matches calls by name.
func action(names ...string) func(sandbox.Call) bool {
	return func(call sandbox.Call) bool { return slices.Contains(names, call.Action) }
}

// nthWrite matches the nth write, counting from 1.
func nthWrite(n int) func(sandbox.Call) bool {
	return func(call sandbox.Call) bool {
		if call.Write {
			n--
		}
		return call.Write && n == 0
	}
}
