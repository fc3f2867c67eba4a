package serve

import (
	"cmp"
	"mime"
	"net/http"
	"strings"
	"sync"

	"livecube/schemas/api"
	"livecube/serve/wire"
)

// maxPooledReply keeps one huge answer from pinning its buffer.
const maxPooledReply = 256 << 10

var replyBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *call) query() error {
	q, err := decodeBody[api.Query](c)
	if err != nil {
		return err
	}
	if c.wantsDownload() {
		return c.downloadAnswer(q)
	}
	a, err := c.backend.Query(c.request.Context(), q, c.grant)
	if err != nil {
		return err
	}
	buffer := replyBuffers.Get().(*[]byte)
	*buffer = append(wire.AppendAnswer((*buffer)[:0], a), '\n')
	c.reply(http.StatusOK, jsonType, *buffer)
	if cap(*buffer) <= maxPooledReply {
		replyBuffers.Put(buffer)
	}
	return nil
}

func (c *call) cubes() error { return c.replyJSON(http.StatusOK, c.backend.Catalogue(c.grant)) }

func (c *call) showStatus() error {
	status := c.backend.StatusFor(c.grant)
	if c.options.Push != nil {
		status.Epoch = c.options.Push.Epoch()
	}
	return c.replyJSON(http.StatusOK, status)
}

func (c *call) rejects() error {
	rejects, err := c.backend.Rejects(c.parameter(streamParameter).(string), c.parameter(limitParameter).(int))
	if err != nil {
		return err
	}
	return c.replyJSON(http.StatusOK, rejectList{append([]api.Reject{}, rejects...)})
}

func (c *call) stream() string { return c.request.PathValue("name") }

func (c *call) send() error {
	events, err := c.openBody()
	if err != nil {
		return err
	}
	mediaType, _, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type")) // any other type is found from the body
	sent, err := c.backend.Send(c.request.Context(), c.stream(), events, api.SendOptions{
		CSV:       mediaType == "text/csv",
		Wait:      c.parameter(waitParameter).(bool),
		SkipBad:   c.parameter(skipBadParameter).(bool),
		DryRun:    c.parameter(dryRunParameter).(bool),
		FirstLine: c.parameter(firstLineParameter).(int),
		Filename:  c.parameter(filenameParameter).(string),
		Dialect:   c.dialect(),
	})
	if err != nil {
		return cmp.Or(events.err, err) // a body that was cut short is the cause of whatever the backend made of it
	}
	return c.replyJSON(http.StatusOK, sent)
}

func (c *call) apply() error {
	request, err := decodeBody[api.ApplyRequest](c)
	if err != nil {
		return err
	}
	plan, err := c.backend.Apply(c.request.Context(), request)
	if err != nil {
		return err
	}
	return c.replyJSON(http.StatusOK, plan)
}

func (c *call) replay() error {
	request, err := decodeBody[api.ReplayRequest](c)
	if err != nil {
		return err
	}
	rebuild, err := c.backend.Replay(c.request.Context(), c.stream(), request)
	if err != nil {
		return err
	}
	return c.replyJSON(http.StatusAccepted, rebuild)
}

func (c *call) cancelRebuild() error { return c.replyDone(c.backend.CancelRebuild(c.stream())) }

func (c *call) resume() error { return c.replyDone(c.backend.Resume(c.request.Context(), c.stream())) }

func (c *call) backup() error {
	request, err := decodeBody[backupRequest](c)
	if err != nil {
		return err
	}
	if request.Dir == "" {
		return api.Errorf(api.Invalid, `field "dir" is missing: it names the directory to copy into`)
	}
	return c.replyDone(c.backend.Backup(c.request.Context(), request.Dir))
}

func (c *call) alive() error {
	c.reply(http.StatusOK, textType, []byte("ok\n"))
	return nil
}

// Node is a Backend that is one of a cluster's.
type Node interface {
	// Serving says why the node should be sent no requests. It is not about the cluster, whose troubles every node shares.
	Serving() error
	// OwnSlices returns the status of each slice that the node runs.
	OwnSlices() map[int]api.Status
}

func (c *call) ready() error {
	if node, inCluster := c.backend.(Node); inCluster {
		if err := node.Serving(); err != nil {
			return api.Errorf(api.Unavailable, "not ready: %v", err)
		}
	} else if status := c.backend.Status(); !status.Ready {
		return api.Errorf(api.Unavailable, "not ready: %s", strings.Join(status.NotReady, "; "))
	}
	return c.alive()
}

func (c *call) scrape() error {
	if c.grant.Limited() {
		return api.Errorf(api.Forbidden, "metrics are about every tenant and cube, so they need a token with no limits")
	}
	c.allowWrite(writeChunk)
	c.metrics.handler.ServeHTTP(c.writer, c.request)
	return nil
}

func (c *call) spec() error {
	return c.replyJSON(http.StatusOK, describe(c.routes(), c.options.Version))
}
