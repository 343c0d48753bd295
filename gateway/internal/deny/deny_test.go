package deny

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-rl/penstock/bucket"
	"github.com/penstock-rl/penstock/bucket/op"
)

func TestManyKeysDoNotPushOutTheOneThatFloods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		take := op.Op{Cost: 1, Limit: bucket.Limit{Capacity: 1, Rate: bucket.Rate{Tokens: 1, Per: time.Hour}}}
		refusal, result := op.Result{Status: op.Refused, RetryAfter: time.Hour}, op.Result{}
		const hot = 42
		c, random := New(), rand.New(rand.NewPCG(1, 2))
		c.Refused(hot, &take, &refusal)
		c.Consult(hot, &take, 0, &result)
		if n := testing.AllocsPerRun(50_000, func() { c.Refused(random.Uint64(), &take, &refusal) }); n != 0 {
			t.Errorf("%v allocations for each new key", n)
		}
		if verdict, _ := c.Consult(hot, &take, 0, &result); verdict != Hit {
			t.Errorf("the flooding key got verdict %d", verdict)
		}
		time.Sleep(MaxAge)
		if verdict, _ := c.Consult(hot, &take, 0, &result); verdict != Miss {
			t.Errorf("after a second it got verdict %d", verdict)
		}
	})
}
