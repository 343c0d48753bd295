package load

import (
	"context"
	"fmt"
)

const fillBatch = 256

// Fill makes n buckets by checking each ordinary key once, a batch at a time.
// It fails unless a server allows every one.
func Fill(ctx context.Context, send Batch, n int) error {
	requests := make([]Request, fillBatch)
	answers := make([]Answer, fillBatch)
	buffer := make([]byte, 0, fillBatch*keyLen)
	for first := 0; first < n; first += fillBatch {
		if err := ctx.Err(); err != nil {
			return err
		}
		size := min(fillBatch, n-first)
		buffer = buffer[:0]
		for i := range size {
			key := keyBytes(first + i)
			buffer = append(buffer, key[:]...)
		}
		text := string(buffer)
		for i := range size {
			requests[i].Key = text[i*keyLen : (i+1)*keyLen]
		}
		if err := send(ctx, requests[:size], answers[:size]); err != nil {
			return fmt.Errorf("fill buckets: %w", err)
		}
		for i, answer := range answers[:size] {
			if answer != (Answer{Allowed: true, Source: Server}) {
				return fmt.Errorf("fill buckets: no server allowed the check of %s", requests[i].Key)
			}
		}
	}
	return nil
}
