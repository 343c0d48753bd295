package faults_test

import (
	"strings"
	"testing"

	"github.com/penstock-rl/penstock/bench/internal/faults"
	"github.com/penstock-rl/penstock/bench/rig"
)

func play(t *testing.T, name string) {
	t.Helper()
	scenarios, err := faults.Select(name)
	if err != nil {
		t.Fatal(err)
	}
	row := scenarios[0].Play(t.Context(), faults.Options{Seed: 1, Busy: true})
	var table strings.Builder
	faults.WriteHeader(&table)
	row.Write(&table)
	t.Log("\n", table.String())
	if len(row.Misses) > 0 || row.Decisions == 0 {
		t.Errorf("%s\nlogs are in %s", strings.Join(row.Misses, "\n"), row.Logs)
	}
}

func TestKill(t *testing.T)        { play(t, "kill") }
func TestFastRestart(t *testing.T) { play(t, "fast-restart") }

// The load includes a rule that fails closed, and no check may get a 503.
func TestRollingRestartWithTLSAndSecrets(t *testing.T) { play(t, "secure-restart") }

func TestSplitHealsUnaided(t *testing.T) {
	if rig.IsolateTest(t) {
		play(t, "split")
	}
}

func TestRegionsShareSpending(t *testing.T) { play(t, "region-settle") }

func TestSelect(t *testing.T) {
	if got, err := faults.Select("regions", "kill"); err != nil || len(got) != 6 || got[0].Name != "kill" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := faults.Select("flood"); err == nil || !strings.Contains(err.Error(), `"flood"`) {
		t.Errorf("an unknown name gave %v", err)
	}
}
