package apache

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

const archiveName = "classes.jsa"

// ArchiveClasses has a broker store its loaded classes in Home, once on a machine.
// Every later JVM then starts with about a third less work. A JVM that the
// archive does not fit, or that cannot write one, does without.
func ArchiveClasses(ctx context.Context) (err error) {
	home, err := Home()
	if err != nil {
		return err
	}
	path := filepath.Join(home, archiveName)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	stage, err := os.MkdirTemp(home, "archive-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	staged := filepath.Join(stage, archiveName)
	c, err := Start(ctx, Options{JVMArgs: func(int) []string { return []string{"-XX:ArchiveClassesAtExit=" + staged} }})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := c.nodes[0].process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.nodes[0].exited:
	}
	// The archive appears whole or not at all.
	if err := os.Rename(staged, path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// archiveFlags have a JVM use the archive, if there is one.
func archiveFlags(home string) []string {
	path := filepath.Join(home, archiveName)
	if _, err := os.Stat(path); err != nil {
		return nil
	}
	return []string{"-XX:SharedArchiveFile=" + path, "-Xlog:cds*=off"} // its warnings would land in a tool's output
}
