import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** The work that is timed, through Hadoop's FileSystem API alone. A failed call fails the run. */
public final class Load {
  private static final byte[] SMALL = randomBytes(4096);
  private static final byte[] MIB = randomBytes(1 << 20);

  private Load() {}

  /**
   * Does an operation on items 0, 1, 2... of a directory, until `limit` are done or the time is up.
   * Returns how many were done. Those that only read go round the first `items`.
   */
  public static int repeat(FileSystem fs, String operation, Path directory, int threads, int items, int limit, long millis)
      throws Exception {
    var next = new AtomicInteger();
    long deadline = System.nanoTime() + millis * 1_000_000;
    Callable<Integer> worker = () -> {
      int done = 0;
      for (int i; System.nanoTime() < deadline && (i = next.getAndIncrement()) < limit; done++) {
        perform(fs, operation, directory, i % items);
      }
      return done;
    };
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    try {
      List<Future<Integer>> workers = new ArrayList<>();
      for (int i = 0; i < threads; i++) {
        workers.add(pool.submit(worker));
      }
      int total = 0;
      for (Future<Integer> each : workers) {
        total += each.get();
      }
      return total;
    } finally {
      pool.shutdownNow();
    }
  }

  private static void perform(FileSystem fs, String operation, Path directory, int item) throws IOException {
    Path path = new Path(directory, "item" + item);
    Path renamed = new Path(directory, "renamed" + item);
    switch (operation) {
      case "mkdirs" -> check(fs.mkdirs(path), path);
      case "create+close" -> fs.create(path, false).close();
      case "getFileInfo" -> fs.getFileStatus(path);
      case "rename" -> check(fs.rename(path, renamed), path);
      case "delete" -> check(fs.delete(renamed, false), renamed);
      case "write 4 KiB" -> Hadoop.write(fs, path, SMALL);
      case "read 4 KiB" -> check(Hadoop.read(fs, path).length == SMALL.length, path);
      default -> throw new IllegalArgumentException(operation);
    }
  }

  public static void writeLarge(FileSystem fs, Path path, int mebibytes) throws IOException {
    try (var out = fs.create(path)) {
      for (int i = 0; i < mebibytes; i++) {
        out.write(MIB);
      }
    }
  }

  public static void readLarge(FileSystem fs, Path path, int mebibytes) throws IOException {
    byte[] buffer = new byte[MIB.length];
    try (var in = fs.open(path)) {
      for (int i = 0; i < mebibytes; i++) {
        in.readFully(buffer);
      }
    }
  }

  private static void check(boolean succeeded, Path path) throws IOException {
    if (!succeeded) {
      throw new IOException("wrong answer for " + path);
    }
  }

  private static byte[] randomBytes(int length) {
    byte[] bytes = new byte[length];
    new Random(0).nextBytes(bytes);
    return bytes;
  }
}
