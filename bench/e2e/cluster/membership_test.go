package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/gateway"
)

func TestDeployKeepsIdleBuckets(t *testing.T) {
	t.Parallel()
	c := fiveNodes(t, false)
	idle := keys("idle", 1000)
	expect(t, c.NewClient(t, gateway.Config{}), "ten", idle, 4, true)
	for _, old := range slices.Clone(c.Nodes) {
		replacement, err := c.AddNode(rig.Options{})
		must(t, err)
		must(t, replacement.WaitReady(t.Context()))
		must(t, old.Term(t.Context()))
	}
	must(t, c.WaitSettled(t.Context()))
	expectLeft(t, c, "ten", idle, 6)
}

func setFlag(args []string, flag, value string) { args[slices.Index(args, flag)+1] = value }

func TestAddressChurn(t *testing.T) {
	t.Parallel()
	c := fiveNodes(t, false)
	idle := keys("idle", 1000)
	expect(t, c.NewClient(t, gateway.Config{}), "ten", idle, 4, true)
	waitCopied(t, c)

	t.Log("a node crashes, and comes back at once at a new address")
	mover := c.Nodes[2]
	oldGRPC, oldGossip := mover.GRPC, mover.Gossip
	mover.GRPC, mover.Gossip = rig.FreeAddr(t), rig.FreeAddr(t)
	setFlag(mover.Command.Args, "--grpc", mover.GRPC)
	setFlag(mover.Command.Args, "--gossip", mover.Gossip)
	must(t, mover.Restart())
	must(t, c.WaitSettled(t.Context()))

	t.Log("another cluster's node takes the old address, which is still a seed")
	binary, err := rig.Binary()
	must(t, err)
	stranger := rig.NewProcess(t, rig.Command{Name: "stranger", Args: []string{
		binary, "serve", "--name", "stranger", "--cluster", "other",
		"--grpc", oldGRPC, "--gossip", oldGossip, "--http", rig.FreeAddr(t), "--join", c.Nodes[0].Gossip,
	}})
	for _, p := range []*rig.Process{stranger, c.Nodes[0].Process} {
		must(t, p.WaitFor(t.Context(), func(context.Context) error {
			if !strings.Contains(p.Log(), "another cluster") {
				return errors.New("it has not turned the other cluster away")
			}
			return nil
		}))
	}
	must(t, c.WaitSettled(t.Context()))

	t.Log("a second node is started under a name that is in use")
	args := slices.Clone(mover.Command.Args)
	for _, flag := range []string{"--grpc", "--http", "--gossip"} {
		setFlag(args, flag, rig.FreeAddr(t))
	}
	err = rig.NewProcess(t, rig.Command{Name: "twin", Args: args}).Wait(t.Context())
	if err == nil || !strings.Contains(err.Error(), "exit status") || !strings.Contains(err.Error(), "already has the name") {
		t.Errorf("the second node ended with: %v", err)
	}
	must(t, rig.WaitSettled(t.Context(), c.Nodes...))
	expectLeft(t, c, "ten", idle, 6)
}

func gauge(ctx context.Context, node *rig.Server, name string) (int, error) {
	_, metrics, err := node.Do(ctx, http.MethodGet, "/metrics", nil)
	if err != nil {
		return 0, err
	}
	match := regexp.MustCompile(`(?m)^` + name + ` (\d+)$`).FindSubmatch(metrics)
	if match == nil {
		return 0, fmt.Errorf("%s has no metric %s", node.Name, name)
	}
	return strconv.Atoi(string(match[1]))
}

// Not parallel: starting fifty nodes is work enough for a small machine.
func TestHundredMembershipChangesLeakNothing(t *testing.T) {
	c := fiveNodes(t, false)
	idle := keys("idle", 1000)
	expect(t, c.NewClient(t, gateway.Config{}), "ten", idle, 4, true)
	waitCopied(t, c)
	watched, before := c.Nodes[0], map[string]int{"go_goroutines": 0, "process_open_fds": 0}
	for name := range before {
		var err error
		before[name], err = gauge(t.Context(), watched, name)
		must(t, err)
	}

	for range 25 {
		guests := make([]*rig.Server, 2)
		for i := range guests {
			var err error
			guests[i], err = c.AddNode(rig.Options{})
			must(t, err)
		}
		for _, guest := range guests {
			must(t, guest.WaitReady(t.Context()))
		}
		for _, guest := range guests {
			guest.Signal(syscall.SIGTERM)
		}
		for _, guest := range guests {
			must(t, guest.Wait(t.Context()))
		}
	}
	must(t, rig.WaitSettled(t.Context(), c.Nodes[:5]...))

	// The margin is for connections that are opened on demand. A leak would be a multiple of 50.
	const margin = 25
	for name, was := range before {
		eventually(t, func(ctx context.Context) error {
			now, err := gauge(ctx, watched, name)
			if err == nil && now > was+margin {
				err = fmt.Errorf("%s went from %d to %d", name, was, now)
			}
			return err
		})
	}
	expectLeft(t, c, "ten", idle, 6)
}
