package rig

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"
)

const linesOnFailure = 40

// Need returns the path of a program. Without it the test is skipped, or under
// CI=true fails.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Lacking(t, err)
	}
	return path
}

// Lacking skips a test for want of something, or under CI=true fails it.
func Lacking(t testing.TB, err error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(err)
	}
	t.Skip(err)
}

// NewCluster is StartCluster for a test. The cluster ends with the test, and
// shows the end of each log if that failed.
func NewCluster(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	c, err := StartCluster(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, s := range slices.Concat(c.Nodes, c.Gateways) {
			showIfFailed(t, s.Process)
		}
		c.Close()
	})
	return c
}

// NewProcess is Start for a test. The process ends with the test, and shows the
// end of its log if that failed.
func NewProcess(t testing.TB, cmd Command) *Process {
	t.Helper()
	p, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		showIfFailed(t, p)
		p.Close()
	})
	return p
}

// NewRedis starts redis-server for a test, and returns its address once it listens.
func NewRedis(t testing.TB, flags ...string) string {
	t.Helper()
	addr := FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	args := append([]string{Need(t, "redis-server"), "--bind", host, "--port", port}, flags...)
	if err := NewProcess(t, Command{Args: args, Dir: t.TempDir()}).WaitListening(t.Context(), addr); err != nil {
		t.Fatal(err)
	}
	return addr
}

// FreeAddr returns a loopback HOST:PORT that is reserved until the test ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	ports, err := ReservePorts()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ports.Close)
	return ports.Addr(0)
}

func showIfFailed(t testing.TB, p *Process) {
	if t.Failed() {
		t.Logf("%s:\n%s", p.Command.Name, p.Tail(linesOnFailure))
	}
}
