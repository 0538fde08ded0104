// Keyfan is a sidecar that hands the records of some keys of a shared Kafka
// topic to a worker as tasks, and the commands with which to operate it.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	os.Exit(execute(inStages(context.Background(), signals), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
