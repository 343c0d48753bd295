package view

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/bucket/rule/ruleset"
)

type loaded struct {
	set      *ruleset.Set
	gateways int
	log      bytes.Buffer
}

func load(path string) (*Poller, *loaded) {
	l := &loaded{}
	p := New(Config{
		CacheFile: path, Logger: slog.New(slog.NewTextHandler(&l.log, nil)),
		SetRules: func(set *ruleset.Set, _ uint64) { l.set = set }, SetGateways: func(n int) { l.gateways = n },
	})
	p.loadCache()
	return p, l
}

func TestTheCacheKeepsRulesAndTheirVersion(t *testing.T) {
	for _, rules := range [][]rule.Rule{nil, {
		{ID: "a", Rate: "1/s", Overrides: map[string]rule.Override{"<&>\u2028": {Unlimited: true}}}, {ID: "b", Block: true},
	}} {
		set, err := ruleset.Compile(rules)
		if err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(t.TempDir(), "new", "rules.json")
		p, first := load(path)
		p.rules, p.gateways, p.unsaved = set, 7, true
		p.saveCache()
		_, second := load(path)
		if first.set != nil || first.log.Len() > 0 || second.set == nil || second.set.Version() != set.Version() || second.gateways != 7 {
			t.Errorf("loaded %+v after %+v", second, first)
		}
	}
}

func TestAnUnusableCacheIsReported(t *testing.T) {
	for content, want := range map[string]string{
		``:                           "unexpected end",
		`{"format": 1, "rules": [{`:  "unexpected end",
		`{"format": 2, "rules": []}`: "format 2",
		`{"format": 1}`:              "no list of rules",
	} {
		path := filepath.Join(t.TempDir(), "rules.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, l := load(path); l.set != nil || !strings.Contains(l.log.String(), want) {
			t.Errorf("%q: rules %v, log %s", content, l.set, &l.log)
		}
	}
}

func FuzzDecodeCache(f *testing.F) {
	f.Add([]byte(`{"format": 1, "gateways": 3, "rules": [{"id":"a","rate":"1/s"}]}`))
	f.Add([]byte(`{"format": 1, "gateways": -3, "rules": [null, 7]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		rules, gateways, err := decodeCache(data)
		if err != nil {
			return
		}
		again, n, err := decodeCache(encodeCache(rules, gateways))
		if err != nil || n != gateways || len(again) != len(rules) {
			t.Errorf("%d rules and %d gateways came back as %d and %d: %v", len(rules), gateways, len(again), n, err)
		}
		ruleset.Decode(rules, nil)
	})
}
