package settings

import (
	"maps"
	"slices"

	"github.com/spf13/pflag"
)

// WithConnection is FromBytes, except that the flags and variables of the Kafka
// scope beat the file. It is for a command that reads several groups' files,
// which may leave secrets out, from a place with its own way to the brokers.
func WithConnection(flags *pflag.FlagSet, environ []string, name string, data []byte) (Settings, error) {
	file, err := fromFile(name, data)
	if err != nil {
		return Settings{}, &Error{err}
	}
	layers := []layer{fromFlags(flags), fromVariables(variables(environ))}
	for _, l := range layers {
		maps.DeleteFunc(l.values, func(name string, _ *value) bool {
			return !slices.ContainsFunc(table, func(def *setting) bool { return def.name == name && def.scope&Kafka != 0 })
		})
	}
	return resolve(append(layers, file), nil, Run)
}
