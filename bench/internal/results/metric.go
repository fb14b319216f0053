package results

// A Metric is one kind of figure. Its value names it in the results file.
type Metric string

// The metrics. Times are seconds, sizes are bytes and shares are fractions.
const (
	Rate           Metric = "rate"           // records finished per second
	CPU            Metric = "cpu"            // user and system time per record
	Allocs         Metric = "allocs"         // heap allocations per record, in Go
	PeakRSS        Metric = "peakRSS"        // of the process
	Cores          Metric = "cores"          // CPU time per second
	Sleep          Metric = "sleep"          // what the handler's sleep took on average
	IdealShare     Metric = "idealShare"     // the rate as a share of the ideal rate
	Starvation     Metric = "starvation"     // the longest that a ready record was passed over
	LatencyP50     Metric = "latencyP50"     // from being sent to the first call
	LatencyP99     Metric = "latencyP99"     // likewise
	LatenessMin    Metric = "latenessMin"    // of a retry; below zero, it was early
	LatenessP99    Metric = "latenessP99"    // likewise
	DueLatenessMin Metric = "dueLatenessMin" // of a delayed record; below zero, it was early
	DueLatenessP50 Metric = "dueLatenessP50" // likewise
	UrgentWait     Metric = "urgentWait"     // the median latency of urgent records
	MostPending    Metric = "mostPending"    // retries at once
	JoinPause      Metric = "joinPause"      // the longest among the partitions that a new worker takes
	LeavePause     Metric = "leavePause"     // the longest among those that a stopping worker leaves
	FailedCalls    Metric = "failedCalls"    // in the whole pass
	Lost           Metric = "lost"           // records that never finished
	OutOfOrder     Metric = "outOfOrder"     // calls that overtook an unfinished record of their key
	Overlapping    Metric = "overlapping"    // calls that began during another of their key
	Repeated       Metric = "repeated"       // calls that had been made already
)

// A Sample is the figures of one pass.
type Sample map[Metric]float64
