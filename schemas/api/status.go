package api

import "time"

// State says whether a stream or a lookup follows its topic.
type State string

// The states.
const (
	Running State = "running" // following, or waiting out a fault that needs no help
	Stopped State = "stopped" // not following; Error says why and what to do
	Partial State = "partial" // in a cluster: a slice is silent, and the counts leave it out
)

// Status is how far a server has read, and what is wrong with it.
type Status struct {
	Epoch        int64                   `json:"epoch" doc:"The epoch of the NATS feeds."`
	Ready        bool                    `json:"ready" doc:"Every stream and lookup is running and has caught up."`
	NotReady     []string                `json:"not_ready,omitempty" doc:"Why the server is not ready."`
	Streams      map[string]StreamStatus `json:"streams"`
	Lookups      map[string]LookupStatus `json:"lookups,omitempty"`
	Storage      StorageStatus           `json:"storage"`
	DeadLetters  *DeadLetterStatus       `json:"dead_letters,omitempty"`
	MaxBodyBytes int                     `json:"max_body_bytes" doc:"The largest request body that the server takes."`
	Rebuild      *Rebuild                `json:"rebuild,omitempty" doc:"The replay or apply under way, or else the last one."`
	Cluster      *ClusterStatus          `json:"cluster,omitempty" doc:"Only in a cluster, where the other members are the slices' put together."`
}

// ClusterStatus is a cluster as one of its nodes sees it.
type ClusterStatus struct {
	Name   string        `json:"name"`
	Node   string        `json:"node" doc:"The node that was asked."`
	Slices []SliceStatus `json:"slices" nullable:"false"`
}

// SliceState says whether a slice answers queries.
type SliceState string

// The states of a slice.
const (
	Serving    SliceState = "serving"
	Starting   SliceState = "starting"   // its owner is restoring it, or catching up
	Unanswered SliceState = "unanswered" // it has no owner, or its owner is silent
)

// SliceStatus is the state of one slice of a cluster.
type SliceStatus struct {
	Slice   int        `json:"slice"`
	Node    string     `json:"node" doc:"Its owner; empty if none answers."`
	Epoch   int64      `json:"epoch" doc:"Grows with each change of owner."`
	Version int64      `json:"version" doc:"The id of the last replay or apply that went live in it."`
	State   SliceState `json:"state" enum:"serving,starting,unanswered"`
	Lag     int64      `json:"lag" doc:"Of all its streams."`
	Error   string     `json:"error" doc:"Why it is not ready; empty when all is well."`
}

// StreamStatus is the state of one stream.
type StreamStatus struct {
	State        State    `json:"state" enum:"running,stopped,partial" doc:"partial: a slice of the cluster is silent, and the counts leave it out."`
	Error        string   `json:"error" doc:"Why the stream is stopped or waiting; empty when all is well."`
	Topic        string   `json:"topic"`
	CaughtUp     bool     `json:"caught_up" doc:"Answers are at or near the end of the topic."`
	Lag          int64    `json:"lag" doc:"Offsets between position and the end of the topic."`
	Read         int64    `json:"read" doc:"Records read, the rejected ones included."`
	Rejected     int64    `json:"rejected" doc:"Records that were not counted."`
	Rounded      int64    `json:"rounded" doc:"Decimals that had more places than their field."`
	Position     Position `json:"position" doc:"Each partition's next offset, as queries see it."`
	Checkpointed Position `json:"checkpointed" doc:"Where a restart would go on from."`
	Gap          bool     `json:"gap,omitempty" doc:"Stopped because Kafka no longer has records that were needed; see resume and replay."`
	AcceptedGaps []string `json:"accepted_gaps,omitempty" doc:"The gaps that resume has accepted."`
}

// LookupStatus is the state of one lookup.
type LookupStatus struct {
	State    State    `json:"state" enum:"running,stopped"`
	Error    string   `json:"error" doc:"Why its rows may be out of date; empty when all is well."`
	Loaded   bool     `json:"loaded" doc:"It has been read to its end at least once."`
	Rows     int      `json:"rows"`
	Lag      int64    `json:"lag"`
	Rejected int64    `json:"rejected"`
	Position Position `json:"position,omitempty" doc:"For a lookup that is read from a topic."`
}

// StorageStatus is the state of the data directory.
type StorageStatus struct {
	Error        string `json:"error" doc:"Why checkpoints cannot be written; empty when all is well."`
	DiskBytes    int64  `json:"disk_bytes"`
	CacheBytes   int64  `json:"cache_bytes" doc:"Stored data that is held in memory."`
	UnsavedBytes int64  `json:"unsaved_bytes" doc:"Data that waits for the next checkpoint."`
	Checkpoints  int64  `json:"checkpoints" doc:"Checkpoints written since the start."`
}

// DeadLetterStatus is the state of the topic that gets rejected records.
type DeadLetterStatus struct {
	Topic   string `json:"topic"`
	Waiting int64  `json:"waiting" doc:"Records that are kept on disk until the topic takes them."`
	Error   string `json:"error" doc:"Why it does not take them; empty when all is well."`
}

// Reject is a record that was not counted.
type Reject struct {
	Stream    string    `json:"stream" doc:"The stream or lookup that read it."`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Time      time.Time `json:"time" doc:"Kafka's timestamp of the record."`
	Field     string    `json:"field" doc:"Empty when the record as a whole is at fault."`
	Reason    string    `json:"reason"`
	Excerpt   string    `json:"excerpt" doc:"The start of the record."`
}

// SendOptions say how to read a body of events.
type SendOptions struct {
	CSV       bool // CSV with a title line, rather than JSON Lines
	Wait      bool // return only once queries see all that the topic now has
	SkipBad   bool // leave bad rows out, rather than refuse the whole body
	DryRun    bool // check the body, and produce nothing
	FirstLine int  // the number that errors give the body's first line; 0 means 1

	Filename string // whose extension may tell the format; may be empty
	Dialect
}

// Sent is the outcome of sending events.
type Sent struct {
	Sent     int      `json:"sent" doc:"Records that Kafka now has, or on a dry run would get."`
	Skipped  int      `json:"skipped" doc:"Bad rows that were left out."`
	Problems []string `json:"problems,omitempty" doc:"What was wrong with the first few skipped rows."`
	Position Position `json:"position" doc:"The offset after the last record sent, by partition."`
}
