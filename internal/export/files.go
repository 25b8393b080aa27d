package export

import (
	"slices"

	"github.com/hashicorp/hcl/v2/hclwrite"
)

// The files of an export. One with nothing to hold is not written.
const (
	providerFile    = "provider.tf"
	variablesFile   = "variables.tf"
	networkFile     = "network.tf"
	firewallFile    = "security_groups.tf"
	iamFile         = "iam.tf"
	clustersFile    = "clusters.tf"
	controllersFile = "controllers.tf"
	groupsFile      = "groups.tf"
	balancersFile   = "load_balancers.tf"
	importsFile     = "imports.tf"
	// Terraform lays a file whose name ends this way over the others.
	overrideFile = "berth_override.tf"

	// NoteFile says how to finish leaving.
	NoteFile = "HANDOVER.md"

	providerVersion = "~> 6.46"
)

var headers = map[string]string{
	importsFile: "Delete this file once these are in the state.",
	overrideFile: "Berth's own tags, laid over the tags in the other files so that the import changes nothing.\n" +
		"Delete this file straight after berth release, or the next apply would hand everything back to Berth.",
}

// fileSet holds files by name, and makes each when it is first written to.
type fileSet map[string]*hclwrite.File

func (files fileSet) write(name string, b *block, blockType string, labels ...string) {
	if files[name] == nil {
		files[name] = hclwrite.NewEmptyFile()
		if header := headers[name]; header != "" {
			files[name].Body().AppendUnstructuredTokens(comment(header))
			files[name].Body().AppendNewline()
		}
	} else {
		files[name].Body().AppendNewline()
	}
	b.writeTo(files[name].Body().AppendNewBlock(blockType, labels).Body())
}

func (e *exporter) files() map[string][]byte {
	files := fileSet{}
	terraform := &block{e: e}
	terraform.set("required_version", source(`">= 1.6"`))
	terraform.add("required_providers").set("aws", source("{\nsource = \"hashicorp/aws\"\nversion = \""+providerVersion+"\"\n}"))
	files.write(providerFile, terraform, "terraform")
	provider := &block{e: e, place: "provider.aws"}
	provider.text("region", e.Region)
	provider.texts("allowed_account_ids", []string{e.Account})
	files.write(providerFile, provider, "provider", "aws")

	for _, r := range e.resources {
		if r.lookup != nil {
			files.write(r.file, r.lookup, "data", r.kind, r.label)
		}
		files.write(r.file, r.block, "resource", r.kind, r.label)
		if r.owned != nil {
			files.write(overrideFile, r.owned, "resource", r.kind, r.label)
		}
		files.write(importsFile, r.importBlock(), "import")
	}
	for _, v := range e.variables.declared {
		body := &block{e: e}
		body.set("description", source(quoted([]piece{{text: v.description}})))
		body.set("type", source("string"))
		body.flag("sensitive", true)
		files.write(variablesFile, body, "variable", v.name)
	}

	texts := map[string][]byte{}
	for name, file := range files {
		texts[name] = hclwrite.Format(file.Bytes())
	}
	return texts
}

func (r *managed) importBlock() *block {
	body := &block{e: r.e}
	body.set("to", source(r.place))
	pieces := r.e.variables.split(r.importID, nil, "the id of "+r.place)
	id := quoted(pieces)
	if slices.ContainsFunc(pieces, func(p piece) bool { return p.reference != "" }) {
		id = "nonsensitive(" + id + ")" // an import takes no sensitive id
	}
	body.set("id", source(id))
	return body
}
