package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// outerNetwork is set, for an isolated process, to the namespace that it left.
const outerNetwork = "RIG_OUTER_NETWORK"

// ErrNoNamespaces means that this system will not make a network namespace for us.
var ErrNoNamespaces = errors.New("network namespaces are not available")

func currentNetwork() string {
	id, _ := os.Readlink("/proc/self/ns/net") // empty off Linux
	return id
}

// Isolated reports whether this process was started by Isolate.
func Isolated() bool {
	outer := os.Getenv(outerNetwork)
	return outer != "" && outer != currentNetwork()
}

// Isolate runs cmd in a new network namespace that has nothing but loopback.
// There it may call NewSplit, and nothing that it does reaches this machine's
// own network or outlasts it.
func Isolate(cmd *exec.Cmd) error {
	ip, err := exec.LookPath("ip")
	if err != nil || currentNetwork() == "" {
		return fmt.Errorf("%w: they need Linux and iproute2", ErrNoNamespaces)
	}
	trial := exec.Command(ip, "link", "set", "lo", "up")
	trial.SysProcAttr = childAttributes(true)
	if out, err := trial.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %w %s", ErrNoNamespaces, err, out)
	}

	cmd.Args = append([]string{"sh", "-c", `"$0" link set lo up && exec "$@"`, ip, cmd.Path}, cmd.Args[1:]...)
	cmd.Path = "/bin/sh"
	cmd.Env = append(cmd.Environ(), outerNetwork+"="+currentNetwork())
	cmd.SysProcAttr = childAttributes(true)
	runtime.LockOSThread() // Linux kills the child when the thread that started it ends
	defer runtime.UnlockOSThread()
	return cmd.Run()
}

// IsolateTest runs the calling top-level test again under Isolate, and returns
// false when that has ended. In the isolated run it returns true.
func IsolateTest(t *testing.T) bool {
	t.Helper()
	if Isolated() {
		return true
	}
	Need(t, "nft")
	Need(t, "nsenter")
	var out strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	cmd.Stdout, cmd.Stderr = &out, &out
	err := Isolate(cmd)
	if errors.Is(err, ErrNoNamespaces) {
		Lacking(t, err)
	}
	t.Log(out.String())
	if err != nil {
		t.Error(err)
	}
	return false
}

// Split is a network of two sides, 0 and 1, that can be cut apart. Each side is
// a namespace, and this process's namespace routes between them. This process
// reaches both sides at all times. There can be one Split at a time.
type Split struct {
	sides []*Process // each does nothing but keep its namespace alive
}

// NewSplit builds the network. The process must be Isolated.
func NewSplit(ctx context.Context) (*Split, error) {
	if !Isolated() {
		return nil, ErrNoNamespaces
	}
	s := new(Split)
	err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
	for side := 0; side < 2 && err == nil; side++ {
		err = s.addSide(ctx, side)
	}
	if err == nil {
		err = s.Repair(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Split) addSide(ctx context.Context, side int) error {
	keeper, err := Start(Command{Args: []string{"sleep", "86400"}, ownNetwork: true})
	if err != nil {
		return err
	}
	s.sides = append(s.sides, keeper)
	err = feed(ctx, fmt.Sprintf(`link add name side%[1]d type veth peer name uplink netns %[2]d
		address add 10.77.%[1]d.1/24 dev side%[1]d
		link set side%[1]d up
`, side, keeper.Pid()), "ip", "-batch", "-")
	if err != nil {
		return err
	}
	return feed(ctx, fmt.Sprintf(`link set lo up
		address add 10.77.%[1]d.2/24 dev uplink
		link set uplink up
		route add default via 10.77.%[1]d.1
`, side), append(s.Side(side).Prefix, "ip", "-batch", "-")...)
}

// Side returns the options that put a node on one side.
func (s *Split) Side(side int) Options {
	return Options{
		Prefix: []string{"nsenter", "--net", "--target", strconv.Itoa(s.sides[side].Pid())},
		Host:   fmt.Sprintf("10.77.%d.2", side),
		Args:   []string{"--insecure"},
	}
}

// Cut silently drops every packet that these sides send to the other side.
func (s *Split) Cut(ctx context.Context, from ...int) error {
	script := "flush ruleset\nadd table ip split\nadd chain ip split between { type filter hook forward priority 0; }\n"
	for _, side := range from {
		script += fmt.Sprintf("add rule ip split between iifname side%d drop\n", side)
	}
	return feed(ctx, script, "nft", "-f", "-")
}

// Repair lets every packet through again.
func (s *Split) Repair(ctx context.Context) error { return s.Cut(ctx) }

// Close removes the network.
func (s *Split) Close() {
	for side, keeper := range s.sides {
		// The kernel would remove the link with its namespace, but too late for the next Split.
		_ = exec.Command("ip", "link", "delete", fmt.Sprint("side", side)).Run()
		keeper.Close()
	}
}

func feed(ctx context.Context, input string, args ...string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, out)
	}
	return nil
}
