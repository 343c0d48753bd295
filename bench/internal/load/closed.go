package load

import "sync"

func (r *run) startClosedLoop(callers *sync.WaitGroup) {
	call := r.callSingly
	switch {
	case r.Batch > 1:
		call = r.callInBatches
	case len(r.Gateways)*r.Callers == 1:
		call = r.callTimed
	}
	for _, gateway := range r.Gateways {
		for range r.Callers {
			callers.Go(func() {
				var t tally
				call(gateway, &t)
				r.merge(&t)
			})
		}
	}
}

func (r *run) callSingly(gateway Gateway, t *tally) {
	for {
		if _, ok := r.check(gateway, t); !ok || r.stopped.Load() {
			return
		}
	}
}

func (r *run) callTimed(gateway Gateway, t *tally) {
	for {
		sent := r.now()
		source, ok := r.check(gateway, t)
		r.histogram.record(source, r.now()-sent)
		if !ok || r.stopped.Load() {
			return
		}
	}
}

func (r *run) callInBatches(gateway Gateway, t *tally) {
	send := gateway.NewBatch()
	requests := make([]Request, r.Batch)
	answers := make([]Answer, r.Batch)
	for {
		first := r.Keys.claim(r.Batch)
		for i := range requests {
			requests[i] = r.audit.request(first + uint64(i))
		}
		if err := send(r.ctx, requests, answers); err != nil {
			r.fail(err)
			return
		}
		for i, answer := range answers {
			t[answer.Source]++
			r.audit.record(requests[i], answer)
		}
		if r.stopped.Load() {
			return
		}
	}
}
