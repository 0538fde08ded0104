package kafkatest

import (
	"flag"
	"strconv"
)

// RunAtOnce lets so many parallel tests run together, unless -parallel is given. It
// is for the TestMain of a package whose tests mostly wait, and so need no core each.
func RunAtOnce(tests int) {
	if err := flag.Set("test.parallel", strconv.Itoa(tests)); err != nil {
		panic(err)
	}
}
