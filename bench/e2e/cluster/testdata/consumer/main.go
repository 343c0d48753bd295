// Command consumer uses Penstock as a program in another module would.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/penstock-rl/penstock/gateway"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	limiter, err := gateway.New(gateway.Config{Nodes: os.Args[1:], Timeout: 10 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	if err := limiter.WaitReady(ctx); err != nil {
		log.Fatal(err)
	}
	allowed := 0
	for range 12 {
		d, err := limiter.Check(ctx, "consumer", "ten", 1)
		if err != nil {
			log.Fatal(err)
		}
		if d.Allowed {
			allowed++
		}
	}
	fmt.Println(allowed, "of 12 allowed")
}
