import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.LongStream;

/** Repeats an operation on several threads, and times each one. A failed operation fails the run. */
public final class Timing {
  private Timing() {}

  /** It is given the numbers 0, 1, 2... once each. */
  interface Operation {
    void perform(int number) throws IOException;
  }

  /** Goes on until `limit` are done or the time is up. Returns the count, the seconds, and p50 and p99 in µs. */
  static List<Number> repeat(int threads, int limit, long millis, Operation operation) throws Exception {
    var next = new AtomicInteger();
    long began = System.nanoTime();
    Callable<long[]> worker = () -> {
      var times = LongStream.builder();
      long start = System.nanoTime();
      // At least one is done.
      for (int number; (next.get() == 0 || (start - began) / 1_000_000 < millis) && (number = next.getAndIncrement()) < limit; ) {
        operation.perform(number);
        long end = System.nanoTime();
        times.add(end - start);
        start = end;
      }
      return times.build().toArray();
    };
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    try {
      List<Future<long[]>> workers = pool.invokeAll(Collections.nCopies(threads, worker));
      double seconds = (System.nanoTime() - began) / 1e9;
      var all = LongStream.builder();
      for (Future<long[]> each : workers) {
        LongStream.of(each.get()).forEach(all);
      }
      long[] times = all.build().sorted().toArray();
      return List.of(times.length, seconds, times[times.length / 2] / 1e3, times[(int) (times.length * 0.99)] / 1e3);
    } finally {
      pool.shutdownNow();
    }
  }

  static byte[] randomBytes(int length) {
    byte[] bytes = new byte[length];
    new Random(0).nextBytes(bytes);
    return bytes;
  }
}
