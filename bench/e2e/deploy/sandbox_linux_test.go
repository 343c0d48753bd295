package deploy_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-rl/penstock/bench/rig"
)

// sandboxVariable holds the sandbox's directory, in the process that runs in it.
const sandboxVariable = "DEPLOY_TEST_SANDBOX"

// enterSandbox runs the test again in new network, mount and process namespaces,
// where wildcard listeners and fixed ports are private and nothing outlives it.
// It returns true in that run, and false in the outer one once that has ended.
func enterSandbox(t *testing.T, programs ...string) bool {
	t.Helper()
	if os.Getenv(sandboxVariable) != "" {
		syscall.Umask(0o022)
		run(t, "mount", "-t", "proc", "proc", "/proc")
		run(t, "mount", "-t", "tmpfs", "tmpfs", "/run")
		ip(t, "link set lo up", "link add hub type bridge", "addr add 10.74.0.1/16 dev hub", "link set hub up")
		return true
	}
	for _, program := range append(programs, "ip", "chroot", "mount") {
		rig.Need(t, program)
	}
	isolated := &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS, // Go also makes every mount private
		Pdeathsig:    syscall.SIGKILL,
	}
	probe := exec.Command(rig.Need(t, "true"))
	probe.SysProcAttr = isolated
	if err := probe.Run(); err != nil {
		rig.Lacking(t, fmt.Errorf("making namespaces needs root: %w", err))
	}

	dir := t.TempDir()
	buildImage(t, filepath.Join(dir, "image"))
	inner := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=5m")
	inner.Env, inner.SysProcAttr = append(os.Environ(), sandboxVariable+"="+dir, "TMPDIR="+dir), isolated
	out, err := inner.CombinedOutput()
	t.Logf("%s", out)
	if err != nil {
		t.Fatal(err)
	}
	return false
}

func dockerfileLine(pattern string) string {
	joined := strings.ReplaceAll(readFile("deploy/Dockerfile"), "\\\n", " ")
	return regexp.MustCompile(`(?m)^` + pattern + `$`).FindStringSubmatch(joined)[1]
}

// buildImage runs the Dockerfile's own build step, with dir for its /out.
func buildImage(t *testing.T, dir string) {
	t.Helper()
	step := strings.ReplaceAll(dockerfileLine(`RUN (.*go build.*)`), " /out/", ` "$OUT"/`)
	output(t, command(t, []string{"OUT=" + dir, "VERSION=test"}, "sh", "-c", step))
}

func ip(t *testing.T, lines ...string) {
	t.Helper()
	for _, line := range lines {
		run(t, "ip", strings.Fields(line)...)
	}
}

// container is the binary alone in an empty root, as the image's user, with an
// address of its own.
type container struct {
	name, ip  string
	args, env []string
	files     map[string]string // by path
	volumes   []string          // the only writable directories

	root    string
	process *rig.Process
}

func (c *container) url(port int) string { return fmt.Sprintf("http://%s:%d", c.ip, port) }

// commandLine runs a program of the container, in its environment and no other.
func (c *container) commandLine(t *testing.T, program ...string) []string {
	line := []string{"ip", "netns", "exec", c.ip, "env", "-i"}
	line = append(line, c.env...)
	line = append(line, rig.Need(t, "chroot"), "--userspec="+dockerfileLine(`USER (.*)`), c.root)
	return append(line, program...)
}

// start gives the container hosts as its only source of names.
func (c *container) start(t *testing.T, hosts string) {
	t.Helper()
	link := "v" + c.ip
	ip(t, "netns add "+c.ip, "link add "+link+" type veth peer name eth0 netns "+c.ip, "link set "+link+" master hub up",
		"-n "+c.ip+" addr add "+c.ip+"/16 dev eth0", "-n "+c.ip+" link set eth0 up", "-n "+c.ip+" link set lo up",
		"-n "+c.ip+" route add default via 10.74.0.1")

	sandbox := os.Getenv(sandboxVariable)
	c.root = filepath.Join(sandbox, c.ip)
	writeFile(t, filepath.Join(c.root, "etc/hosts"), "127.0.0.1 localhost\n"+hosts)
	for path, content := range c.files {
		writeFile(t, filepath.Join(c.root, path), content)
	}
	run(t, "ln", filepath.Join(sandbox, "image/penstock"), c.root)
	run(t, "mount", "--mkdir", "-t", "proc", "proc", filepath.Join(c.root, "proc"))
	for _, volume := range c.volumes {
		run(t, "install", "-d", "-o", "65532", filepath.Join(c.root, volume))
	}

	withHostname := []string{"unshare", "--uts", "sh", "-c", `echo "$0" >/proc/sys/kernel/hostname && exec "$@"`, c.name}
	program := c.commandLine(t, append([]string{dockerfileLine(`ENTRYPOINT \["(.*)"\]`)}, c.args...)...)
	c.process = rig.NewProcess(t, rig.Command{Name: c.name, Args: append(withHostname, program...)})
}

// startAll starts containers that know each other by name, and all as sharedName.
func startAll(t *testing.T, containers []*container, sharedName string) {
	t.Helper()
	var hosts strings.Builder
	for _, c := range containers {
		fmt.Fprintln(&hosts, c.ip, c.name, sharedName)
	}
	for _, c := range containers {
		c.start(t, hosts.String())
	}
}
