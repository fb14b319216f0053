package keyrail.bench;

import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.LongAdder;

/** The work that every contestant does, and its counts, as Go's pass.Handler. It is thread-safe. */
public final class Handler {
  /** Keeps each partition's count on cache lines of its own. */
  private static final int STRIDE = 16;

  private final Spec spec;
  private final long clockOffset = ChronoUnit.NANOS.between(Instant.EPOCH, Instant.now()) - System.nanoTime();
  private final AtomicLongArray finished;
  private final LongAdder sleeps = new LongAdder();
  private final LongAdder slept = new LongAdder();
  private final CountDownLatch unfinishedPartitions;
  private final Queue<Result.Call> calls = new ConcurrentLinkedQueue<>();

  Handler(Spec spec) {
    this.spec = spec;
    finished = new AtomicLongArray(spec.partitions() * STRIDE);
    unfinishedPartitions = new CountDownLatch(spec.partitions());
    for (long records : spec.backlog()) {
      if (records == 0) {
        unfinishedPartitions.countDown();
      }
    }
  }

  /** Makes one attempt at a record, and reports whether it succeeded. Attempts start at 1. */
  public boolean handle(int partition, byte[] value, int attempt) {
    long start = spec.logCalls() ? now() : 0;
    if (spec.sleep() > 0 && !work()) {
      return false;
    }
    boolean failed = spec.failShare() > 0 && attempt == 1 && fate(number(value)) < spec.failShare();
    if (spec.logCalls()) {
      calls.add(new Result.Call(number(value), attempt, start, now(), failed));
    }
    if (!failed && finished.incrementAndGet(partition * STRIDE) == spec.backlog()[partition]) {
      unfinishedPartitions.countDown();
    }
    return !failed;
  }

  private boolean work() {
    long start = now();
    try {
      TimeUnit.NANOSECONDS.sleep(spec.sleep());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return false;
    }
    slept.add(now() - start);
    sleeps.increment();
    return true;
  }

  long finished() {
    long sum = 0;
    for (int partition = 0; partition < spec.partitions(); partition++) {
      sum += finished.get(partition * STRIDE);
    }
    return sum;
  }

  Result.Reading read(long cpu) {
    return new Result.Reading(now(), cpu, finished(), sleeps.sum(), slept.sum());
  }

  /** Waits for the backlog's last record, or for the window's limit. */
  void awaitClose() throws InterruptedException {
    unfinishedPartitions.await(spec.limit(), TimeUnit.NANOSECONDS);
  }

  List<Result.Call> calls() {
    return List.copyOf(calls);
  }

  private long now() {
    return clockOffset + System.nanoTime();
  }

  private static long number(byte[] value) {
    return ByteBuffer.wrap(value).getLong();
  }

  /** SplitMix64, as in Go, so that the same records fail for every contestant. */
  private static double fate(long record) {
    long z = (record + 1) * 0x9e3779b97f4a7c15L;
    z = (z ^ z >>> 30) * 0xbf58476d1ce4e5b9L;
    z = (z ^ z >>> 27) * 0x94d049bb133111ebL;
    return ((z ^ z >>> 31) >>> 11) / (double) (1L << 53);
  }
}
