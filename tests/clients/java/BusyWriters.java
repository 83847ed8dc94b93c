import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;

/**
 * Threads that keep writing files, each of which holds its own name, and never retry a failure.
 *
 * <p>A file is created exclusively and then renamed, so a call that took effect twice is an error too.
 */
public final class BusyWriters {
  private static final int THREADS = 4;
  private static final int MAX_FILES_PER_THREAD = 50_000;

  private final Queue<String> acknowledged = new ConcurrentLinkedQueue<>();
  private final Queue<String> errors = new ConcurrentLinkedQueue<>();
  private final List<Thread> threads = new ArrayList<>();
  private volatile boolean stopped;

  public BusyWriters(DistributedFileSystem fs, Path directory) {
    for (int i = 0; i < THREADS; i++) {
      String prefix = "writer" + i + "-";
      threads.add(new Thread(() -> keepWriting(fs, directory, prefix)));
    }
    threads.forEach(Thread::start);
  }

  private void keepWriting(DistributedFileSystem fs, Path directory, String prefix) {
    try {
      for (int i = 0; i < MAX_FILES_PER_THREAD && !stopped; i++) {
        String name = prefix + i;
        Path draft = new Path(directory, name + ".draft");
        try (var out = fs.create(draft, false)) {
          out.write(name.getBytes(StandardCharsets.UTF_8));
        }
        fs.rename(draft, new Path(directory, name), Options.Rename.NONE);
        acknowledged.add(name);
      }
    } catch (Exception error) {
      error.printStackTrace();
      errors.add(error.toString());
    }
  }

  public int count() {
    return acknowledged.size();
  }

  public List<String> errors() {
    return List.copyOf(errors);
  }

  /** Returns the names of the files whose every call succeeded. */
  public List<String> stop() throws InterruptedException {
    stopped = true;
    for (Thread thread : threads) {
      thread.join();
    }
    return List.copyOf(acknowledged);
  }
}
