package keyrail.bench;

import java.time.Duration;
import java.util.List;
import java.util.Properties;

/** The runner's request for one pass: the fields of Go's pass.Spec that a peer needs. Times are nanoseconds. */
public record Spec(
    List<String> brokers,
    String topic,
    String group,
    int partitions,
    long[] backlog,
    int concurrency,
    long sleep,
    double failShare,
    long retryDelay,
    boolean logCalls,
    long warmRecords,
    long warmTime,
    long limit) {

  /** keyrail's default, which every peer is given too. */
  public static final Duration COMMIT_INTERVAL = Duration.ofSeconds(1);

  /** Returns how long a peer waits before a retry. */
  public Duration peerRetryDelay() {
    return retryDelay == 0 ? Duration.ofSeconds(1) : Duration.ofNanos(retryDelay);
  }

  /** Returns the consumer settings that the peers share. */
  public Properties consumerSettings() {
    Properties settings = new Properties();
    settings.setProperty("bootstrap.servers", String.join(",", brokers));
    settings.setProperty("group.id", group);
    settings.setProperty("auto.offset.reset", "earliest");
    settings.setProperty("enable.auto.commit", "false");
    settings.setProperty("isolation.level", "read_committed");
    settings.setProperty("max.poll.records", "5000");
    // The default of 64 KiB throttles a fetch; -1 leaves the size to the kernel, as Go does.
    settings.setProperty("receive.buffer.bytes", "-1");
    return settings;
  }
}
