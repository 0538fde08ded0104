package filter

import (
	"fmt"
	"strings"

	"github.com/keyfan/keyfan/filter/pattern"
)

// FromProcessKeyFilter turns the value of the PROCESS_KEY_FILTER variable into
// patterns. The value is "all" (or blank), NAME or not-NAME, where NAME stands
// for the exact keys NAME and <topic>.NAME.
func FromProcessKeyFilter(value, topic string) (keys, exclude []Pattern, err error) {
	const not = "not-"
	name := strings.TrimSpace(value)
	if name == "" || strings.EqualFold(name, "all") {
		return nil, nil, nil
	}
	negated := len(name) >= len(not) && strings.EqualFold(name[:len(not)], not)
	if negated {
		name = strings.TrimSpace(name[len(not):])
	}
	if name == "" || strings.EqualFold(name, "all") || strings.ContainsAny(name, ",*") {
		return nil, nil, fmt.Errorf("PROCESS_KEY_FILTER is %.80q, but takes all, NAME or not-NAME; for several keys or a glob, use --keys and --exclude", value)
	}

	patterns := []Pattern{{Text: pattern.Quote(name)}}
	if topic != "" {
		patterns = append(patterns, Pattern{Text: pattern.Quote(topic + "." + name)})
	}
	if negated {
		return nil, patterns, nil
	}
	return patterns, nil, nil
}
