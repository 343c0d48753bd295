package decide

import "context"

// MaxEach is the most items that should share one Each, and so one timeout.
const MaxEach = 1024

// Each decides the items independently. Those of one bucket keep their order.
func (r *Run) Each(ctx context.Context) error {
	for i := range r.Items {
		r.timeout = max(r.timeout, r.Items[i].rule.timeout)
	}
	if err := r.finish(r.askEach(ctx)); err != nil {
		return err
	}
	for i := range r.Items {
		r.count(&r.Items[i])
	}
	return nil
}

func (r *Run) askEach(ctx context.Context) error {
	r.order = r.order[:0]
	sent := 0
	for i := range r.Items {
		it := &r.Items[i]
		if it.Decided() {
			continue
		}
		landing := r.lookAside(it)
		if landing != nil && r.flights > 0 {
			// The answer to wait for may be this run's own.
			r.startClock()
			r.waits++
			if err := r.ask(ctx, r.order[sent:], false); err != nil {
				return err
			}
			sent, landing = len(r.order), r.lookAside(it)
		}
		if landing != nil {
			if err := r.await(ctx, it, landing); err != nil {
				return err
			}
		}
		if !it.Decided() {
			r.order = append(r.order, it)
		}
	}
	if sent == len(r.order) {
		return nil
	}
	return r.ask(ctx, r.order[sent:], false)
}
