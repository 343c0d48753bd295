package doors

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/penstock-rl/penstock/bench/internal/baseline"
	"github.com/penstock-rl/penstock/bench/rig"
)

func startRedis(t *testing.T) *redis.Client {
	addr := rig.NewRedis(t, "--save", "")
	c := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1, ReadTimeout: time.Minute})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// compareWithLua sends the same random commands to Penstock and to the benchmark's
// script on Redis. The two clocks cannot be made one, so rates are too slow to
// refill a token meanwhile, and waits may differ by the time that has passed.
func compareWithLua(t *testing.T, node *rig.Server) {
	lua, penstock, ctx := startRedis(t), goRedis(t, node, 3), t.Context()
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		type bucket struct {
			key      string
			capacity int
			perSec   string
		}
		buckets := make([]bucket, 6)
		for i := range buckets {
			buckets[i] = bucket{fmt.Sprintf("lua:%d:%d", seed, i), 1 + random.IntN(40), fmt.Sprintf("0.000%03d", 1+random.IntN(999))}
		}

		began := time.Now()
		for range 40 {
			theirs, ours := lua.Pipeline(), penstock.Pipeline()
			var takes [][2]*redis.Cmd
			for range 1 + random.IntN(1+random.IntN(24)) {
				b := buckets[random.IntN(len(buckets))]
				if random.IntN(12) == 0 {
					theirs.Del(ctx, b.key)
					ours.Del(ctx, b.key)
				}
				cost := 1 + random.IntN(1+random.IntN(b.capacity))
				takes = append(takes, [2]*redis.Cmd{
					theirs.Eval(ctx, baseline.Script, []string{b.key}, b.capacity, b.perSec, cost),
					ours.Do(ctx, "RL.TAKE", b.key, b.capacity, b.perSec, cost),
				})
			}
			for _, pipe := range []redis.Pipeliner{theirs, ours} {
				if _, err := pipe.Exec(ctx); err != nil {
					t.Fatal(err)
				}
			}
			slack := time.Since(began).Milliseconds() + 2
			for _, take := range takes {
				want, _ := take[0].Int64Slice()
				got, _ := take[1].Int64Slice()
				if len(got) != 3 || got[0] != want[0] || got[1] != want[1] || max(got[2]-want[2], want[2]-got[2]) > slack {
					t.Fatalf("seed %d: %v, and Lua says %v", seed, take[1], want)
				}
			}
		}
	}
}
