package diag

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agext/levenshtein"
)

// Suggest returns the candidate that word is most likely a slip for, or ""
// when none is close. The order of the candidates does not matter.
func Suggest(word string, candidates []string) string {
	if len(word) > 256 {
		return ""
	}
	best, bestDistance := "", min(3, max(2, len(word)/3), len(word)-1)+1
	word = fold(word)
	for _, candidate := range candidates {
		folded := fold(candidate)
		if gap := utf8.RuneCountInString(folded) - utf8.RuneCountInString(word); max(gap, -gap) > bestDistance {
			continue
		}
		distance := levenshtein.Distance(word, folded, nil)
		if distance < bestDistance || distance == bestDistance && candidate < best {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// DidYouMean words Suggest's answer as a fix, and otherwise gives the fallback.
func DidYouMean(word string, candidates []string, fallback string) string {
	if match := Suggest(word, candidates); match != "" {
		return fmt.Sprintf("did you mean %q?", match)
	}
	return fallback
}

var separators = strings.NewReplacer("_", "", "-", "")

// fold makes minSize, min-size and min_size the same word.
func fold(word string) string { return separators.Replace(strings.ToLower(word)) }
