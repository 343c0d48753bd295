package load

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
)

const fillBatch = 256

// Fill makes n buckets by checking each ordinary key once, with so many batches
// in flight. It fails unless a server allows every check.
func Fill(ctx context.Context, n, inFlight int, newBatch func() Batch) error {
	callers, ctx := errgroup.WithContext(ctx)
	for caller := range inFlight {
		callers.Go(func() error {
			send := newBatch()
			requests, answers := make([]Request, fillBatch), make([]Answer, fillBatch)
			for first := caller * fillBatch; first < n; first += inFlight * fillBatch {
				if err := ctx.Err(); err != nil {
					return err
				}
				size := min(fillBatch, n-first)
				// As in Run, the clients are spared a context that can end.
				if err := fillFrom(context.WithoutCancel(ctx), send, first, requests[:size], answers[:size]); err != nil {
					return fmt.Errorf("fill buckets: %w", err)
				}
			}
			return nil
		})
	}
	return callers.Wait()
}

func fillFrom(ctx context.Context, send Batch, first int, requests []Request, answers []Answer) error {
	var buffer [fillBatch * keyLen]byte
	for i := range requests {
		key := keyBytes(first + i)
		copy(buffer[i*keyLen:], key[:])
	}
	text := string(buffer[:])
	for i := range requests {
		requests[i].Key = text[i*keyLen : (i+1)*keyLen]
	}
	if err := send(ctx, requests, answers); err != nil {
		return err
	}
	for i, answer := range answers {
		if answer != (Answer{Allowed: true, Source: Server}) {
			return fmt.Errorf("no server allowed the check of %s", requests[i].Key)
		}
	}
	return nil
}
