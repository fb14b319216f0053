package keyrail.bench;

import java.util.List;

/** The answer to a {@link Spec}, as Go's pass.Result. */
record Result(Reading open, Reading close, long peakRSS, List<Call> calls) {
  record Reading(long time, long cpu, long finished, long sleeps, long slept) {}

  record Call(long record, int attempt, long start, long end, boolean failed) {}
}
