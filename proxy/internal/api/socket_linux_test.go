package api

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// dialAs connects from a thread that the file system takes for another user's.
func dialAs(t *testing.T, uid, gid int, path string) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		err := errors.Join(unix.Setfsgid(gid), unix.Setfsuid(uid))
		if err == nil {
			var c net.Conn
			if c, err = new(net.Dialer).DialContext(t.Context(), "unix", path); err == nil {
				err = c.Close()
			}
		}
		result <- err
	}()
	return receive(t, result)
}

func TestWorkerOfAnotherUserInTheGroup(t *testing.T) {
	root, gid := os.Geteuid() == 0, os.Getegid()
	if groups, _ := os.Getgroups(); root {
		gid = 4242
	} else if len(groups) > 0 {
		gid = groups[len(groups)-1]
	}
	path := socketPath(t)
	check(t, os.Chmod(filepath.Dir(path), 0o755))
	listen(t, Config{Socket: path, SocketGroup: strconv.Itoa(gid)})
	var stat unix.Stat_t
	check(t, unix.Stat(path, &stat))
	if int(stat.Gid) != gid || stat.Mode&0o777 != 0o660 {
		t.Errorf("the socket has group %d and mode %o, want %d and 660", stat.Gid, stat.Mode&0o777, gid)
	}
	if !root {
		t.Log("checked group and mode only: connecting as another user takes root")
		return
	}
	check(t, dialAs(t, 4243, gid, path))
	if err := dialAs(t, 4243, gid+1, path); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a user outside the group got %v, want no permission", err)
	}
}
