// Command withkafka starts one Apache Kafka broker on loopback, runs a command
// with its address in KEYFAN_TEST_BROKERS, and stops the broker:
//
//	go run ./test/kafkatest/withkafka -- go test -tags kafka ./...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/keyfan/keyfan/test/kafkatest/apache"
)

func main() {
	fast := flag.Bool("fast", false, "give the broker the optimizing compiler, for benchmarks")
	flag.Parse()
	if flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: withkafka [-fast] -- COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	var opts apache.Options
	if *fast {
		opts.JVMArgs = func(int) []string { return []string{"-XX:TieredStopAtLevel=4"} }
	}
	if err := run(opts, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "withkafka:", err)
		os.Exit(1)
	}
}

func run(opts apache.Options, args []string) (err error) {
	if _, err := apache.Home(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	starting, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	if err := apache.ArchiveClasses(starting); err != nil {
		return err
	}
	cluster, err := apache.Start(starting, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()

	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "KEYFAN_TEST_BROKERS="+cluster.Addrs(apache.Plain)[0])
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd.Run()
}
