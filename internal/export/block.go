package export

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"berth/internal/cloud"
	"berth/internal/resource"
)

// expression gives HCL source. It runs once every resource has been declared,
// so that the order of declaring does not limit references.
type expression func() string

func source(text string) expression { return func() string { return text } }

// block is a resource's body, or a block within it. Its methods leave out a
// zero value, unless they say otherwise.
type block struct {
	e *exporter
	// place says where the block is, for the descriptions of variables.
	place    string
	settings []setting
	blocks   []nested
}

type setting struct {
	name, comment string
	value         expression
}

type nested struct {
	name string
	*block
}

func (b *block) set(name string, value expression) {
	b.settings = append(b.settings, setting{name: name, value: value})
}

// explain puts a comment above the last setting.
func (b *block) explain(comment string) { b.settings[len(b.settings)-1].comment = comment }

func (b *block) add(name string) *block {
	inner := &block{e: b.e, place: b.place + "." + name}
	b.blocks = append(b.blocks, nested{name, inner})
	return inner
}

func (b *block) writer(name string) valueWriter { return valueWriter{b.e, b.place + "." + name} }

func (b *block) text(name, value string) {
	if value != "" {
		b.alwaysText(name, value)
	}
}

func (b *block) alwaysText(name, value string) {
	b.set(name, func() string { return b.writer(name).text(value) })
}

func (b *block) texts(name string, values []string) {
	if len(values) > 0 {
		b.set(name, func() string { return list(cloud.Map(values, b.writer(name).text)) })
	}
}

func (b *block) textMap(name string, values map[string]string) {
	if len(values) > 0 {
		b.set(name, func() string { return b.writer(name).textMap(values) })
	}
}

func (b *block) number(name string, value int) {
	if value != 0 {
		b.alwaysNumber(name, value)
	}
}

func (b *block) alwaysNumber(name string, value int) {
	b.set(name, func() string { return b.writer(name).number(strconv.Itoa(value)) })
}

func (b *block) flag(name string, value bool) {
	if value {
		b.alwaysFlag(name, value)
	}
}

// givenFlag is for a setting in which false differs from none.
func (b *block) givenFlag(name string, value *bool) {
	if value != nil {
		b.alwaysFlag(name, *value)
	}
}

func (b *block) alwaysFlag(name string, value bool) { b.set(name, source(strconv.FormatBool(value))) }

// ref sets an id or an ARN, as a reference if it is that of an exported resource.
func (b *block) ref(name, id string) { b.refIn(name, "", id) }

// refIn is ref for a value, such as a name, that is unique only within a scope.
func (b *block) refIn(name, scope, id string) {
	if id != "" {
		b.set(name, func() string { return b.writer(name).ref(scope, id) })
	}
}

func (b *block) refs(name string, ids []string) { b.refsIn(name, "", ids) }

func (b *block) refsIn(name, scope string, ids []string) {
	if len(ids) > 0 {
		b.set(name, func() string {
			return list(slices.Sorted(slices.Values(cloud.Map(ids, func(id string) string { return b.writer(name).ref(scope, id) }))))
		})
	}
}

// document sets JSON, as jsonencode of plain HCL.
func (b *block) document(name, text string) {
	if text != "" {
		b.set(name, func() string { return b.writer(name).document(text) })
	}
}

// writeTo puts settings of several lines last and apart, so that the rest align.
func (b *block) writeTo(body *hclwrite.Body) {
	var long []setting
	written := false
	write := func(s setting, apart bool) {
		if written && apart {
			body.AppendNewline()
		}
		if s.comment != "" {
			body.AppendUnstructuredTokens(comment(s.comment))
		}
		body.SetAttributeRaw(s.name, hclwrite.Tokens{{Type: hclsyntax.TokenIdent, Bytes: []byte(strings.TrimSuffix(s.value(), "\n"))}})
		written = true
	}
	for _, s := range b.settings {
		s.value = source(s.value())
		if strings.Contains(s.value(), "\n") || s.comment != "" {
			long = append(long, s)
		} else {
			write(s, false)
		}
	}
	for _, s := range long {
		write(s, true)
	}
	for _, inner := range b.blocks {
		if written {
			body.AppendNewline()
		}
		inner.writeTo(body.AppendNewBlock(inner.name, nil).Body())
		written = true
	}
}

func comment(text string) hclwrite.Tokens {
	return hclwrite.Tokens{{Type: hclsyntax.TokenComment, Bytes: []byte("# " + strings.ReplaceAll(text, "\n", "\n# ") + "\n")}}
}

// managed is one resource of the provider.
type managed struct {
	*block
	file, kind, label string
	importID          string
	// owned overrides the resource's tags with those that it has while Berth owns it.
	owned *block
	// lookup is the body of a data source with the same type and label.
	lookup *block
}

// structural words are in most addresses, or repeat the resource's type.
var structural = []string{
	"network", "cluster", "worker_group", "node_group", "load_balancer", "vpc", "subnet", "route_table", "internet_gateway",
	"nat_gateway", "elastic_ip", "security_group", "launch_template", "role", "instance_profile", "listener", "addon", "service_account", "fargate_profile",
	"access", "log_group", "oidc_provider", "network_interface", "etcd_volume", "target_group",
}

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9]+`)

// declare adds a resource, with a label made from a Berth address.
func (e *exporter) declare(file, kind, address, importID string) *managed {
	words := slices.DeleteFunc(strings.Split(e.variables.redact(address), "."), func(word string) bool { return slices.Contains(structural, word) })
	base := strings.Trim(notInLabel.ReplaceAllString(strings.Join(words, "_"), "_"), "_")
	if base == "" {
		base = "this"
	} else if !hclsyntax.ValidIdentifier(base) {
		base = "_" + base
	}
	label := base
	for n := 2; e.labels[kind+"."+label]; n++ {
		label = fmt.Sprintf("%s_%d", base, n)
	}
	e.labels[kind+"."+label] = true
	r := &managed{block: &block{e: e, place: kind + "." + label}, file: file, kind: kind, label: label, importID: importID}
	e.resources = append(e.resources, r)
	return r
}

// yields makes other resources refer to an attribute in place of its value.
func (r *managed) yields(attribute, id string) { r.yieldsIn("", attribute, id) }

func (r *managed) yieldsIn(scope, attribute, id string) {
	r.e.references[scope+" "+id] = r.place + "." + attribute
}

// mentioned is yields for a value that occurs inside user data or policies.
func (r *managed) mentioned(attribute, value string) {
	if value != "" {
		r.e.mentions = append(r.e.mentions, substitute{text: value, reference: r.place + "." + attribute})
	}
}

// tags sets the tags, with Berth's records kept apart, since releasing removes them.
func (r *managed) tags(tags resource.Tags) {
	r.tagsBy(tags, func(b *block, tags resource.Tags) { b.textMap("tags", tags) })
}

func (r *managed) tagsBy(tags resource.Tags, write func(*block, resource.Tags)) {
	all := without(tags, func(key string) bool { return strings.HasPrefix(key, "aws:") })
	plain := without(all, resource.IsRecord)
	write(r.block, plain)
	if len(plain) < len(all) {
		r.owned = cmp.Or(r.owned, &block{e: r.e, place: r.place})
		write(r.owned, all)
	}
}

func without(tags resource.Tags, drop func(key string) bool) resource.Tags {
	kept := maps.Clone(tags)
	maps.DeleteFunc(kept, func(key, _ string) bool { return drop(key) })
	return kept
}

// providerOnly ignores settings that AWS never reports, which an import therefore cannot fill in.
func (r *managed) providerOnly(settings ...string) {
	lifecycle := r.add("lifecycle")
	lifecycle.set("ignore_changes", source(list(settings)))
	lifecycle.explain("AWS does not report these, so an import cannot know them.")
}
