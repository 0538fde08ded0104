// Package pattern parses one key pattern. Package filter combines them.
package pattern

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"github.com/gobwas/glob"
)

// MaxLength is the most bytes that a pattern may have.
const MaxLength = 4096

// Kind is a class of patterns, from the most specific to the least.
type Kind uint8

// The kinds of pattern.
const (
	Exact   Kind = iota // one key, as text or as hex
	Prefix              // a glob whose only wildcard is a last *
	General             // any other glob, or a regexp
	All                 // *, the only pattern that matches a record without a key
)

// Pattern is a parsed pattern.
type Pattern struct {
	Kind Kind
	// Literal is the key of an Exact pattern, the prefix of a Prefix, and the
	// source of a General one. With Kind, it identifies the pattern.
	Literal string
	general func(key string) bool
}

// Parse parses text. Its errors do not repeat the text.
func Parse(text string) (Pattern, error) {
	switch {
	case text == "":
		return Pattern{}, errors.New(`it is empty; write "hex:" for the empty key`)
	case len(text) > MaxLength:
		return Pattern{}, fmt.Errorf("it is longer than %d bytes", MaxLength)
	case !utf8.ValidString(text):
		return Pattern{}, errors.New(`it is not UTF-8; write other bytes after "hex:"`)
	case text == "*":
		return Pattern{Kind: All}, nil
	case strings.HasPrefix(text, "hex:"):
		key, err := hex.DecodeString(strings.Join(strings.Fields(text[len("hex:"):]), ""))
		if err != nil {
			return Pattern{}, errors.New(`"hex:" takes pairs of hex digits, as in hex:00ff`)
		}
		return Pattern{Kind: Exact, Literal: string(key)}, nil
	case strings.HasPrefix(text, "re:"):
		return parseRegexp(text)
	}
	return parseGlob(text)
}

func parseRegexp(text string) (Pattern, error) {
	source := text[len("re:"):]
	// On its own first, or a)|(b would slip out of the anchors.
	re, err := regexp.Compile(source)
	if err == nil {
		re, err = regexp.Compile(`\A(?s:` + source + `)\z`)
	}
	if err != nil {
		return Pattern{}, err
	}
	return Pattern{Kind: General, Literal: text, general: re.MatchString}, nil
}

const wildcards = "*?[{"

func parseGlob(text string) (Pattern, error) {
	literal := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch {
		case text[i:] == "*":
			return Pattern{Kind: Prefix, Literal: string(literal)}, nil
		case text[i:] == `\`:
			return Pattern{}, errors.New(`it ends in a backslash; write \\ for the character itself`)
		case text[i] == '\\':
			i++
		case strings.IndexByte(wildcards, text[i]) >= 0:
			g, err := glob.Compile(text)
			if err != nil {
				return Pattern{}, fmt.Errorf(`%w; put \ before a * ? [ or { that stands for itself`, err)
			}
			return Pattern{Kind: General, Literal: text, general: g.Match}, nil
		}
		literal = append(literal, text[i])
	}
	return Pattern{Kind: Exact, Literal: string(literal)}, nil
}

// Match reports whether p matches key, which is nil for a record without one.
func (p Pattern) Match(key []byte) bool {
	s := unsafe.String(unsafe.SliceData(key), len(key)) //nolint:gosec // read only during this call; a copy would allocate for each record
	switch {
	case p.Kind == All || key == nil:
		return p.Kind == All
	case p.Kind == Exact:
		return s == p.Literal
	case p.Kind == Prefix:
		return strings.HasPrefix(s, p.Literal)
	}
	return p.general(s)
}

// Quote returns a pattern that matches exactly key, and is safe to print.
func Quote(key string) string {
	unprintable := func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }
	if key == "" || key != strings.TrimSpace(key) || strings.ContainsFunc(key, unprintable) {
		return "hex:" + hex.EncodeToString([]byte(key))
	}
	if strings.HasPrefix(key, "re:") || strings.HasPrefix(key, "hex:") {
		return `\` + glob.QuoteMeta(key)
	}
	return glob.QuoteMeta(key)
}
