package lang

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"sigs.k8s.io/yaml"
)

// The functions here are those that go-cty lacks, or defines otherwise than Terraform.

func boolFold(all bool) function.Function {
	return define(cty.Bool, func(args []cty.Value) (cty.Value, error) {
		decides := func(v cty.Value) bool { return (!v.IsNull() && v.True()) != all }
		return cty.BoolVal(slices.ContainsFunc(args[0].AsValueSlice(), decides) != all), nil
	}, param("list", cty.List(cty.Bool)))
}

var coalesceFunc = defineVariadic(cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
	var types []cty.Type
	for _, arg := range args {
		if !arg.IsNull() {
			types = append(types, arg.Type())
		}
	}
	common, _ := convert.UnifyUnsafe(types)
	for _, arg := range args {
		if arg.IsNull() || arg.RawEquals(cty.StringVal("")) {
			continue
		}
		if common == cty.NilType {
			return cty.NilVal, errors.New("all arguments must have the same type")
		}
		return convert.Convert(arg, common)
	}
	return cty.NilVal, errors.New("every argument is null or empty")
}, new(anything("values")))

func sequence(value cty.Value) ([]cty.Value, error) {
	if typ := value.Type(); !typ.IsListType() && !typ.IsTupleType() && !typ.IsSetType() {
		return nil, function.NewArgErrorf(0, "a list or a set is required")
	}
	return value.AsValueSlice(), nil
}

var indexFunc = define(cty.Number, func(args []cty.Value) (cty.Value, error) {
	elements, err := sequence(args[0])
	if err != nil {
		return cty.NilVal, err
	}
	i := slices.IndexFunc(elements, func(element cty.Value) bool { return element.Equals(args[1]).True() })
	if i < 0 {
		return cty.NilVal, errors.New("the value is not in the list")
	}
	return cty.NumberIntVal(int64(i)), nil
}, param("list", cty.DynamicPseudoType), anything("value"))

// shallow is a collection parameter whose elements keep their own marks, so
// that one sensitive element does not hide the others.
func shallow(name string) function.Parameter {
	return function.Parameter{Name: name, Type: cty.DynamicPseudoType, AllowMarked: true}
}

var lengthFunc = define(cty.Number, func(args []cty.Value) (cty.Value, error) {
	value, marks := args[0].Unmark()
	switch {
	case value.Type() == cty.String:
		return stdlib.Strlen(args[0])
	case value.CanIterateElements():
		return cty.NumberIntVal(int64(value.LengthInt())).WithMarks(marks), nil
	}
	return cty.NilVal, function.NewArgErrorf(0, "a string or a collection is required")
}, shallow("value"))

var lookupFunc = defineVariadic(cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
	collection, marks := args[0].Unmark()
	key := args[1].AsString()
	switch typ := collection.Type(); {
	case len(args) > 3:
		return cty.NilVal, errors.New("it takes a map, a key and a default")
	case !typ.IsObjectType() && !typ.IsMapType():
		return cty.NilVal, function.NewArgErrorf(0, "a map is required")
	case typ.IsObjectType() && typ.HasAttribute(key):
		return collection.GetAttr(key).WithMarks(marks), nil
	case typ.IsMapType() && collection.HasIndex(args[1]).True():
		return collection.Index(args[1]).WithMarks(marks), nil
	case len(args) == 3:
		return args[2].WithMarks(marks), nil
	}
	return cty.NilVal, fmt.Errorf("the map has no key %q, and no default is given", key)
}, new(anything("default")), shallow("map"), param("key", cty.String))

var oneFunc = define(cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
	elements, err := sequence(args[0])
	switch {
	case err != nil:
		return cty.NilVal, err
	case len(elements) > 1:
		return cty.NilVal, errors.New("the list has more than one element")
	case len(elements) == 1:
		return elements[0], nil
	}
	return cty.NullVal(cty.DynamicPseudoType), nil
}, param("list", cty.DynamicPseudoType))

var sumFunc = define(cty.Number, func(args []cty.Value) (cty.Value, error) {
	total := cty.Zero
	for _, number := range args[0].AsValueSlice() {
		var err error
		if total, err = stdlib.Add(total, number); err != nil {
			return cty.NilVal, err
		}
	}
	return total, nil
}, param("list", cty.List(cty.Number)))

func decodeJSON(text []byte) (cty.Value, error) {
	if jsonTooDeep(text) {
		return cty.NilVal, fmt.Errorf("nesting is deeper than the limit of %d levels", MaxNesting)
	}
	return stdlib.JSONDecode(cty.StringVal(string(text)))
}

var jsonDecodeFunc = define(cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
	return decodeJSON([]byte(args[0].AsString()))
}, param("text", cty.String))

// DecodeYAML reads a YAML document, and so a JSON one too.
func DecodeYAML(text string) (cty.Value, error) {
	if yamlTooLarge(text) {
		return cty.NilVal, fmt.Errorf("with its aliases written out, it is larger than the limit of %d MiB", MaxTotalSize>>20)
	}
	asJSON, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return cty.NilVal, err
	}
	return decodeJSON(asJSON)
}

var yamlDecodeFunc = define(cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
	return DecodeYAML(args[0].AsString())
}, param("text", cty.String))

var yamlEncodeFunc = define(cty.String, func(args []cty.Value) (cty.Value, error) {
	asJSON, err := stdlib.JSONEncode(args[0])
	if err != nil {
		return cty.NilVal, err
	}
	text, err := yaml.JSONToYAML([]byte(asJSON.AsString()))
	return cty.StringVal(string(text)), err
}, anything("value"))
