package render

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"berth/internal/config"
)

func loadDiagram(t *testing.T) *config.File {
	t.Helper()
	file, problems := config.Load(config.Options{Dir: "testdata/diagram"})
	if problems.HasErrors() {
		t.Fatal(problems)
	}
	return file
}

func TestDiagram(t *testing.T) {
	diagram := Style{}.Diagram(loadDiagram(t))
	golden(t, "diagram.mmd", diagram.Mermaid())
	golden(t, "diagram.svg", diagram.SVG())
}

func TestDiagramKeepsTextAsText(t *testing.T) {
	const name = `"]<script>&_x_ %%`
	file := loadDiagram(t)
	file.LoadBalancers[0].DNSNames = []string{name}
	diagram := NewStyle(false, []string{"legacy-grpc"}).Diagram(file)

	var picture struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(diagram.SVG()), &picture); err != nil || !slices.Contains(picture.Texts, name) {
		t.Errorf("the SVG has the texts %q, %v", picture.Texts, err)
	}
	if !strings.Contains(diagram.Mermaid(), `(["<b>#34;#93;#60;script#62;#38;#95;x#95; #37;#37;</b>"])`) {
		t.Errorf("the Mermaid is:\n%s", diagram.Mermaid())
	}
	if strings.Contains(diagram.Mermaid()+diagram.SVG(), "legacy-grpc") {
		t.Error("a secret shows")
	}
}
