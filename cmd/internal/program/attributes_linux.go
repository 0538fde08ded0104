package program

import "syscall"

// attributes has the program die with keyfan, after which nobody extends its lease.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
