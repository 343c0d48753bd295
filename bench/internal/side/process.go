package side

import (
	"context"
	"os"
	"slices"

	"github.com/penstock-rl/penstock/bench/internal/baseline"
	"github.com/penstock-rl/penstock/bench/internal/load"
	"github.com/penstock-rl/penstock/bench/rig"
)

// startServer runs a command for a free address, in a directory of its own, and
// waits until it listens.
func (l *Lab) startServer(ctx context.Context, s *Side, command func(addr string) []string) (addr string, err error) {
	ports, err := rig.ReservePorts()
	if err != nil {
		return "", err
	}
	s.onStop(ports.Close)
	dir, err := os.MkdirTemp("", "penstock-bench-")
	if err != nil {
		return "", err
	}
	s.onStop(func() { os.RemoveAll(dir) })
	addr = ports.Addr(0)
	process, err := rig.Start(rig.Command{Name: s.Name, Args: slices.Concat(l.Prefix, command(addr)), Dir: dir})
	if err != nil {
		return "", err
	}
	s.onStop(process.Close)
	s.PIDs = append(s.PIDs, process.Pid())
	return addr, process.WaitListening(ctx, addr)
}

func (l *Lab) startEcho(ctx context.Context, s *Side) error {
	s.Name = "TCP echo"
	addr, err := l.startServer(ctx, s, func(addr string) []string { return append(slices.Clone(l.EchoCommand), addr) })
	s.Clients = []Client{{Dial: func(ctx context.Context, _ int) (load.Gateway, error) { return baseline.DialEcho(ctx, addr) }}}
	s.fill = func(context.Context, int, int) error { return nil }
	return err
}
