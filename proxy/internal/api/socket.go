package api

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// socket is a listening unix socket. Its lock file, locked for as long as it
// listens, keeps two sidecars that start together from both taking the path.
type socket struct {
	net.Listener
	path string
	lock *os.File
}

var errSocketInUse = errors.New("another process is listening there: stop it, or choose another path")

func listenSocket(path string, mode fs.FileMode, group string) (*socket, error) {
	if longest := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > longest {
		return nil, fmt.Errorf("a socket's path can have %d bytes and this has %d: choose a shorter one", longest, len(path))
	}
	if strings.HasPrefix(path, "@") {
		return nil, errors.New("an abstract socket has no permissions: give the path of a file")
	}
	gid, err := groupID(group)
	if err != nil {
		return nil, err
	}
	lock, err := lockFile(path + ".lock")
	if err != nil {
		return nil, err
	}
	s := &socket{path: path, lock: lock}
	if err = removeStale(path); err == nil {
		s.Listener, err = bindSocket(path, cmp.Or(mode, 0o660), gid)
	}
	if err != nil {
		return nil, errors.Join(err, s.unlock())
	}
	return s, nil
}

// Close removes the socket while it still holds the lock, so it never removes a successor's.
func (s *socket) Close() error {
	if err := s.Listener.Close(); err != nil {
		return err
	}
	return errors.Join(removeIfThere(s.path), s.unlock())
}

func (s *socket) unlock() error {
	return errors.Join(removeIfThere(s.lock.Name()), s.lock.Close())
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// groupID returns -1, which chown leaves alone, for no group.
func groupID(group string) (int, error) {
	if group == "" {
		return -1, nil
	}
	if gid, err := strconv.Atoi(group); err == nil && gid >= 0 {
		return gid, nil
	}
	found, err := user.LookupGroup(group)
	if err != nil {
		return 0, fmt.Errorf("--socket-group: %w; give the group's number", err)
	}
	return strconv.Atoi(found.Gid)
}

func lockFile(path string) (*os.File, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
		if err != nil {
			return nil, fmt.Errorf("%w; the socket's folder must exist, and be writable by user %d", err, os.Geteuid())
		}
		if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			_ = f.Close()
			if errors.Is(err, unix.EWOULDBLOCK) {
				return nil, errSocketInUse
			}
			return nil, fmt.Errorf("locking %s: %w", path, err)
		}
		// The last holder may have removed the file between the open and the lock.
		locked, err := f.Stat()
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
		if named, err := os.Lstat(path); err == nil && os.SameFile(locked, named) {
			return f, nil
		}
		_ = f.Close()
	}
}

// removeStale removes the socket that a killed process left, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("something that is not a socket is there: move it, or choose another path")
	}
	c, err := net.DialTimeout("unix", path, time.Second)
	switch {
	case err == nil:
		_ = c.Close()
		return errSocketInUse
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(path)
	}
	return fmt.Errorf("cannot tell whether the socket there is in use: %w", err)
}

// bindSocket sets group and mode between bind and listen, when the file exists
// but nobody can connect yet.
func bindSocket(path string, mode fs.FileMode, gid int) (ln net.Listener, err error) {
	syscall.ForkLock.RLock() // so that no child process inherits the descriptor
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	file := os.NewFile(uintptr(fd), path)
	defer func() { _ = file.Close() }() // the listener has a copy

	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: path}); err != nil {
		return nil, os.NewSyscallError("bind", err)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.Remove(path))
		}
	}()
	if err := os.Lchown(path, -1, gid); err != nil {
		return nil, fmt.Errorf("--socket-group: %w; user %d must be a member of group %d", err, os.Geteuid(), gid)
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, err
	}
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		return nil, os.NewSyscallError("listen", err)
	}
	return net.FileListener(file)
}
