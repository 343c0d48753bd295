// Package rules_test follows rules through clusters of real processes.
package rules_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/penstock-rl/penstock/bench/rig"
)

// patient keeps a busy machine from turning a check into a fallback.
var patient = []string{"--timeout", "5s"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, condition func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	must(t, rig.Until(ctx, condition))
}

// call sends a request, requires its status, and returns the reply.
func call(t *testing.T, s *rig.Server, method, path, body string, want int) []byte {
	t.Helper()
	status, reply, err := s.Do(t.Context(), method, path, []byte(body))
	if err != nil || status != want {
		t.Fatalf("%s %s on %s: got %d %s, %v, want %d", method, path, s.Name, status, reply, err, want)
	}
	return reply
}

func putRule(t *testing.T, s *rig.Server, id, body string) {
	t.Helper()
	call(t, s, http.MethodPut, "/admin/rules/"+id, body, http.StatusOK)
}

// slow is a rule that refills too slowly for a test to notice.
func slow(capacity int) string { return fmt.Sprintf(`{"capacity": %d, "rate": "1/hour"}`, capacity) }

type decision struct {
	Status       int    `json:"status"`
	Allowed      bool   `json:"allowed"`
	Remaining    int64  `json:"remaining"`
	RetryAfterMS int64  `json:"retry_after_ms"`
	Limit        int64  `json:"limit"`
	RuleID       string `json:"rule_id"`
	Source       string `json:"source"`
}

func decide(t *testing.T, s *rig.Server, path, body string) decision {
	t.Helper()
	status, reply, err := s.Do(t.Context(), http.MethodPost, path, []byte(body))
	must(t, err)
	d := decision{Status: status}
	must(t, json.Unmarshal(reply, &d))
	if d.Source == "fallback" || d.Source == "unavailable" {
		t.Fatalf("no node decided on %s: %s", s.Name, reply)
	}
	return d
}

func check(t *testing.T, s *rig.Server, ruleID, key string) decision {
	t.Helper()
	return decide(t, s, "/v1/check", fmt.Sprintf(`{"rule_id": %q, "client_key": %q}`, ruleID, key))
}

// passes sends checks to the servers in turn, and counts those allowed.
func passes(t *testing.T, servers []*rig.Server, ruleID, key string, checks int) (allowed int) {
	t.Helper()
	for i := range checks {
		if check(t, servers[i%len(servers)], ruleID, key).Allowed {
			allowed++
		}
	}
	return allowed
}

func inspect(t *testing.T, s *rig.Server, ruleID, key string) (d decision) {
	t.Helper()
	must(t, json.Unmarshal(call(t, s, http.MethodGet, "/admin/buckets/"+ruleID+"/"+key, "", http.StatusOK), &d))
	return d
}

// waitForLimit waits until each server's doors give the rule this capacity. With
// 0, it waits until they do not know the rule.
func waitForLimit(t *testing.T, servers []*rig.Server, ruleID string, want int64) {
	t.Helper()
	for _, s := range servers {
		eventually(t, func(context.Context) error {
			d := decide(t, s, "/v1/check", fmt.Sprintf(`{"rule_id": %q, "client_key": "probe", "peek": true}`, ruleID))
			if d.Limit != want || (want == 0) != (d.Status == http.StatusNotFound) {
				return fmt.Errorf("%s answers %+v, want a limit of %d", s.Name, d, want)
			}
			return nil
		})
	}
}
