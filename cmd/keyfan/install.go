package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func newInstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install FOLDER",
		Short: "Copy this program into a folder",
		Long: `Copy this program to FOLDER/keyfan. The image has no shell, so this is how an
init container hands keyfan to a worker's container through a shared volume.`,
		Example: "  keyfan install /keyfan/bin",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := install(args[0]); err != nil {
				return fmt.Errorf("install needs a folder that exists and that this user may write to: %w", err)
			}
			return nil
		},
	}
}

// install renames the copy into place, since an earlier one may be running.
func install(folder string) error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	self, err := os.Open(path)
	if err != nil {
		return err
	}
	defer self.Close()
	copied, err := os.CreateTemp(folder, ".keyfan")
	if err != nil {
		return err
	}
	defer os.Remove(copied.Name())
	_, err = io.Copy(copied, self)
	if err := errors.Join(err, copied.Chmod(0o755), copied.Close()); err != nil {
		return err
	}
	return os.Rename(copied.Name(), filepath.Join(folder, "keyfan"))
}
