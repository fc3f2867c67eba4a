package cluster

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"livecube/schemas/api"
)

// sumStream is a stream's status over the slices that hold it.
func sumStream(name, topic string, holders sliceSet, reports []report) api.StreamStatus {
	whole := api.StreamStatus{State: api.Running, Topic: topic, CaughtUp: true, Position: api.Position{}, Checkpointed: api.Position{}}
	faults := remarks{}
	for index := range holders.all {
		r := reports[index]
		part, runs := r.Status.Streams[name]
		if r.State != api.Serving || !runs {
			part.CaughtUp = false
			faults.add(index, r.absence())
			if whole.State == api.Running {
				whole.State = api.Partial
			}
		}
		if part.State == api.Stopped {
			whole.State = api.Stopped
		}
		faults.add(index, part.Error)
		whole.CaughtUp, whole.Gap = whole.CaughtUp && part.CaughtUp, whole.Gap || part.Gap
		whole.Lag, whole.Read = whole.Lag+part.Lag, whole.Read+part.Read
		whole.Rejected, whole.Rounded = whole.Rejected+part.Rejected, whole.Rounded+part.Rounded
		whole.AcceptedGaps = union(whole.AcceptedGaps, part.AcceptedGaps)
		maps.Copy(whole.Position, part.Position)
		maps.Copy(whole.Checkpointed, part.Checkpointed)
	}
	whole.Error = faults.String()
	return whole
}

// worstLookup adds to the front's copy of a lookup what is wrong with the slices' copies.
func worstLookup(name string, front api.LookupStatus, reports []report) api.LookupStatus {
	worst, faults := front, remarks{}
	for _, r := range reports {
		part, runs := r.Status.Lookups[name]
		if !runs {
			continue
		}
		if part.State == api.Stopped {
			worst.State = api.Stopped
		}
		worst.Loaded, worst.Lag, worst.Rejected = worst.Loaded && part.Loaded, max(worst.Lag, part.Lag), max(worst.Rejected, part.Rejected)
		faults.add(r.Slice, part.Error)
	}
	if worst.Error == "" {
		worst.Error = faults.String()
	}
	return worst
}

func sumStorage(reports []report) (whole api.StorageStatus) {
	faults, caches := remarks{}, map[string]int64{}
	for _, r := range reports {
		part := r.Status.Storage
		faults.add(r.Slice, part.Error)
		whole.DiskBytes += part.DiskBytes
		whole.UnsavedBytes += part.UnsavedBytes
		whole.Checkpoints += part.Checkpoints
		caches[r.Node] = part.CacheBytes // a node's slices share one
	}
	for _, bytes := range caches {
		whole.CacheBytes += bytes
	}
	whole.Error = faults.String()
	return whole
}

func sumDeadLetters(front *api.DeadLetterStatus, reports []report) *api.DeadLetterStatus {
	if front == nil {
		return nil
	}
	whole, faults := api.DeadLetterStatus{Topic: front.Topic}, remarks{}
	for _, r := range reports {
		if part := r.Status.DeadLetters; part != nil {
			whole.Waiting += part.Waiting
			faults.add(r.Slice, part.Error)
		}
	}
	whole.Error = faults.String()
	return &whole
}

// remarks words what slices have to say, and says once what several do.
type remarks struct{ list []remark }

type remark struct {
	text   string
	slices []string
}

// add passes over an empty text.
func (r *remarks) add(slice int, texts ...string) {
	for _, text := range texts {
		if text == "" {
			continue
		}
		at := slices.IndexFunc(r.list, func(known remark) bool { return known.text == text })
		if at < 0 {
			at, r.list = len(r.list), append(r.list, remark{text: text})
		}
		r.list[at].slices = append(r.list[at].slices, strconv.Itoa(slice))
	}
}

func (r *remarks) lines() (lines []string) {
	for _, remark := range r.list {
		who := "slice "
		if len(remark.slices) > 1 {
			who = "each of slices "
		}
		lines = append(lines, who+strings.Join(remark.slices, ", ")+": "+remark.text)
	}
	return lines
}

func (r *remarks) String() string { return strings.Join(r.lines(), "; ") }
