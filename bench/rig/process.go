// Package rig runs real processes for Penstock's benchmark, fault runner and
// end-to-end tests: clusters of nodes, gateways, and any other server.
//
// Everything listens on loopback, or in network namespaces that the rig makes.
// On Linux a child dies with the process that started it. A Process is safe for
// concurrent use; a Cluster may be read, but not changed, from several goroutines.
package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// patience bounds every wait, so that a context without a deadline cannot hang a run.
	patience  = 60 * time.Second
	pollEvery = 10 * time.Millisecond
	tailLines = 20
)

// Command says how to start a process.
type Command struct {
	// Name is what errors call it. The default is the program's.
	Name string
	// Args is the program and its arguments, after any prefix such as taskset.
	Args []string
	// Env is added to our own environment, from which PENSTOCK_* is removed.
	Env []string
	// Dir is the working directory.
	Dir string
	// LogFile collects stdout and stderr. The default is a temporary file that Close removes.
	LogFile string

	ownNetwork bool
}

// Process is a child that can be stopped, frozen and started again.
type Process struct {
	// Command may be changed before a Restart.
	Command Command

	tempLog bool
	mu      sync.Mutex
	life    *life
}

// life is one run of a process.
type life struct {
	process *os.Process
	done    chan struct{}
	err     error // set before done closes
}

// Start starts a process. The caller must Close it.
func Start(cmd Command) (*Process, error) {
	if len(cmd.Args) == 0 {
		return nil, errors.New("no program to start")
	}
	p := &Process{Command: cmd, tempLog: cmd.LogFile == ""}
	if cmd.Name == "" {
		p.Command.Name = filepath.Base(cmd.Args[0])
	}
	if p.tempLog {
		f, err := os.CreateTemp("", "penstock-rig-*.log")
		if err != nil {
			return nil, err
		}
		p.Command.LogFile = f.Name()
		f.Close()
	}
	if err := p.launch(); err != nil {
		p.removeLog()
		return nil, err
	}
	return p, nil
}

func (p *Process) launch() error {
	log, err := os.OpenFile(p.Command.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.Command.Args[0], p.Command.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Command.Dir, log, log
	inherited := slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "PENSTOCK_") })
	cmd.Env = slices.Concat(inherited, p.Command.Env)
	cmd.SysProcAttr = childAttributes(p.Command.ownNetwork)

	l, started := &life{done: make(chan struct{})}, make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			l.err = cmd.Wait()
			close(l.done)
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", p.Command.Name, err)
	}
	l.process = cmd.Process
	p.mu.Lock()
	defer p.mu.Unlock()
	p.life = l
	return nil
}

func (p *Process) current() *life {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.life
}

// Pid returns the id of the latest run.
func (p *Process) Pid() int { return p.current().process.Pid }

// Running reports whether the process has yet to exit. A frozen one is running.
func (p *Process) Running() bool {
	select {
	case <-p.current().done:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(sig os.Signal) { _ = p.current().process.Signal(sig) }

// Freeze stops the process with SIGSTOP. Its kernel still accepts connections.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Kill ends the process and its own children with SIGKILL, and waits for it.
func (p *Process) Kill() {
	l := p.current()
	if p.Running() {
		_ = syscall.Kill(-l.process.Pid, syscall.SIGKILL) // fails only if it has just exited
		_ = l.process.Kill()                              // in case it left its group
	}
	<-l.done
}

// Term sends SIGTERM and waits. Any exit status but 0 is an error.
func (p *Process) Term(ctx context.Context) error {
	p.Signal(syscall.SIGTERM)
	return p.Wait(ctx)
}

// Wait waits for the process to exit. Any exit status but 0 is an error that
// wraps an *exec.ExitError.
func (p *Process) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l := p.current()
	select {
	case <-l.done:
		return p.explain(l.err)
	case <-ctx.Done():
		return p.explain(fmt.Errorf("still running: %w", ctx.Err()))
	}
}

// Restart kills the process if it is running, and starts it again. It does not
// wait for it to be ready.
func (p *Process) Restart() error {
	p.Kill()
	return p.launch()
}

// Close kills the process and removes its temporary log.
func (p *Process) Close() {
	p.Kill()
	p.removeLog()
}

func (p *Process) removeLog() {
	if p.tempLog {
		_ = os.Remove(p.Command.LogFile)
	}
}

// Log returns all that the process has written, over all its runs.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.Command.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Tail returns the last lines of Log.
func (p *Process) Tail(lines int) string {
	all := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

func (p *Process) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w\n%s", p.Command.Name, err, p.Tail(tailLines))
}

// WaitFor is Until, but gives up as soon as the process exits, and adds the end
// of its log to the error.
func (p *Process) WaitFor(ctx context.Context, condition func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return p.explain(Until(ctx, func(ctx context.Context) error {
		if !p.Running() {
			cancel()
			return fmt.Errorf("exited early (%v)", p.current().err) //nolint:errorlint // nil after status 0
		}
		return condition(ctx)
	}))
}

// WaitListening waits until a TCP connection to addr succeeds.
func (p *Process) WaitListening(ctx context.Context, addr string) error {
	return p.WaitFor(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Until polls a condition until it returns nil. When ctx ends, or after a
// minute, it returns the condition's last complaint.
func Until(ctx context.Context, condition func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	for {
		err := condition(ctx)
		if err == nil {
			return nil
		}
		if last == nil || !errors.Is(err, ctx.Err()) {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", last)
		case <-time.After(pollEvery):
		}
	}
}
