package direct

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

func socketPair(t *testing.T) (near net.Conn, far *net.TCPConn) {
	t.Helper()
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	dialed, err := net.DialTCP("tcp", nil, ln.Addr().(*net.TCPAddr))
	if err == nil {
		far, err = ln.AcceptTCP()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = dialed.Close(), far.Close() })
	return Wrap(dialed), far
}

func TestAWrappedSocketMovesMoreThanTheKernelHolds(t *testing.T) {
	near, far := socketPair(t)
	sent := make([]byte, 16<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = io.CopyN(far, far, int64(len(sent)))
		_ = far.Close()
	}()
	written := make(chan int)
	go func() {
		n, _ := near.Write(sent)
		written <- n
	}()
	got, err := io.ReadAll(near)
	if n := <-written; err != nil || n != len(sent) || !bytes.Equal(got, sent) {
		t.Errorf("wrote %d and read %d of %d bytes: %v", n, len(got), len(sent), err)
	}
}

func TestAWrappedSocketFailsAsAPlainOneDoes(t *testing.T) {
	for want, cause := range map[error]func(net.Conn, *net.TCPConn) error{
		os.ErrDeadlineExceeded: func(near net.Conn, _ *net.TCPConn) error { return near.SetDeadline(time.Now().Add(time.Millisecond)) },
		net.ErrClosed:          func(near net.Conn, _ *net.TCPConn) error { return near.Close() },
		io.EOF:                 func(_ net.Conn, far *net.TCPConn) error { return far.Close() },
		syscall.ECONNRESET:     func(_ net.Conn, far *net.TCPConn) error { return errors.Join(far.SetLinger(0), far.Close()) },
	} {
		near, far := socketPair(t)
		failed := make(chan error)
		go func() {
			_, err := near.Read(make([]byte, 1))
			failed <- err
		}()
		if err := cause(near, far); err != nil {
			t.Fatal(err)
		}
		if err := <-failed; !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
