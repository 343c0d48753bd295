package rig

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/gateway"
)

// Connect returns a ready client of the cluster. Whatever cfg leaves out is
// filled in: the running nodes, the check token, TLS, a silent logger, and a
// timeout long enough that a slow machine causes no fallback.
func (c *Cluster) Connect(ctx context.Context, cfg gateway.Config) (*gateway.Client, error) {
	if cfg.Nodes == nil {
		cfg.Nodes = c.GRPCAddrs()
	}
	cfg.Token = cmp.Or(cfg.Token, c.CheckToken)
	cfg.TLS = cmp.Or(cfg.TLS, c.TLS)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.Timeout = cmp.Or(cfg.Timeout, 5*time.Second)
	return Connect(ctx, cfg)
}

// Connect returns a client once it is ready.
func Connect(ctx context.Context, cfg gateway.Config) (*gateway.Client, error) {
	client, err := gateway.New(cfg)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := client.WaitReady(ctx); err != nil {
		_ = client.Close()
		return nil, fmt.Errorf("connect to %v: %w", cfg.Nodes, err)
	}
	return client, nil
}

// NewClient is Cluster.Connect for a test. The client ends with the test.
func (c *Cluster) NewClient(t testing.TB, cfg gateway.Config) *gateway.Client {
	t.Helper()
	client, err := c.Connect(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}
