package ruleset

import (
	"slices"
	"testing"
)

func TestLenientReadingPassesOverUnknownFields(t *testing.T) {
	r, unknown, err := UnmarshalLenient([]byte(`{"id":"r","later":{"a":1},"rate":"1/s","overrides":{"k":{"capacity":2,"until":"x"}}}`))
	if err != nil || r.Rate != "1/s" || r.Overrides["k"].Capacity != 2 || !slices.Equal(unknown, []string{"later", "overrides.k.until"}) {
		t.Errorf("got %+v, %q, %v", r, unknown, err)
	}
}
