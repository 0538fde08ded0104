// Package peer is what the benchmark's reading programs share. Each is run as
//
//	PROGRAM BROKERS TOPIC PARTITIONS RECORDS KEY
//
// reads that many records from the start of the topic, prints how many had the
// key, and then waits to be measured and stopped.
package peer

import (
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"
)

// Job is the command line.
type Job struct {
	Brokers             []string
	Topic               string
	Partitions, Records int
	Key                 string
}

// Args reads the command line, or exits.
func Args() Job {
	if len(os.Args) != 6 {
		log.Fatalf("usage: %s BROKERS TOPIC PARTITIONS RECORDS KEY", os.Args[0])
	}
	return Job{
		Brokers: strings.Split(os.Args[1], ","), Topic: os.Args[2], Key: os.Args[5],
		Partitions: Must(strconv.Atoi(os.Args[3])), Records: Must(strconv.Atoi(os.Args[4])),
	}
}

// Done prints the result, and returns when standard input ends.
func Done(result any) {
	fmt.Println(result)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// Check exits on an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must is Check for a call with a result.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// A stamped value begins with a field that has the time in Unix nanoseconds.
const stampField, stampDigits = `{"sent":`, 19

// Stamp returns a JSON object with the time as its first field.
func Stamp(object []byte, t time.Time) []byte {
	return fmt.Appendf(nil, "%s%d,%s", stampField, t.UnixNano(), object[1:])
}

// Sent reads the time that Stamp wrote.
func Sent(value []byte) (time.Time, error) {
	ns, err := strconv.ParseInt(string(value[len(stampField):][:stampDigits]), 10, 64)
	return time.Unix(0, ns), err
}
