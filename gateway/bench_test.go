package gateway_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
)

// These run without a cluster, so they show the library and the table together.

func benchKeys() []string {
	keys := make([]string, 4096)
	for i := range keys {
		keys[i] = "client-" + strconv.Itoa(i)
	}
	return keys
}

func BenchmarkCheck(b *testing.B) {
	for name, r := range map[string]rule.Rule{"allowed": {ID: "api", Capacity: 1e12, Rate: "1/hour"}, "refused": slow("api", 1)} {
		b.Run(name, func(b *testing.B) {
			c, keys := newClient(b, r), benchKeys()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if _, err := c.Check(context.Background(), keys[i%len(keys)], "api", 1); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCheckEach256(b *testing.B) {
	c := newClient(b, slow("api", 1e12))
	var charges []gateway.Charge
	for _, key := range benchKeys()[:256] {
		charges = append(charges, charge(key, "api", 1))
	}
	b.ReportAllocs()
	for b.Loop() {
		if err := c.CheckEach(context.Background(), charges)[0].Err; err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(charges)), "ns/check")
}
