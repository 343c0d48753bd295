package main

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheSlowDomainSetsThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		main()
		if took := time.Since(start); took < 500*time.Millisecond || took > 550*time.Millisecond {
			t.Errorf("three pages at 4 a second took %v", took)
		}
	})
}
