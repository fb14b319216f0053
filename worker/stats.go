package worker

import "time"

// Stats is a worker's state at one moment, and its counts since it started.
type Stats struct {
	Counts // of all routes

	// Joined says that the worker is a member of its group, with or without
	// partitions.
	Joined            bool
	Checkpoints       int64
	FailedCheckpoints int64
	LastCheckpoint    time.Time // zero until one has succeeded
	// The times that partitions were assigned to, revoked from and lost by it.
	Assignments, Revocations, Losses int64

	Routes []RouteStats // in the order of Config.Routes
}

// Counts says what became of records. A record that is repeated after a crash
// is counted again.
type Counts struct {
	Succeeded    int64
	Skipped      int64 // by the handler, the route's Filter or SkipFailed
	Shed         int64 // for being older than the route's MaxAge
	Retried      int64 // failed calls that are followed by another
	DeadLettered int64
	Held         int64 // copied to the hold topic, behind a waiting record
	Scheduled    int64 // set aside until a due time, by a header or by Defer
	Replayed     int64 // dead letters that an operator has sent back

	Expired int64 // source offsets that retention deleted before they were read
	Junk    int64 // side-topic records that keyrail did not write
}

// RouteStats is the part of [Stats] for one route.
type RouteStats struct {
	Topic string
	Counts

	Paused     bool
	Outage     bool  // the route is only probing
	Outages    int64 // that lasted long enough to be logged
	FuseBlown  bool
	Partitions []PartitionStats // those assigned to this worker, in order
}

// PartitionStats is the state of one assigned partition.
type PartitionStats struct {
	Partition int32

	// Recovering says that the partition's state is being read from Kafka.
	Recovering bool
	// Halted is the cause and the cure if the partition has halted.
	Halted string
	// Paused says that an operator has paused or is draining the partition, for the whole group.
	Paused bool
	// Committed is the source offset of this worker's last checkpoint, or -1.
	Committed int64
	// Lag is the source's end, as of the last second, less the group's commit.
	Lag int64

	// Runnable records could run now, given the capacity, and NotDue ones wait
	// for their time. Offsets that are yet to be read count as records.
	Runnable, NotDue int64
	// OldestUnfinished is when the oldest unfinished record was written or came
	// due. OldestRunnable counts only source records that have not failed. Each
	// is zero if there is none.
	OldestUnfinished, OldestRunnable time.Time

	Running       int // calls in progress
	WaitingKeys   int // keys that wait for a retry, a replay, an operator or their held records
	ParkedKeys    int // of those, the keys that wait for an operator
	HeldRecords   int // unfinished records in the hold topic
	BufferedBytes int // counted against Config.MaxBufferedBytes
}

// add adds times d to c.
func (c *Counts) add(d Counts, times int64) {
	c.Succeeded += times * d.Succeeded
	c.Skipped += times * d.Skipped
	c.Shed += times * d.Shed
	c.Scheduled += times * d.Scheduled
	c.Replayed += times * d.Replayed
	c.Retried += times * d.Retried
	c.DeadLettered += times * d.DeadLettered
	c.Held += times * d.Held
	c.Expired += times * d.Expired
	c.Junk += times * d.Junk
}
