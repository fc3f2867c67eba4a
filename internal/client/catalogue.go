package client

import (
	"context"
	"net/http"

	"livecube/schemas/api"
)

// Catalogue returns the cubes and streams that the token may see.
func (c *Client) Catalogue(ctx context.Context) (catalogue api.Catalogue, err error) {
	err = c.call(ctx, request{method: http.MethodGet, path: "cubes"}, &catalogue)
	return catalogue, err
}
