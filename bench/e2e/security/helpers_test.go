// Package security_test tries the credentials, TLS and limits of real processes.
package security_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/penstock-rl/penstock/bench/rig"
	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
	"github.com/penstock-rl/penstock/rpc/auth"
)

const patience = 30 * time.Second

// slowRule refills too slowly to matter, and makes an outage show as a refusal.
func slowRule(capacity int64) rule.Rule {
	return rule.Rule{ID: "slow", Capacity: capacity, Rate: "1/day", OnFailure: rule.FailClosed}
}

func environment(s auth.Secrets) []string {
	return []string{
		"PENSTOCK_CLUSTER_SECRET=" + strings.Join(s.Cluster, ","),
		"PENSTOCK_ADMIN_TOKEN=" + strings.Join(s.Admin, ","),
		"PENSTOCK_CHECK_TOKEN=" + strings.Join(s.Check, ","),
		"PENSTOCK_TIMEOUT=2s",
		"PENSTOCK_LOG_LEVEL=debug",
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// caller is a client with one token and one TLS configuration, or without.
type caller struct {
	token string
	tls   *tls.Config
}

// http returns the status and body of a request such as "GET /readyz".
func (c caller) http(ctx context.Context, addr, line, body string) (int, string, error) {
	method, path, _ := strings.Cut(line, " ")
	scheme := "http://"
	if c.tls != nil {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, method, scheme+addr+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	client := http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: c.tls, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, string(reply), err
}

// expect is http for a reply that must have a status, and hold a text.
func (c caller) expect(ctx context.Context, addr, line, body string, status int, text string) error {
	got, reply, err := c.http(ctx, addr, line, body)
	if err == nil && (got != status || !strings.Contains(reply, text)) {
		err = fmt.Errorf("%s at %s: %d %s, want %d with %q", line, addr, got, reply, status, text)
	}
	return err
}

// resp returns the first line of the reply to a Redis command.
func (c caller) resp(addr, command string) (string, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return "", err
	}
	if c.tls != nil {
		conn = tls.Client(conn, auth.ClientTLS(c.tls, addr))
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	commands := []string{command}
	if c.token != "" {
		commands = []string{"AUTH " + c.token, command}
	}
	var line string
	replies := bufio.NewReader(conn)
	for _, command := range commands {
		if _, err = io.WriteString(conn, command+"\r\n"); err == nil {
			line, err = replies.ReadString('\n')
		}
		if err != nil {
			return "", err
		}
	}
	return strings.TrimSpace(line), nil
}

func (c caller) grpc(t *testing.T, addr string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(addr, auth.DialOptions(c.token, auth.ClientTLS(c.tls, addr))...)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func (c caller) limiter(t *testing.T, nodes ...*rig.Server) *gateway.Client {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	client, err := rig.Connect(ctx, gateway.Config{
		Nodes: rig.GRPCAddrs(nodes...), Token: c.token, TLS: c.tls, Timeout: 2 * time.Second, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// settle is rig.WaitSettled for nodes whose credentials the rig does not know.
func (c caller) settle(t *testing.T, nodes ...*rig.Server) {
	t.Helper()
	for _, node := range nodes {
		must(t, node.WaitFor(t.Context(), func(ctx context.Context) error {
			_, body, err := c.http(ctx, node.HTTP, "GET /admin/cluster", "")
			var status rig.Status
			if err != nil || json.Unmarshal([]byte(body), &status) != nil || !status.Settled || len(status.Nodes) != len(nodes) {
				return fmt.Errorf("not settled: %s (%w)", body, err)
			}
			return c.expect(ctx, node.HTTP, "GET /readyz", "", http.StatusOK, "")
		}))
	}
}

// start returns a settled cluster that has the slow rule.
func (c caller) start(t *testing.T, nodes int, capacity int64, options rig.Options) *rig.Cluster {
	t.Helper()
	cluster := rig.NewCluster(t, rig.Config{RESP: true, Options: options})
	for range nodes {
		_, err := cluster.AddNode(rig.Options{})
		must(t, err)
	}
	c.settle(t, cluster.Nodes...)
	body, err := json.Marshal(slowRule(capacity))
	must(t, err)
	must(t, c.expect(t.Context(), cluster.Nodes[0].HTTP, "PUT /admin/rules/slow", string(body), http.StatusOK, ""))
	return cluster
}

// spend takes one token through a server's HTTP door, and checks what is left.
func (c caller) spend(t *testing.T, server *rig.Server, key string, left int) {
	t.Helper()
	body := fmt.Sprintf(`{"rule_id": "slow", "client_key": %q}`, key)
	must(t, c.expect(t.Context(), server.HTTP, "POST /v1/check", body, http.StatusOK, fmt.Sprintf(`"remaining":%d,`, left)))
}
