package prom_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/penstock-rl/penstock/bucket"
	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
	"github.com/penstock-rl/penstock/gateway/prom"
)

func TestDecisionsAreCountedByRuleAndNeverByClient(t *testing.T) {
	c, err := gateway.New(gateway.Config{Rules: []rule.Rule{{ID: "api", Rate: "2/day"}, {ID: "trial", Rate: "1/day", Shadow: true}}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for range 5 {
		c.CheckEach(t.Context(), []gateway.Charge{
			{ClientKey: "secret", RuleID: "api", Cost: 1},
			{ClientKey: "secret", RuleID: "trial", Cost: 1},
			{ClientKey: "secret", RuleID: "secret", Cost: 1, Limit: &bucket.Limit{}},
		})
	}
	registry, w := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
	registry.MustRegister(prom.NewCollector(c))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	text := w.Body.String()
	for _, want := range []string{
		`decisions_total{result="allowed",rule="api",source="node"} 2`,
		`decisions_total{result="refused",rule="api",source="node"} 3`,
		`decisions_total{result="would_refuse",rule="trial",source="node"} 4`,
		`decisions_total{result="refused",rule="(ad-hoc)",source="node"} 5`,
		`rules_loaded 1`,
	} {
		if !strings.Contains(text, "\npenstock_gateway_"+want+"\n") {
			t.Errorf("no %s in:\n%s", want, text)
		}
	}
	if strings.Contains(text, "secret") {
		t.Errorf("a client's words are in the metrics:\n%s", text)
	}
}
