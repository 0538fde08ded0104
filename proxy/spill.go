package proxy

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/dustin/go-humanize"

	"github.com/keyfan/keyfan/proxy/internal/spill"
)

// defaultSpillDir is on a disk on most systems, which /tmp often is not.
const defaultSpillDir = "/var/tmp"

// openSpill returns the spill that c asks for, or nil if there is to be none.
// Only a folder that c names has to work: trouble with fallback is logged.
func (c Config) openSpill(fallback string) (*spill.File, error) {
	if c.Spill == 0 {
		return nil, nil
	}
	if c.SpillDir != "" {
		file, err := c.openSpillIn(c.SpillDir)
		if err != nil {
			return nil, fmt.Errorf("spill-dir %q cannot be used: %w: name a folder that this user may write to, or set --spill off", c.SpillDir, err)
		}
		if inMemory(c.SpillDir) {
			c.Logger.Warn("spill-dir is held in memory, so the spill counts as this process's memory", "folder", c.SpillDir)
		}
		return file, nil
	}
	err := errors.New("it is held in memory")
	if !inMemory(fallback) {
		var file *spill.File
		if file, err = c.openSpillIn(fallback); err == nil {
			return file, nil
		}
	}
	c.Logger.Warn("the spill is off, so a backlog larger than the buffer is read from Kafka again; give --spill-dir a folder on a disk",
		"folder", fallback, "error", err)
	return nil, nil
}

func (c Config) openSpillIn(dir string) (*spill.File, error) {
	file, err := spill.Open(dir, c.Spill)
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, path.Err // the file's random name would only puzzle
	}
	if err == nil && file.Limit() < c.Spill {
		c.Logger.Warn("the spill is smaller than --spill, as it takes at most half of what is free",
			"folder", dir, "limit", humanize.IBytes(uint64(file.Limit())))
	}
	return file, err
}
