package diag

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
)

const source = "a = 1\n\tnamé = \"x\x1b\"\npassword = \"hunter2\"\nprivate = 1\n"

func span(line int, text string) hcl.Range {
	start := strings.Index(source, text)
	return hcl.Range{Filename: "f.hcl", Start: hcl.Pos{Line: line, Byte: start}, End: hcl.Pos{Line: line, Byte: start + len(text)}}
}

func render(p *Printer, list List) string {
	var out strings.Builder
	p.Print(&out, list)
	return out.String()
}

func TestPrint(t *testing.T) {
	var list List
	list.Warn(span(4, "private"), "late", "")
	if list.HasErrors() {
		t.Error("a warning counts as an error")
	}
	list.Error(span(3, "password"), `"hunter2" is weak`, "not hunter2")
	list.Error(span(2, "\"x\x1b\""), "bad", "mend it")
	list.Error(span(2, "\"x\x1b\""), "bad", "mend it")
	list.Error(hcl.Range{}, "no source", "one\ntwo")
	p := &Printer{Sources: map[string][]byte{"f.hcl": []byte(source)}, Private: []hcl.Range{span(4, "private")}, Secrets: []string{"hunter2"}}
	want := `Error: no source
  Fix: one
       two

Error: bad
  f.hcl:2
  2 |  namé = "x�"
    |         ^^^^
  Fix: mend it

Error: "(sensitive)" is weak
  f.hcl:3
  Fix: not (sensitive)

Warning: late
  f.hcl:4

`
	if got := render(p, list); got != want || !list.HasErrors() {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if p.Color = true; !strings.Contains(render(p, list), "\x1b[1;31mError:\x1b[0m") {
		t.Error("no colour")
	}
}

func TestPrintBoundsItsOutput(t *testing.T) {
	var list List
	for i := range maxPrinted + 7 {
		list.Error(hcl.Range{Filename: "f", Start: hcl.Pos{Line: 1, Byte: 5000}, End: hcl.Pos{Line: 1, Byte: 9000}}, fmt.Sprint(i), "")
	}
	got := render(&Printer{Sources: map[string][]byte{"f": []byte(strings.Repeat("x", 10_000))}}, list)
	if !strings.HasSuffix(got, "7 more problems are not shown.\n") || len(got) > maxPrinted*600 {
		t.Errorf("%d bytes, ending in %q", len(got), got[len(got)-50:])
	}
}

func TestSuggest(t *testing.T) {
	candidates := []string{"min_size", "max_size", "name", "os", "instance_types"}
	for word, want := range map[string]string{
		"min_sise": "min_size", "MinSize": "min_size", "nane": "name", "instance-type": "instance_types",
		"mix_size": "max_size", "x": "", "id": "", "region": "", "": "",
	} {
		if got := Suggest(word, candidates); got != want {
			t.Errorf("Suggest(%q) = %q, want %q", word, got, want)
		}
	}
}

func TestRedact(t *testing.T) {
	secrets := []string{"", "7", "secret", "secret-two", "a\nb\"cdef"}
	for text, want := range map[string]string{
		"mysecrets":         "my(sensitive)s",
		"secret-two secret": "(sensitive) (sensitive)",
		"7 of 170":          "(sensitive) of 170",
		`is "a\nb\"cdef"`:   `is "(sensitive)"`,
	} {
		if got := Redact(text, secrets); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestATerminalGetsWholeWords(t *testing.T) {
	list := List{{Severity: Error, Cause: "one two three four\n  five six seven eight nine", Fix: "run berth apply again\nor not"}}
	want := `Error: one two three
       four
  five six seven
  eight nine
  Fix: run berth
       apply again
       or not

`
	if got := render(&Printer{Columns: 20}, list); got != want {
		t.Errorf("got:\n%s", got)
	}
}
