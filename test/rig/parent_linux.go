package rig

import "syscall"

// endWithParent keeps a test that times out or is killed from leaving processes behind.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
