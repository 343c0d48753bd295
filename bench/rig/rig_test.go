package rig_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bench/rig"
)

func TestProcess(t *testing.T) {
	t.Setenv("PENSTOCK_NAME", "leaked")
	p := rig.NewProcess(t, rig.Command{Args: []string{"sh", "-c", `echo "up $GIVEN$PENSTOCK_NAME."; exec sleep 60`}, Env: []string{"GIVEN=x"}})
	waitRuns := func(n int) {
		t.Helper()
		err := p.WaitFor(t.Context(), func(context.Context) error {
			if strings.Count(p.Log(), "up x.") != n {
				return errors.New("not started")
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	waitRuns(1)
	first := p.Pid()
	p.Freeze()
	if err := p.Restart(); err != nil || p.Pid() == first {
		t.Fatalf("restart: %v, pid %d then %d", err, first, p.Pid())
	}
	waitRuns(2)

	var exit *exec.ExitError
	if err := p.Term(t.Context()); !errors.As(err, &exit) || p.Running() {
		t.Errorf("after SIGTERM: %v", err)
	}
	if err := p.WaitListening(t.Context(), rig.FreeAddr(t)); err == nil || !strings.Contains(err.Error(), "up x.") {
		t.Errorf("waiting for a process that has exited: %v", err)
	}
}

func TestLink(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	defer echo.Close()
	wg.Go(func() {
		if conn, err := echo.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			conn.Close()
		}
	})
	const delay = 20 * time.Millisecond
	link, err := rig.NewLink(delay)
	if err != nil {
		t.Fatal(err)
	}
	defer link.Close()
	link.SetBackends(echo.Addr().String(), rig.FreeAddr(t))
	conn, err := net.Dial("tcp", link.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	exchange := func(send string, limit time.Duration) (string, error) {
		_ = conn.SetDeadline(time.Now().Add(limit))
		_, _ = io.WriteString(conn, send)
		reply := make([]byte, 1)
		_, err := conn.Read(reply)
		return string(reply), err
	}

	began := time.Now()
	if got, err := exchange("a", time.Minute); got != "a" || time.Since(began) < 2*delay {
		t.Fatalf("got %q, %v after %v", got, err, time.Since(began))
	}
	link.SetCut(true)
	if _, err := exchange("b", 5*delay); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a cut link gave %v, want silence", err)
	}
	link.SetCut(false)
	if got, err := exchange("", time.Minute); got != "b" {
		t.Fatalf("after repair got %q, %v", got, err)
	}
}

func TestSplitLeavesOurNetworkAlone(t *testing.T) {
	if _, err := rig.NewSplit(t.Context()); !errors.Is(err, rig.ErrNoNamespaces) {
		t.Fatalf("outside a namespace of its own: %v", err)
	}
}
