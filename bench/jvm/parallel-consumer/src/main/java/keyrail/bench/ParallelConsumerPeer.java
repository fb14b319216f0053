package keyrail.bench;

import io.confluent.parallelconsumer.PCRetriableException;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.CommitMode;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import io.confluent.parallelconsumer.RecordContext;
import java.io.IOException;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Confluent's Parallel Consumer in key order. It retries in memory, and a key waits for its retry. */
public final class ParallelConsumerPeer {
  private ParallelConsumerPeer() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    Passes.serve(ParallelConsumerPeer::start);
  }

  private static Passes.Running start(Spec spec, Handler handler) {
    Properties settings = spec.consumerSettings();
    // A poll empties one partition's fetch before the next. Small fetches mix the
    // partitions, and so put more different keys into the buffer.
    settings.setProperty("max.partition.fetch.bytes", "65536");

    int concurrency = spec.concurrency() > 0 ? spec.concurrency() : spec.partitions();
    ParallelStreamProcessor<String, byte[]> processor =
        ParallelStreamProcessor.createEosStreamProcessor(
            ParallelConsumerOptions.<String, byte[]>builder()
                .consumer(new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer()))
                .ordering(ProcessingOrder.KEY)
                .maxConcurrency(concurrency)
                .messageBufferSize(Integer.getInteger("bench.buffer", bufferSize(spec)))
                .commitMode(CommitMode.PERIODIC_CONSUMER_ASYNCHRONOUS)
                .commitInterval(Spec.COMMIT_INTERVAL)
                .retryDelayProvider(record -> spec.peerRetryDelay())
                .build());
    processor.subscribe(List.of(spec.topic()));
    processor.poll(
        context -> {
          RecordContext<String, byte[]> record = context.getSingleRecord();
          if (!handler.handle(record.partition(), record.value(), record.getNumberOfFailedAttempts() + 1)) {
            throw new PCRetriableException("an arranged failure");
          }
        });
    return processor::closeDontDrainFirst;
  }

  /**
   * The default buffer is too small for calls that return at once, and for records that wait for a
   * retry. Otherwise, and when many records wait, a large one costs more CPU than it gains.
   */
  private static int bufferSize(Spec spec) {
    if (spec.failShare() > 0.1) {
      return 5_000;
    }
    return spec.sleep() == 0 || spec.failShare() > 0 ? 20_000 : 3_000;
  }
}
