package coverage

import (
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/keyfan/keyfan/filter/pattern"
)

const (
	maxExamples = 32
	filler      = "x"
)

// examples returns some keys that a regexp or a general glob matches, with one
// for each alternative as far as maxExamples allows.
func examples(p pattern.Pattern) []string {
	var keys []string
	if source, ok := strings.CutPrefix(p.Literal, "re:"); !ok {
		keys, _ = globExamples(p.Literal, false)
	} else if re, err := syntax.Parse(source, syntax.Perl); err == nil {
		keys = regexpExamples(re.Simplify())
	}
	return slices.DeleteFunc(keys, func(key string) bool { return !p.Match([]byte(key)) })
}

// join returns each head followed by each tail, as far as maxExamples allows.
func join(heads, tails []string) []string {
	var out []string
	for i := range min(len(heads)*len(tails), maxExamples) {
		out = append(out, heads[i%len(heads)]+tails[i/len(heads)])
	}
	return out
}

func regexpExamples(re *syntax.Regexp) []string {
	switch re.Op {
	case syntax.OpLiteral:
		return []string{string(re.Rune)}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []string{filler}
	case syntax.OpCharClass:
		var out []string
		for bounds := range slices.Chunk(re.Rune, 2) {
			out = append(out, string(min(max(bounds[0], '!'), bounds[1])))
		}
		return out
	case syntax.OpCapture, syntax.OpPlus:
		return regexpExamples(re.Sub[0])
	case syntax.OpStar, syntax.OpQuest:
		return append(regexpExamples(re.Sub[0]), "")
	case syntax.OpConcat:
		out := []string{""}
		for _, sub := range re.Sub {
			out = join(out, regexpExamples(sub))
		}
		return out
	case syntax.OpAlternate:
		var out []string
		for _, sub := range re.Sub {
			out = append(out, regexpExamples(sub)...)
		}
		return out
	default:
		return []string{""} // anchors and boundaries
	}
}

// globExamples reads a glob to its end or, inside braces, to the end of one alternative.
func globExamples(glob string, inBraces bool) (keys []string, rest string) {
	keys = []string{""}
	for glob != "" && (!inBraces || glob[0] != ',' && glob[0] != '}') {
		part := []string{glob[:1]}
		switch c := glob[0]; {
		case c == '*' || c == '?':
			part, glob = []string{filler}, glob[1:]
		case c == '\\' && len(glob) > 1:
			part, glob = []string{glob[1:2]}, glob[2:]
		case c == '[':
			var class string
			class, glob, _ = strings.Cut(glob[1:], "]")
			if part = strings.Split(strings.ReplaceAll(class, "-", ""), ""); strings.HasPrefix(class, "!") {
				part = []string{filler, "0"}
			}
		case c == '{':
			for part = nil; glob != "" && glob[0] != '}'; {
				var some []string
				some, glob = globExamples(glob[1:], true)
				part = append(part, some...)
			}
			glob = strings.TrimPrefix(glob, "}")
		default:
			glob = glob[1:]
		}
		keys = join(keys, part)
	}
	return keys, glob
}
