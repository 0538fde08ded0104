package settings

import (
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/keyfan/keyfan/internal/text"
	"github.com/keyfan/keyfan/proxy"
)

func plain(s string) (string, error) { return s, nil }

func oneOf(s string, words ...string) bool { return slices.Contains(words, strings.ToLower(s)) }

// isOff includes "false", which is what Helm makes of an unquoted off.
func isOff(s string) bool { return oneOf(s, "", "off", "none", "no", "false", "never", "unlimited") }

// orNone lets a setting be switched off by a word, which gives the zero value.
func orNone[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(s string) (none T, err error) {
		if isOff(s) {
			return none, nil
		}
		return parse(s)
	}
}

// secret keeps spaces, which may belong to it, and drops the line break that
// an editor or echo left at its end.
func secret(field func(*Settings) *string) func(*Settings, *value) error {
	return func(s *Settings, v *value) error {
		*field(s) = strings.TrimRight(v.raw(), "\r\n")
		return nil
	}
}

func (v *value) path(name string) string {
	if name == "" || v.dir == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(v.dir, name)
}

func path(field func(*Settings) *string) func(*Settings, *value) error {
	return func(s *Settings, v *value) error {
		*field(s) = v.path(v.text())
		return nil
	}
}

func setSocket(s *Settings, v *value) error {
	if s.Socket = v.path(strings.TrimPrefix(v.text(), "unix://")); isOff(v.text()) {
		s.Socket = ""
	}
	return nil
}

// words reads a list whose entries have neither commas nor spaces in them.
func words(field func(*Settings) *[]string) func(*Settings, *value) error {
	return func(s *Settings, v *value) error {
		var all []string
		for _, it := range v.items {
			all = append(all, strings.FieldsFunc(it.text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
		}
		*field(s) = all
		return nil
	}
}

func parseBool(s string) (bool, error) {
	switch {
	case oneOf(s, "true", "yes", "on", "1"):
		return true, nil
	case oneOf(s, "false", "no", "off", "0"):
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", s)
}

// parseCount takes an exponent too, as Helm writes one for large numbers.
func parseCount(s string) (int, error) {
	f, err := strconv.ParseFloat(s, 64)
	// 1.000 is one in some countries and a thousand in others.
	grouped := len(s) > 4 && s[len(s)-4] == '.' && !strings.ContainsAny(s, "eE")
	if err != nil || grouped || f != math.Trunc(f) || f < 0 || f > math.MaxInt32 {
		return 0, fmt.Errorf("%q is not a whole number from 0 to %d: write digits alone", s, math.MaxInt32)
	}
	return int(f), nil
}

func parseMode(s string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(strings.TrimPrefix(s, "0o"), 8, 32)
	if err != nil {
		return 0, fmt.Errorf(`%q is not an octal mode: write it in quotes, like "0660"`, s)
	}
	return fs.FileMode(mode), nil
}

func parseByteRate(s string) (int64, error) {
	if oneOf(s, "learned", "auto") {
		return 0, nil
	}
	size, per, found := strings.Cut(s, "/")
	if found && !oneOf(strings.TrimSpace(per), "s", "sec", "second") {
		return 0, fmt.Errorf("%q is not in bytes a second: write it like 5MB/s", s)
	}
	return text.ParseBytes(size)
}

// parseSpill refuses "unlimited", which as a word for off would mean its opposite.
func parseSpill(s string) (int64, error) {
	if isOff(s) && !oneOf(s, "unlimited") {
		return 0, nil
	}
	size, err := text.ParseBytes(s)
	if err != nil {
		return 0, fmt.Errorf("%w, or use off", err)
	}
	return size, nil
}

func parsePeerListen(s string) (string, error) {
	switch {
	case oneOf(s, "", "auto"):
		return "auto", nil
	case isOff(s):
		return "off", nil
	}
	return s, nil
}

func parseMechanism(s string) (string, error) {
	return strings.ReplaceAll(strings.ToLower(s), "_", "-"), nil
}

func parseLevel(s string) (slog.Level, error) {
	level, ok := map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
	}[strings.ToLower(s)]
	if !ok {
		return 0, fmt.Errorf("%q is not a level: use debug, info, warn or error", s)
	}
	return level, nil
}

func parseIsJSON(s string) (bool, error) {
	if !oneOf(s, "text", "json") {
		return false, fmt.Errorf("%q is not a format: use text or json", s)
	}
	return oneOf(s, "json"), nil
}

func parseStart(s string) (proxy.Start, error) {
	prefix, group, found := strings.Cut(s, ":")
	switch group = strings.TrimSpace(group); {
	case oneOf(s, "earliest"):
		return proxy.Start{}, nil
	case oneOf(s, "latest"):
		return proxy.Start{Latest: true}, nil
	case found && oneOf(prefix, "group"):
		if group == "" {
			return proxy.Start{}, fmt.Errorf("%q names no group: write group:NAME", s)
		}
		return proxy.Start{Group: group}, nil
	}
	t, timeErr := text.ParseTime(s)
	if timeErr == nil {
		return proxy.Start{Time: t}, nil
	}
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		return proxy.Start{}, fmt.Errorf("%q has no unit, and an offset is no start: write an age like 2h, a time, earliest or latest", s)
	}
	if age, err := text.ParseDuration(strings.TrimSuffix(strings.ToLower(s), " ago")); err == nil {
		return proxy.Start{Age: age, Latest: age == 0}, nil
	}
	if strings.ContainsAny(s, "0123456789") && strings.ContainsAny(s[1:], "-/.:") {
		return proxy.Start{}, timeErr
	}
	return proxy.Start{}, fmt.Errorf("%q is not a start: use earliest, latest, a time like 2026-01-31T15:04:05Z, an age like 2h, or group:NAME", s)
}

func parseUntil(s string) (proxy.Until, error) {
	if isOff(s) || oneOf(s, "now") {
		return proxy.Until{Now: !isOff(s)}, nil
	}
	t, err := text.ParseTime(s)
	if err != nil {
		return proxy.Until{}, fmt.Errorf("%w, or use now", err)
	}
	return proxy.Until{Time: t}, nil
}
