package keyrail.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;

/** Runs and measures a peer's passes, as Go's pass.Serve. */
public final class Passes {
  /** A consumer under test. */
  public interface Peer {
    /** Starts to hand the records of spec's topic to handler. */
    Running start(Spec spec, Handler handler);
  }

  /** A consumer that has started. */
  public interface Running extends AutoCloseable {
    /** Leaves the group and stops the consumer's threads. */
    @Override
    void close();
  }

  private static final OperatingSystemMXBean SYSTEM = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);

  private Passes() {}

  /** Answers each line of JSON on standard input with one on standard output. */
  public static void serve(Peer peer) throws IOException, InterruptedException {
    Gson gson = new Gson();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      String answer = gson.toJson(run(peer, gson.fromJson(line, Spec.class)));
      // A collection that was left for later would slow the next contestant or the next pass.
      System.gc();
      System.out.println(answer);
    }
  }

  private static Result run(Peer peer, Spec spec) throws IOException, InterruptedException {
    Handler handler = new Handler(spec);
    Result.Reading open;
    Result.Reading close;
    long peakRss;
    try (Running consumer = peer.start(spec, handler)) {
      warmUp(spec, handler);
      open = handler.read(SYSTEM.getProcessCpuTime());
      handler.awaitClose();
      close = handler.read(SYSTEM.getProcessCpuTime());
      peakRss = peakRss();
    }
    return new Result(open, close, peakRss, handler.calls());
  }

  private static void warmUp(Spec spec, Handler handler) throws InterruptedException {
    while (handler.finished() == 0) {
      Thread.sleep(1);
    }
    long first = System.nanoTime();
    while (handler.finished() < spec.warmRecords() && System.nanoTime() - first < spec.warmTime()) {
      Thread.sleep(1);
    }
  }

  private static long peakRss() throws IOException {
    for (String line : Files.readAllLines(Path.of("/proc/self/status"))) {
      if (line.startsWith("VmHWM:")) {
        return Long.parseLong(line.replaceAll("\\D", "")) << 10;
      }
    }
    throw new IOException("/proc/self/status has no VmHWM");
  }
}
