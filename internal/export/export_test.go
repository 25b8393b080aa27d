package export

import (
	"encoding/base64"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"pgregory.net/rapid"

	"berth/internal/cloud"
	"berth/internal/config"
	"berth/internal/kind"
	"berth/internal/resource"
)

func TestEveryKindHasAWriter(t *testing.T) {
	kinds := kind.NewCatalog(&cloud.AWS{})
	var ids []string
	for _, field := range reflect.ValueOf(*kinds).Fields() {
		if !field.CanInterface() {
			continue
		}
		if k, ok := field.Interface().(interface{ Traits() resource.Traits }); ok {
			ids = append(ids, k.Traits().ID)
		}
	}
	if len(ids) != len(kinds.All) {
		t.Fatalf("the catalog has fields for %d kinds, but lists %d", len(ids), len(kinds.All))
	}
	written := cloud.Map(newExporter(Input{Kinds: kinds}).writers(), func(w kindWriter) string { return w.id })
	if diff := cmp.Diff(slices.Sorted(slices.Values(ids)), slices.Sorted(slices.Values(written))); diff != "" {
		t.Errorf("each kind needs one entry in writers (-catalog +writers):\n%s", diff)
	}
}

func TestRefusals(t *testing.T) {
	kinds := kind.NewCatalog(&cloud.AWS{})
	for want, object := range map[string]*resource.Object{
		"cannot export cluster.a.new (novelty)":  {Meta: resource.Meta{Address: "cluster.a.new"}, Kind: resource.Traits{ID: "new", Noun: "novelty"}},
		"cluster.a is still changing (CREATING)": {Meta: resource.Meta{Address: "cluster.a", Busy: "CREATING"}, Kind: kinds.Cluster.Traits()},
		"adopt of cluster.a did not finish":      {Meta: resource.Meta{Address: "cluster.a", Tags: resource.Tags{resource.TagUnfinished: "adopt"}}, Kind: kinds.Cluster.Traits()},
		"owns nothing":                           {Kind: resource.Traits{ID: "foreign"}},
	} {
		if _, err := Terraform(Input{Kinds: kinds, Live: resource.NewSnapshot([]*resource.Object{object})}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

const secret = "s3cr3t-value"

// evaluate writes one setting as an export would, and reads it as Terraform would.
func evaluate(t *rapid.T, fill func(*block)) cty.Value {
	b := &block{e: newExporter(Input{Secrets: Secrets{Variables: map[string]string{"key": secret}}})}
	fill(b)
	files := fileSet{}
	files.write("x.tf", b, "locals")
	text := hclwrite.Format(files["x.tf"].Bytes())
	if strings.Contains(string(text), secret) {
		t.Fatalf("the secret is in:\n%s", text)
	}
	file, problems := hclsyntax.ParseConfig(text, "x.tf", hcl.InitialPos)
	if problems.HasErrors() {
		t.Fatalf("%v in:\n%s", problems, text)
	}
	value, problems := file.Body.(*hclsyntax.Body).Blocks[0].Body.Attributes["x"].Expr.Value(&hcl.EvalContext{
		Variables: map[string]cty.Value{"var": cty.ObjectVal(map[string]cty.Value{"key": cty.StringVal(secret)})},
		Functions: map[string]function.Function{"jsonencode": stdlib.JSONEncodeFunc, "base64encode": function.New(&function.Spec{
			Params: []function.Parameter{{Type: cty.String}}, Type: function.StaticReturnType(cty.String),
			Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
				return cty.StringVal(base64.StdEncoding.EncodeToString([]byte(args[0].AsString()))), nil
			},
		})},
	})
	if problems.HasErrors() {
		t.Fatalf("%v in:\n%s", problems, text)
	}
	return value
}

func TestTextStaysText(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	fragments := []string{"$", "%", "{", "}", "${a}", "%{ if }", "~", `"`, `\`, "\n", "\n", "\r", "\t", " ", "EOT", "for", "null", "é", "#", secret}
	texts := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(fragments), 1, 8), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		for _, text := range rapid.SliceOfN(texts, 10, 10).Draw(t, "texts") {
			tags := evaluate(t, func(b *block) { b.textMap("x", map[string]string{text: text}) })
			if want := cty.ObjectVal(map[string]cty.Value{text: cty.StringVal(text)}); !tags.RawEquals(want) {
				t.Fatalf("got %#v, want %#v", tags, want)
			}
			document, _ := stdlib.JSONEncode(tags)
			if got := evaluate(t, func(b *block) { b.document("x", document.AsString()) }); !got.RawEquals(document) {
				t.Fatalf("got %#v, want %#v", got, document)
			}
			for _, data := range []string{text, text + "\n", strings.ReplaceAll(text, secret, "") + "e\u0301\xff"} {
				got := evaluate(t, func(b *block) { b.set("x", source(b.writer("x").userData(data, nil))) })
				if got.AsString() != base64.StdEncoding.EncodeToString([]byte(data)) {
					t.Fatalf("the user data %q became %s", data, got.AsString())
				}
			}
		}
	})
}

func TestSecretsInScripts(t *testing.T) {
	for script, wantWhole := range map[string]bool{
		`"login ${var.key}"`:                            false,
		`"login ${upper(var.key)}"`:                     true,
		`"login ${var.key} ${base64encode(var.key)}"`:   true,
		`"login ${var.key} ${sensitive("passphrase")}"`: true,
	} {
		options := config.Options{Dir: t.TempDir()}
		text := "variable \"key\" { sensitive = true }\nstack {\nname = \"a\"\nregion = \"eu-west-1\"\n}\n" +
			"cluster \"c\" {\nversion = \"1.35\"\nworker_group \"w\" { pre_userdata = " + script + " }\n}\n"
		if err := os.WriteFile(filepath.Join(options.Dir, "berth.hcl"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		load := func(vars []string) *config.File {
			options.Vars = vars
			file, problems := config.Load(options)
			if problems.HasErrors() {
				t.Fatal(problems)
			}
			return file
		}
		file := load([]string{"key=" + secret})
		want := `"login ${var.key}"`
		if wantWhole {
			want = "var.secret_1"
		}
		w := valueWriter{e: newExporter(Input{Secrets: SecretsOf(file, load)})}
		if got := w.text(file.Clusters[0].Groups[0].PreUserdata); got != want {
			t.Errorf("%s is written as %s, want %s", script, got, want)
		}
	}
}
