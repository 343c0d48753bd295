package gateway_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/gateway"
)

func TestWaitersAreServedEvenlyAtTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(t, rule.Rule{ID: "pace", Capacity: 2, Rate: "10/s"})
		passes(t, c, "host", "pace", 2)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second+50*time.Millisecond)
		defer cancel()
		served := make([]int, 10)
		var waiters sync.WaitGroup
		for i := range served {
			waiters.Go(func() {
				for c.Wait(ctx, "host", "pace", 1) == nil {
					served[i]++
				}
			})
		}
		waiters.Wait()
		if slices.Min(served) != 10 || slices.Max(served) != 10 {
			t.Errorf("want 10 each, got %v", served)
		}
		if d := c.Stats().Decisions[0]; d.Refused != 0 {
			t.Errorf("waiting was counted as refusal: %+v", d)
		}
	})
}

func TestALargeCostIsNotStarvedByLaterSmallOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(t, rule.Rule{ID: "pace", Capacity: 5, Rate: "1/s"})
		passes(t, c, "host", "pace", 5)
		done := make(chan int64, 3)
		for _, cost := range []int64{5, 1, 2} {
			go func() {
				if err := c.Wait(t.Context(), "host", "pace", cost); err != nil {
					t.Error(err)
				}
				done <- cost
			}()
			synctest.Wait()
		}
		if err := c.Wait(t.Context(), "host", "pace", 6); !errors.Is(err, gateway.ErrCostExceedsCapacity) || len(done) > 0 {
			t.Errorf("a bad cost should fail at once: %v", err)
		}
		if order := []int64{<-done, <-done, <-done}; !slices.Equal(order, []int64{5, 1, 2}) {
			t.Errorf("served in the order %v", order)
		}
	})
}

func TestCancelledWaitersHoldNoTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(t, rule.Rule{ID: "pace", Capacity: 5, Rate: "1/s"})
		passes(t, c, "host", "pace", 5)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		var waiters sync.WaitGroup
		for range 20 {
			waiters.Go(func() {
				if err := c.Wait(ctx, "host", "pace", 5); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v", err)
				}
			})
		}
		waiters.Wait()
		wantLeft(t, c, "host", "pace", 3)
	})
}
