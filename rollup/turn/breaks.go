package turn

import "context"

type breakingContext struct {
	context.Context
	offer func() error
}

// WithBreaks returns a context under which each Check offers a break. It belongs to one goroutine.
func WithBreaks(ctx context.Context, offer func() error) context.Context {
	return &breakingContext{ctx, offer}
}

// Check is for long work to call often, with no lock held. It returns the error of the context, or of a break.
func Check(ctx context.Context) error {
	if c, ok := ctx.(*breakingContext); ok {
		if err := c.offer(); err != nil {
			return err
		}
	}
	return ctx.Err()
}
