// Package cli_test runs the built binary as a user would.
package cli_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bench/rig"
)

// shell runs penstock in an empty directory, with no settings but its own.
type shell struct {
	t     *testing.T
	dir   string
	env   []string
	stdin string
}

func newShell(t *testing.T, env ...string) shell { return shell{t: t, dir: t.TempDir(), env: env} }

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) write(name, content string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s shell) command(args ...string) *exec.Cmd {
	binary, err := rig.Binary()
	if err != nil {
		s.t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.Env, cmd.Stdin = s.dir, append([]string{"HOME=" + s.dir, "TMPDIR=" + s.dir}, s.env...), strings.NewReader(s.stdin)
	return cmd
}

// try runs a line, split at spaces, and compares its status and its output with
// a pattern. A failure must be one line on standard error.
func (s shell) try(line string, status int, pattern string) error {
	var stdout, stderr bytes.Buffer
	cmd := s.command(strings.Fields(line)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	output, failed := stdout.String()+stderr.String(), status == 1 || status == 2
	if cmd.ProcessState.ExitCode() != status || !regexp.MustCompile(pattern).MatchString(output) ||
		(failed && (stdout.Len() > 0 || strings.Count(output, "\n") != 1)) {
		return fmt.Errorf("penstock %s: status %d, want %d and %q, in:\n%s", line, cmd.ProcessState.ExitCode(), status, pattern, output)
	}
	return nil
}

func (s shell) run(line string, status int, pattern string) {
	s.t.Helper()
	if err := s.try(line, status, pattern); err != nil {
		s.t.Error(err)
	}
}

const rulesFile = `rules:
  - id: api
    match: {path: /api/*, plan: [free, trial]}
    key_by: api_key
    rate: 100/min
  - id: sms
    rate: 3/day
`

func TestCommandsThatNeedNoServer(t *testing.T) {
	t.Parallel()
	sh := newShell(t, "PENSTOCK_PORT=tcp://10.0.0.1:7420", "PENSTOCK_SERVICE_HOST=10.0.0.1", "PENSTOCK_VERSION=1.2", "PENSTOCK_REPLICAS=many")
	sh.write("rules.yaml", rulesFile)
	sh.write("bad.yaml", strings.Replace(rulesFile, "3/day", "3/fortnight", 1))
	sh.run("", 0, `(?s)demo.*serve.*rules apply`)
	sh.run("help serve", 0, `--max-memory.*`)
	sh.run("version", 0, `^penstock \S+ \(go`)
	sh.run("--version", 0, `^penstock \S+ \(go`)
	sh.run("version --json", 0, `"version": "`)
	sh.run("rules validate rules.yaml", 0, `(?s)api +100 +100/min +api_key +open +path=/api/\* and plan=free\|trial.*sms +3 .*checks by name.*supply: api_key, plan\n.*2 rules`)
	sh.run("rules validate rules.yaml --json", 0, `(?s)"custom_attributes": \[\s+"api_key",\s+"plan"`)
	sh.run("rules validate bad.yaml", 1, `bad.yaml: line 7: .*rate`)
	sh.run("rules validate missing.yaml", 1, `missing.yaml: no such file`)
	sh.run("srve", 2, `did you mean "serve"`)
	sh.run("version --bogus", 2, `unknown flag --bogus`)
	sh.run("status --server "+rig.FreeAddr(t), 1, `no answer from --server http://127.0.0.1:\d+: .*refused`)
}

func TestAServerThatCannotStartSaysWhyInOneLine(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	busy := taken.Addr().String()
	sh := newShell(t, "PENSTOCK_GRPC=127.0.0.1:0", "PENSTOCK_HTTP=127.0.0.1:0", "PENSTOCK_GOSSIP=127.0.0.1:0")
	for _, flag := range []string{"grpc", "http", "resp", "gossip"} {
		sh.run("serve --"+flag+" "+busy, 1, flag+`.*`+regexp.QuoteMeta(busy)+`.*address already in use`)
	}
	// No machine has this address, so nothing would be served even without the check.
	sh.run("serve --http 192.0.2.1:7421", 1, `--http 192.0.2.1:7421 .*set PENSTOCK_ADMIN_TOKEN and PENSTOCK_CHECK_TOKEN, or pass --insecure`)
	sh.run("gateway --nodes "+busy+" --resp 192.0.2.1:6379", 1, `--resp .*set PENSTOCK_CHECK_TOKEN`)
	sh.run("serve --tls-cert cert.pem --tls-key key.pem", 1, `cert.pem: no such file`)
	sh.run("serve --rules missing.yaml", 1, `missing.yaml`)
	sh.with("PENSTOCK_REPLICAS=many").run("serve", 2, `PENSTOCK_REPLICAS`)
	sh.with("PENSTOCK_ADMIN_TOKEN_FILE=missing").run("serve", 1, `PENSTOCK_ADMIN_TOKEN_FILE`)
}

func TestOperatingASecureCluster(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Config{Nodes: 2, Secure: true, Options: rig.Options{Args: []string{"--timeout=2s"}}})
	sh := newShell(t, cluster.Env...).with("PENSTOCK_SERVER=" + cluster.Nodes[0].HTTP)
	sh.write("rules.yaml", rulesFile)

	sh.run("ready", 0, `^ready`)
	sh.run("status", 0, `(?s)^2 nodes, settled.*node-1 +active.*node-2 +active`)
	sh.run("status --json", 0, `"settled": true`)
	sh.run("rules list", 0, `^no rules`)
	sh.run("rules put old --rate 5/s --capacity 9", 0, `(?s)^saved old.*warning: this node has no --data-dir`)
	sh.run("rules put old --rate often", 1, `rate: `)
	sh.run(`rules put old {"rat":"5/s"}`, 1, `rat`)
	piped := sh
	piped.stdin = "rate: 7/s\noverrides: {vip: {unlimited: true}}\n"
	piped.run("rules put api -", 0, `^saved api`)
	sh.run("rules get api", 0, `"rate": "7/s"`)
	sh.run("rules apply rules.yaml --dry-run --prune", 0, `^would update api \(dropping 1 override.*\nwould create sms\nwould delete old\n$`)
	sh.run("rules get sms", 1, `sms`)
	sh.run("rules apply rules.yaml", 0, `^updated api.*\ncreated sms\nkept old`)
	sh.run("rules apply rules.yaml --prune", 0, `^deleted old\n`)
	sh.run("rules apply rules.yaml", 0, `^nothing to change\n$`)
	sh.run("rules list", 0, `(?s)^ID .*\napi .*\nsms +3 +3/day`)

	// Keys are the clients' own text, in a path and on the terminal.
	for _, key := range []string{"alice", "..", "a//b?c#d%2F", "\x1b[2J"} {
		sh.run("check sms "+key+" --cost 2", 0, `^allowed: 1 of 3 left, full in 1[56]h`)
		sh.run("check sms "+key+" --cost 2 --server "+cluster.Nodes[1].URL, 3, `^refused: 1 of 3 left, retry in [78]h`)
		sh.run("inspect sms "+key, 0, `^1 of 3 left`)
		sh.run("reset sms "+key, 0, `^reset [^\x1b]+$`)
		sh.run("inspect sms "+key+" --json", 0, `"remaining": 3`)
	}
	sh.run("check sms bob --peek --json", 0, `"allowed": true`)
	sh.run("check sms bob --cost 4", 1, `capacity`)
	sh.run("check nothing bob", 1, `nothing`)
	if err := rig.Until(t.Context(), func(context.Context) error { return sh.try("top sms", 0, `sms +1 +\\x1b\[2J\n`) }); err != nil {
		t.Error(err)
	}

	sh.with("PENSTOCK_ADMIN_TOKEN=").run("check sms bob", 0, `^allowed`)
	sh.with("PENSTOCK_CHECK_TOKEN=").run("check sms bob", 0, `^allowed`)
	sh.with("PENSTOCK_ADMIN_TOKEN=").run("reset sms bob", 1, `needs a token: set PENSTOCK_ADMIN_TOKEN`)
	sh.with("PENSTOCK_ADMIN_TOKEN=wrong").run("status", 1, `does not accept the token in PENSTOCK_ADMIN_TOKEN`)
	sh.run("rules delete sms", 0, `^deleted sms`)
	sh.run("rules delete sms", 1, `sms`)
}
