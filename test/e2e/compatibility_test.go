package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// releases are the commits whose stacks, records and saved plans must keep working.
var releases = []string{"69dfa6d"}

var update = flag.Bool("update", false, "write testdata/released again, with the newest release")

// buildRelease builds berth from the repository's history, once.
func buildRelease(t *testing.T, commit string) string {
	dir := filepath.Join(server.ToolsDir, "..", "..", "releases", commit)
	build := exec.CommandContext(t.Context(), "sh", "-ec",
		`[ -x "$1/berth" ] || { mkdir -p "$1"; git archive "$2" | tar -x -C "$1"; go -C "$1" build -buildvcs=false -o berth ./cmd/berth; }`, "sh", dir, commit)
	build.Dir = filepath.Join("..", "..")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s, which needs the whole history: %v\n%s", commit, err, out)
	}
	return filepath.Join(dir, "berth")
}

// TestWhatAReleaseLeftStillWorks starts each story with a release and ends it with this code.
func TestWhatAReleaseLeftStillWorks(t *testing.T) {
	if !*soak {
		t.Skip("builds each release; make soak runs it")
	}
	for _, commit := range releases {
		released := buildRelease(t, commit)
		for name, s := range stories() {
			for handover, run := range map[string]func(old, w *world){
				"a stack": func(old, _ *world) { old.ok(s.args...) },
				"a killed command": func(old, w *world) {
					_, writes := uncut(w.T, name)
					old.mustKillAt(afterAWSActs, nthWrite(writes/2), s.args...)
					w.ok(s.args...)
				},
				"a saved plan": func(old, w *world) {
					plan, flags := []string{"plan", "--out", "saved"}, variableFlags(s.args)
					if s.args[0] == "destroy" {
						plan = append(plan, "--destroy")
					}
					if slices.Contains(s.args, "--no-drain") {
						flags = append(flags, "--no-drain")
					}
					old.ok(append(plan, flags...)...)
					w.ok(append([]string{"apply", "--plan", "saved"}, flags...)...)
				},
			} {
				t.Run(fmt.Sprintf("%s, %s, %s", commit, name, handover), func(t *testing.T) {
					w := newWorld(t)
					old := *w
					old.program = released
					s.setUp(&old)
					run(&old, w)
					want, _ := uncut(t, name)
					w.equal("the outcome", w.outcome(s), want)
				})
			}
		}
	}
}

// madeUpID matches what differs between accounts: ids, and the digest of the ARN of the role "team".
var madeUpID = regexp.MustCompile(`\b(\d{12}|(vpc|subnet|team)-[0-9a-f]+|[0-9A-Z]{20,})\b`)

// TestWantsWhatTheReleaseWanted is the quick check of the same: were an address or a
// field to differ from the release's, so would a plan of the release's stack.
func TestWantsWhatTheReleaseWanted(t *testing.T) {
	for _, name := range []string{"create", "create features"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			stories()[name].setUp(w)
			wanted := func() (lines []string) {
				for _, c := range w.plan() {
					lines = append(lines, madeUpID.ReplaceAllString(c.Address, "ID"))
					for _, field := range c.Fields {
						lines = append(lines, madeUpID.ReplaceAllString(fmt.Sprintf("%s %s = %v", c.Address, field.Name, field.After), "ID"))
					}
				}
				return sorted(lines)
			}
			got, golden := wanted(), filepath.Join("testdata", "released", strings.ReplaceAll(name, " ", "-")+".txt")
			if *update {
				w.program = buildRelease(t, releases[len(releases)-1])
				w.check(os.WriteFile(golden, []byte(strings.Join(wanted(), "\n")+"\n"), 0o600))
			}
			w.equal("the plan", got, strings.Split(strings.TrimSpace(string(must(os.ReadFile(golden))(w))), "\n"))
		})
	}
}
