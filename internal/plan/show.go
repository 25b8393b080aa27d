package plan

import (
	"fmt"
	"strings"

	"berth/internal/resource"
)

// Show writes a field's value as plans do.
func Show(value any) string {
	switch value := value.(type) {
	case nil:
		return "(none)"
	case string:
		if resource.IsUnknown(value) {
			return "(known after apply)"
		}
		return fmt.Sprintf("%q", value)
	case []string:
		shown := make([]string, len(value))
		for i, item := range value {
			shown[i] = Show(item)
		}
		return "[" + strings.Join(shown, ", ") + "]"
	}
	return fmt.Sprint(value)
}
