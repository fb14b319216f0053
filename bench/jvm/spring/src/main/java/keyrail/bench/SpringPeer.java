package keyrail.bench;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.EnableKafkaRetryTopic;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.retrytopic.RetryTopicConfiguration;
import org.springframework.kafka.retrytopic.RetryTopicConfigurationBuilder;
import org.springframework.kafka.retrytopic.RetryTopicHeaders;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;

/** Spring Kafka with retry topics. It makes one call at a time for a partition, and a key does not wait for its retry. */
@Configuration(proxyBeanMethods = false)
@EnableKafkaRetryTopic
public class SpringPeer {
  public static void main(String[] args) throws IOException, InterruptedException {
    Passes.serve(SpringPeer::start);
  }

  private static Passes.Running start(Spec spec, Handler handler) {
    AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
    context.registerBean(Spec.class, () -> spec);
    context.registerBean(Listener.class, () -> new Listener(spec, handler));
    context.register(SpringPeer.class);
    context.refresh();
    return context::close;
  }

  @Bean
  ConcurrentKafkaListenerContainerFactory<byte[], byte[]> kafkaListenerContainerFactory(Spec spec) {
    Map<String, Object> settings = new HashMap<>();
    spec.consumerSettings().forEach((name, value) -> settings.put(name.toString(), value));
    // The threads join one by one, and each learns of the next at a heartbeat.
    settings.put("heartbeat.interval.ms", "250");
    if (spec.sleep() > 0) {
      // A rebalance waits for the calls of a whole poll.
      settings.put("max.poll.records", "20");
    }

    ConcurrentKafkaListenerContainerFactory<byte[], byte[]> factory = new ConcurrentKafkaListenerContainerFactory<>();
    factory.setConsumerFactory(
        new DefaultKafkaConsumerFactory<>(settings, ByteArrayDeserializer::new, ByteArrayDeserializer::new));
    // A thread for each partition only pays when calls wait.
    factory.setConcurrency(spec.sleep() > 0 ? spec.partitions() : 1);
    ContainerProperties container = factory.getContainerProperties();
    container.setAckMode(ContainerProperties.AckMode.TIME);
    container.setAckTime(Spec.COMMIT_INTERVAL.toMillis());
    container.setStopImmediate(true);
    return factory;
  }

  @Bean
  RetryTopicConfiguration retryTopics(Spec spec, KafkaTemplate<byte[], byte[]> template) {
    return RetryTopicConfigurationBuilder.newInstance()
        .maxAttempts(2)
        .fixedBackOff(spec.peerRetryDelay().toMillis())
        // The runner deletes the topics that have the group in their names.
        .retryTopicSuffix("." + spec.group() + ".retry")
        .dltSuffix("." + spec.group() + ".dlt")
        .autoCreateTopicsWith(spec.partitions(), (short) -1)
        .autoStartDltHandler(false)
        .concurrency(spec.failShare() > 0 ? 2 : 1)
        .create(template);
  }

  @Bean
  ProducerFactory<byte[], byte[]> producerFactory(Spec spec) {
    return new DefaultKafkaProducerFactory<>(bootstrap(spec), new ByteArraySerializer(), new ByteArraySerializer());
  }

  @Bean
  KafkaTemplate<byte[], byte[]> kafkaTemplate(ProducerFactory<byte[], byte[]> producerFactory) {
    return new KafkaTemplate<>(producerFactory);
  }

  @Bean
  KafkaAdmin kafkaAdmin(Spec spec) {
    return new KafkaAdmin(bootstrap(spec));
  }

  @Bean
  TaskScheduler taskScheduler() {
    return new ThreadPoolTaskScheduler();
  }

  private static Map<String, Object> bootstrap(Spec spec) {
    return Map.of("bootstrap.servers", spec.brokers());
  }

  /** The listener of the source and of its retry topic. */
  public record Listener(Spec spec, Handler handler) {
    @KafkaListener(topics = "#{__listener.spec().topic()}", groupId = "#{__listener.spec().group()}")
    public void listen(ConsumerRecord<byte[], byte[]> record) {
      Header attempts = record.headers().lastHeader(RetryTopicHeaders.DEFAULT_HEADER_ATTEMPTS);
      int attempt = attempts == null ? 1 : ByteBuffer.wrap(attempts.value()).getInt();
      if (!handler.handle(record.partition(), record.value(), attempt)) {
        throw new IllegalStateException("an arranged failure");
      }
    }
  }
}
