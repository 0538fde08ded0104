// Package text stands between keyfan and people: it reads values as they type
// and save them, and shows other people's text without letting it act.
package text

import (
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Safe returns s with everything that could act on a terminal or forge a log
// line written as an escape: control characters, line breaks, direction marks
// and bytes that are not UTF-8.
func Safe(s string) string {
	var out strings.Builder
	out.Grow(len(s))
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return out.String()
}

// NoKey is how Key shows a record without a key.
const NoKey = "(no key)"

// Key shows a record's key so that no two keys look alike. An ordinary key is
// itself, a binary one is its hex: pattern, and any other is quoted.
func Key(key []byte) string {
	s := string(key)
	switch {
	case key == nil:
		return NoKey
	case !utf8.Valid(key):
		return "hex:" + hex.EncodeToString(key)
	case s == "" || s == NoKey || s[0] == '"' || strings.HasPrefix(s, "hex:") || s != strings.TrimSpace(s) || s != Safe(s):
		return strconv.Quote(s)
	}
	return s
}
