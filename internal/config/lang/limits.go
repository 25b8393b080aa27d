package lang

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"
)

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote:          hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:        hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// checkNesting refuses what would make HCL's recursive parser or evaluator
// overflow the stack. Each operator in a chain is a level of recursion too.
func checkNesting(tokens hclsyntax.Tokens) hcl.Diagnostics {
	type level struct {
		closer    hclsyntax.TokenType
		operators int // since the outermost expression began
	}
	open, directives := []level{{}}, 0
	for i, token := range tokens {
		top := &open[len(open)-1]
		switch token.Type {
		case hclsyntax.TokenComma, hclsyntax.TokenEqual:
			top.operators = 0
			if len(open) > 1 {
				top.operators = open[len(open)-2].operators
			}
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar,
			hclsyntax.TokenSlash, hclsyntax.TokenPercent, hclsyntax.TokenAnd, hclsyntax.TokenOr,
			hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
			hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq, hclsyntax.TokenQuestion, hclsyntax.TokenOBrack:
			top.operators++
		case hclsyntax.TokenIdent:
			if i > 0 && tokens[i-1].Type == hclsyntax.TokenTemplateControl {
				switch string(token.Bytes) {
				case "if", "for":
					directives++
				case "endif", "endfor":
					directives = max(0, directives-1)
				}
			}
		case hclsyntax.TokenNumberLit:
			if _, exponent, _ := bytes.Cut(bytes.ToLower(token.Bytes), []byte("e")); len(exponent) > 4 || len(token.Bytes) > 1000 {
				return refusal(token.Range, "this number has too many digits", "write a smaller one, or put text in quotes")
			}
		}
		if top.operators > MaxOperators {
			return refusal(token.Range, fmt.Sprintf("this expression has more than the limit of %d operators", MaxOperators), "split it into locals")
		}
		if closer, opens := closers[token.Type]; opens {
			open = append(open, level{closer, top.operators})
		} else if len(open) > 1 && token.Type == top.closer {
			open = open[:len(open)-1]
		}
		if len(open)-1+directives > MaxNesting {
			return tooDeep(token.Range)
		}
	}
	return nil
}

// jsonTooDeep leaves syntax errors to the parser that follows.
func jsonTooDeep(source []byte) bool {
	depth := 0
	for decoder := json.NewDecoder(bytes.NewReader(source)); depth <= MaxNesting; {
		token, err := decoder.Token()
		switch {
		case err != nil:
			return false
		case token == json.Delim('[') || token == json.Delim('{'):
			depth++
		case token == json.Delim(']') || token == json.Delim('}'):
			depth--
		}
	}
	return true
}

// yamlTooLarge measures a document with its aliases followed, since each repeats
// its anchor. It leaves syntax errors to the parser that follows.
func yamlTooLarge(text string) bool {
	var root yaml.Node
	if yaml.Unmarshal([]byte(text), &root) != nil {
		return false
	}
	size := 0
	for queue := []*yaml.Node{&root}; len(queue) > 0 && size <= MaxTotalSize; queue = queue[1:] {
		node := cmp.Or(queue[0].Alias, queue[0])
		size, queue = size+len(node.Value)+len(", ")*len(node.Content), append(queue, node.Content...)
	}
	return size > MaxTotalSize
}

func tooDeep(at hcl.Range) hcl.Diagnostics {
	return refusal(at, fmt.Sprintf("nesting is deeper than the limit of %d levels", MaxNesting), "flatten it, or close what was left open")
}

func refusal(at hcl.Range, cause, fix string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: cause, Detail: fix, Subject: &at}}
}

// What evaluation costs, in steps. Each element of a value is one more.
const (
	stepsPerExpression = 8
	bytesPerStep       = 32
	pairsPerStep       = 128
	maxBinaryExponent  = 4096 // printing a number takes time in its digits
)

// meter bounds the work of a whole evaluation, by charging for every value
// that an expression passes on. A few lines of nested loops or doubling locals
// could otherwise ask for more time and memory than there is.
type meter struct {
	used    int
	spentAt hcl.Range
}

func (m *meter) spent() bool { return m.used > MaxWork }

func (m *meter) add(steps int) { m.used += min(max(steps, 0), MaxWork+1) }

func (m *meter) weigh(value cty.Value) {
	m.add(1)
	value, _ = value.Unmark()
	switch {
	case !value.IsKnown() || value.IsNull():
	case value.Type() == cty.String:
		m.add(len(value.AsString()) / bytesPerStep)
	case value.Type() == cty.Number:
		if exponent := value.AsBigFloat().MantExp(nil); max(exponent, -exponent) > maxBinaryExponent {
			m.add(MaxWork + 1)
		}
	case value.CanIterateElements():
		// Making a list or a map of it compares each element's type with every other's.
		if excess := value.LengthInt() - MaxRange; excess > 0 && !value.Type().IsCollectionType() {
			m.add(excess * excess / pairsPerStep)
		}
		for it := value.ElementIterator(); !m.spent() && it.Next(); {
			key, element := it.Element()
			if key.Type() == cty.String {
				m.add(len(key.AsString()) / bytesPerStep)
			}
			m.weigh(element)
		}
	}
}

// value evaluates an expression, or gives an unknown once the work is spent.
func (m *meter) value(expr hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if m.spent() {
		return cty.DynamicVal, nil
	}
	value, problems := expr.Value(ctx)
	m.add(stepsPerExpression * (1 + len(problems)))
	m.weigh(value)
	if !m.spent() {
		return value, problems
	}
	m.blame(expr.Range())
	return cty.DynamicVal, nil
}

// blame remembers the first place at which the work ran out.
func (m *meter) blame(at hcl.Range) {
	if m.spentAt.Filename == "" {
		m.spentAt = at
	}
}

// metered is an expression that pays for its value. Embedding parentheses keeps
// the expression inside visible to HCL's walks.
type metered struct {
	*hclsyntax.ParenthesesExpr
	meter *meter
}

func (m metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	return m.meter.value(m.Expression, ctx)
}

// UnwrapExpression lets HCL's static analysis, as of a type, see through it.
func (m metered) UnwrapExpression() hcl.Expression { return m.Expression }

// attach meters every place in a syntax tree where values can multiply.
func (m *meter) attach(root hclsyntax.Node) {
	wrap := func(expr *hclsyntax.Expression) {
		if *expr != nil {
			*expr = metered{&hclsyntax.ParenthesesExpr{Expression: *expr, SrcRange: (*expr).Range()}, m}
		}
	}
	wrapComputed := func(expr *hclsyntax.Expression) {
		switch inner := (*expr).(type) {
		case *hclsyntax.LiteralValueExpr, *hclsyntax.TupleConsExpr, *hclsyntax.ObjectConsExpr:
		case *hclsyntax.TemplateExpr:
			if !inner.IsStringLiteral() {
				wrap(expr)
			}
		default:
			wrap(expr)
		}
	}
	each := func(exprs []hclsyntax.Expression, do func(*hclsyntax.Expression)) {
		for i := range exprs {
			do(&exprs[i])
		}
	}
	_ = hclsyntax.VisitAll(root, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.ForExpr:
			wrap(&node.CollExpr)
			wrap(&node.KeyExpr)
			wrap(&node.ValExpr)
			wrap(&node.CondExpr)
		// The next three go through a whole value, however little they pass on.
		case *hclsyntax.BinaryOpExpr:
			if node.Op == hclsyntax.OpEqual || node.Op == hclsyntax.OpNotEqual {
				wrapComputed(&node.LHS)
				wrapComputed(&node.RHS)
			}
		case *hclsyntax.ConditionalExpr:
			wrapComputed(&node.TrueResult)
			wrapComputed(&node.FalseResult)
		case *hclsyntax.SplatExpr:
			wrapComputed(&node.Source)
		case *hclsyntax.FunctionCallExpr:
			each(node.Args, wrap)
		case *hclsyntax.TemplateExpr:
			each(node.Parts, wrapComputed)
		case *hclsyntax.TupleConsExpr:
			each(node.Exprs, wrapComputed)
		case *hclsyntax.ObjectConsExpr:
			for i := range node.Items {
				wrapComputed(&node.Items[i].ValueExpr)
			}
		}
		return nil
	})
}
