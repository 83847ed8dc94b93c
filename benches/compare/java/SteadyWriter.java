import java.io.IOException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Makes directories one after another on a thread of its own, and keeps the longest time that one took. */
public final class SteadyWriter {
  private static final int PAUSE_MILLIS = 5;

  private final AtomicLong longestNanos = new AtomicLong();
  private final FutureTask<Void> task;
  private volatile boolean finishing;

  /** Returns once the client is connected to the active. */
  public SteadyWriter(FileSystem fs, Path directory) throws IOException {
    fs.mkdirs(directory);
    task = new FutureTask<>(() -> {
      for (int number = 0; ; number++) {
        boolean isLast = finishing;
        long began = System.nanoTime();
        fs.mkdirs(new Path(directory, "d" + number));
        longestNanos.accumulateAndGet(System.nanoTime() - began, Math::max);
        if (isLast) {
          return null;
        }
        Thread.sleep(PAUSE_MILLIS);
      }
    });
    new Thread(task).start();
  }

  public void forget() {
    longestNanos.set(0);
  }

  /** Waits for a write that starts after now, and returns the longest in seconds. Throws if any failed. */
  public double finish() throws Exception {
    finishing = true;
    task.get();
    return longestNanos.get() / 1e9;
  }
}
