// Crawler paces its own requests to each domain, however many workers it has.
//
// It keeps its buckets in this process. To share them among crawlers, store the
// same rule in a cluster and set Nodes in place of Rules.
package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
)

func main() {
	// A capacity of 1 spaces the requests evenly, with no burst.
	limiter, err := gateway.New(gateway.Config{Rules: []rule.Rule{{
		ID: "crawl", Capacity: 1, Rate: "10/s",
		Overrides: map[string]rule.Override{"slow.example": {Rate: "4/s"}},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	// A client of a cluster has no rules until it is ready, and would not wait.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := limiter.WaitReady(ctx); err != nil {
		log.Print(err)
		return
	}

	start := time.Now()
	var workers sync.WaitGroup
	for _, domain := range []string{"fast.example", "slow.example"} {
		for range 3 {
			workers.Go(func() {
				if err := limiter.Wait(ctx, domain, "crawl", 1); err != nil {
					log.Print(err)
					return
				}
				// A real crawler would fetch a page here.
				fmt.Printf("%s at %v\n", domain, time.Since(start).Truncate(50*time.Millisecond))
			})
		}
	}
	workers.Wait()
}
