package text

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the choice that word is most likely a slip for, or "".
func Nearest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, limit := "", min(max(len(word)/3, 2), 4)+1
	for _, choice := range choices {
		if len(word) > len(choice)+limit {
			continue
		}
		if d := levenshtein.ComputeDistance(word, strings.ToLower(choice)); d < limit {
			best, limit = choice, d
		}
	}
	return best
}
