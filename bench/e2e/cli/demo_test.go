package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-rl/penstock/bench/rig"
)

// expectNothingLeft waits until no address that the demo printed answers.
func expectNothingLeft(t *testing.T, sh shell, output string) {
	t.Helper()
	addrs := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(output, -1)
	if len(addrs) < 3 {
		t.Fatalf("the demo printed too few addresses:\n%s", output)
	}
	err := rig.Until(t.Context(), func(context.Context) error {
		for _, addr := range addrs {
			if conn, err := net.Dial("tcp", addr); err == nil {
				conn.Close()
				return fmt.Errorf("%s is still open", addr)
			}
		}
		return nil
	})
	if files, _ := os.ReadDir(sh.dir); err != nil || len(files) > 0 {
		t.Errorf("left behind: %v, files %v", err, files)
	}
}

func TestTheDemoHoldsItsLimitsThroughAKill(t *testing.T) {
	// A user's own settings must not reach the demo's processes.
	sh := newShell(t, "PENSTOCK_CHECK_TOKEN=mine", "PENSTOCK_DATA_DIR=data")
	data, err := sh.command("demo", "--duration=4s").CombinedOutput()
	output := string(data)
	if err != nil || strings.Contains(output, "\x1b") || !regexp.MustCompile(`(?s)page: http.*curl.*Killed node-\d.*again`).MatchString(output) {
		t.Fatalf("%v:\n%s", err, output)
	}
	counts := func(client string) (allowed, refused, limit int) {
		row := regexp.MustCompile(`(?m)^` + client + ` +\d+ +(\d+) +(\d+) +0 +(\d+)$`).FindStringSubmatch(output)
		if row == nil {
			t.Fatalf("no row without failures for the %s:\n%s", client, output)
		}
		allowed, _ = strconv.Atoi(row[1])
		refused, _ = strconv.Atoi(row[2])
		limit, _ = strconv.Atoi(row[3])
		return allowed, refused, limit
	}
	if allowed, refused, _ := counts("polite client"); allowed == 0 || refused > 0 {
		t.Errorf("the polite client was refused:\n%s", output)
	}
	// A crash may lose the last 20 ms of spending, which is one token here.
	for client, burst := range map[string]int{"abuser": 20, "login guesser": 5} {
		if allowed, refused, limit := counts(client); allowed < burst || allowed > limit+1 || refused == 0 {
			t.Errorf("the %s was not held to its limit:\n%s", client, output)
		}
	}
	expectNothingLeft(t, sh, output)
}

func TestTheDemoLeavesNothingBehindWhenItIsStopped(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		sh := newShell(t)
		cmd := sh.command("demo", "--duration=0")
		stdout, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		var output string
		for lines, signalled := bufio.NewScanner(stdout), false; lines.Scan(); {
			if output += lines.Text() + "\n"; !signalled && strings.Contains(output, "/admin/top") {
				signalled = cmd.Process.Signal(signal) == nil
			}
		}
		if err := cmd.Wait(); signal == syscall.SIGINT && err != nil {
			t.Errorf("after Ctrl-C: %v\n%s", err, output)
		}
		expectNothingLeft(t, sh, output)
	}
}
