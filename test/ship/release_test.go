//go:build release

package ship

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/keyfan/keyfan/test/rig"
)

const version = "v0.0.1-test"

// mainJob has a keyfan take one key of two, and run a program on its task.
func mainJob(t *testing.T, binary string) {
	t.Helper()
	t.Chdir(t.TempDir())
	if out := run(t, nil, binary, "version"); !strings.Contains(out, version) {
		t.Errorf("the version is %s, want %s", out, version)
	}
	g := rig.New(t, 1)
	g.Send(0, "theirs", "no")
	g.Send(0, "ours", "yes")
	s := g.StartWith(rig.Options{Binary: binary, Args: []string{"--keys=ours"}})
	worker := start(t, nil, binary, "exec", "--socket", s.Socket, "--", "sh", "-c", "cat >>done")
	g.WaitCommit(0, 2)
	worker.stop()
	s.Stop()
	if got := read(t, "done"); got != "yes" {
		t.Errorf("the worker got %q, want yes", got)
	}
}

func goEnv(t *testing.T, name string) string {
	return strings.TrimSpace(run(t, nil, "go", "env", name))
}

func TestGoInstallFromGit(t *testing.T) {
	dir := t.TempDir()
	run(t, nil, "git", "clone", "--quiet", "--bare", root, dir+"/keyfan.git")
	run(t, nil, "git", "-C", dir+"/keyfan.git", "tag", version, "HEAD")
	run(t, nil, "go", "mod", "download")
	env := []string{
		"GOBIN=" + dir, "GOMODCACHE=" + dir + "/modules", "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0", "GOSUMDB=off",
		"GOPROXY=file://" + goEnv(t, "GOMODCACHE") + "/cache/download", "GOPRIVATE=github.com/keyfan/keyfan",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + dir + "/keyfan.git.insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/keyfan/keyfan",
	}
	t.Chdir(dir)
	run(t, env, "go", "install", "github.com/keyfan/keyfan/cmd/keyfan@"+version)
	mainJob(t, dir+"/keyfan")
}

func TestTheReleaseArchive(t *testing.T) {
	dir := t.TempDir()
	run(t, nil, "make", "-C", root, "dist", "DIST="+dir, "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	t.Chdir(dir)
	run(t, nil, "sha256sum", "--check", "SHA256SUMS")
	name := fmt.Sprintf("keyfan_%s_%s_%s", version[1:], runtime.GOOS, runtime.GOARCH)
	run(t, nil, "tar", "-xzf", name+".tar.gz")
	run(t, nil, "helm", "lint", name+"/charts/keyfan")
	mainJob(t, filepath.Join(dir, name, "keyfan"))
}

// The builder is a stand-in made from this machine's Go, so no registry is needed.
func TestTheImage(t *testing.T) {
	dir := t.TempDir()
	buildah := func(args ...string) []string {
		return append([]string{"buildah", "--storage-driver=vfs", "--root=" + dir + "/store", "--runroot=" + dir + "/run"}, args...)
	}
	do := func(args ...string) string { return strings.TrimSpace(run(t, nil, buildah(args...)...)) }
	t.Setenv("BUILDAH_ISOLATION", "chroot")

	run(t, nil, "go", "mod", "download")
	builder := do("from", "scratch")
	run(t, nil, "bash", "-ec", `
		tools="/bin/sh $(command -v install)"
		cp --parents -L $tools $(ldd $tools | grep -o '/[^ ]*\.so[^ ]*') /etc/ssl/certs/ca-certificates.crt "$0"
		mkdir -m 1777 "$0/tmp"`, do("mount", builder))
	do("config", "--env=PATH=/go/bin:/usr/bin:/bin", "--env=GOPROXY=off", "--env=GOMODCACHE=/modules", "--env=GOCACHE=/cache", builder)
	do("commit", "--rm", builder, "localhost/builder")

	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		do("build", "--pull-never", "--platform=linux/"+arch, "--tag=localhost/keyfan:"+arch,
			"--build-arg=BUILDPLATFORM=linux/"+runtime.GOARCH, // buildah 1.28 does not set it
			"--build-arg=BUILDER=localhost/builder", "--build-arg=VERSION="+version, "--volume="+goEnv(t, "GOROOT")+":/go:ro",
			"--volume="+goEnv(t, "GOMODCACHE")+":/modules", "--volume="+goEnv(t, "GOCACHE")+":/cache", root)
		files := do("mount", do("from", "--pull-never", "--arch="+arch, "--name="+arch, "localhost/keyfan:"+arch))
		var size int64
		check(t, filepath.Walk(files, func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				size += info.Size()
			}
			return err
		}))
		binary, err := elf.Open(files + "/usr/local/bin/keyfan")
		check(t, err)
		if size >= 30e6 || binary.Machine != machine || binary.Section(".interp") != nil {
			t.Errorf("%s: want a static binary and under 30 MB, got %d bytes for %v", arch, size, binary.Machine)
		}
		check(t, binary.Close())
		_, err = os.Stat(files + "/etc/ssl/certs/ca-certificates.crt")
		check(t, err)
		t.Logf("%s: %.1f MB", arch, float64(size)/1e6)
	}

	var image struct {
		OCIv1 struct {
			Config struct {
				User            string
				Entrypoint, Cmd []string
			}
		}
	}
	check(t, json.Unmarshal([]byte(do("inspect", "localhost/keyfan:"+runtime.GOARCH)), &image))
	config := image.OCIv1.Config
	if config.User != "65532:65532" {
		t.Errorf("the user is %q", config.User)
	}

	// The sidecar runs with its defaults, and its socket and spill in the image's own folders.
	g := rig.New(t, 1)
	g.Send(0, "theirs", "no")
	g.Send(0, "ours", "yes")
	args := []string{"run", "--env=KEYFAN_KEYS=ours", "--env=KEYFAN_ADMIN=off"}
	for _, variable := range g.Env() {
		args = append(args, "--env="+variable)
	}
	args = append(append(append(args, runtime.GOARCH, "--"), config.Entrypoint...), append(config.Cmd, "--until=now")...)
	sidecar := start(t, nil, buildah(args...)...)
	do("run", runtime.GOARCH, "--", "keyfan", "wait", "--ready")
	if out := do("run", runtime.GOARCH, "--", "keyfan", "status", "--json"); !regexp.MustCompile(`"spill_limit_bytes": ?[1-9]`).MatchString(out) {
		t.Errorf("the spill is off: %s", out)
	}
	worker := start(t, nil, buildah("run", runtime.GOARCH, "--", "keyfan", "exec", "--", "keyfan", "version")...)
	worker.awaitOutput("keyfan " + version)
	g.WaitCommit(0, 2)
	sidecar.wait()
}
