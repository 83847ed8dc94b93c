import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;

/**
 * Writers that hflush, hsync, append and walk away from their files, and readers that check every byte.
 *
 * <p>A wrong or lost byte is a violation. A call that fails is an error, after which the file's lease is
 * recovered and its bytes are checked like any other's.
 */
public final class Soak {
  private static final int READERS = 2;
  private static final int MAX_FILES = 120;
  private static final int MAX_PIECE_BYTES = 150_000;
  private static final int MAX_PIECES = 30;
  private static final int MAX_PAUSE_MILLIS = 60;

  /** Each byte follows from the file's number and its offset. */
  private static final class Written {
    final long number;
    final Path path;
    volatile long promised;
    volatile boolean deleted;

    Written(long number, Path directory) {
      this.number = number;
      this.path = new Path(directory, Long.toString(number));
    }

    byte at(long offset) {
      long mixed = (offset + (number << 32)) * 0x9E3779B97F4A7C15L;
      return (byte) ((mixed ^ mixed >>> 29) * 0xBF58476D1CE4E5B9L >>> 56);
    }
  }

  private interface Step {
    void run() throws IOException, InterruptedException;
  }

  private final Path directory;
  private final int writerCount;
  private final DistributedFileSystem reading;
  private final AtomicLong numbers = new AtomicLong();
  private final List<Written> files = new CopyOnWriteArrayList<>();
  private final Queue<Written> finished = new ConcurrentLinkedQueue<>();
  private final Queue<String> violations = new ConcurrentLinkedQueue<>();
  private final Queue<String> errors = new ConcurrentLinkedQueue<>();
  private final Map<String, Long> counts = new ConcurrentHashMap<>();
  private final List<Thread> threads = new ArrayList<>();
  private volatile boolean stopped;

  /** Each writer is a client of its own, so that it can drop its stream as a dying process would. */
  public Soak(DistributedFileSystem[] writers, DistributedFileSystem reading, Path directory) {
    this.writerCount = writers.length;
    this.reading = reading;
    this.directory = directory;
    for (var writer : writers) {
      threads.add(new Thread(() -> repeat(() -> writeFile(writer))));
    }
    for (int i = 0; i < READERS; i++) {
      threads.add(new Thread(() -> repeat(this::readFile)));
    }
    threads.forEach(Thread::start);
  }

  private void repeat(Step step) {
    while (!stopped) {
      attempt(Thread.currentThread().getName(), step);
    }
  }

  private boolean attempt(Object subject, Step step) {
    try {
      step.run();
      return true;
    } catch (IOException | InterruptedException | RuntimeException error) {
      error.printStackTrace();
      errors.add(subject + ": " + error);
      return false;
    }
  }

  private static void pause() throws InterruptedException {
    Thread.sleep(ThreadLocalRandom.current().nextInt(MAX_PAUSE_MILLIS));
  }

  private void count(String what, long amount) {
    counts.merge(what, amount, Long::sum);
  }

  private void writeFile(DistributedFileSystem writing) throws IOException, InterruptedException {
    var file = new Written(numbers.incrementAndGet(), directory);
    var created = writing.create(file.path, false);
    files.add(file);
    stream(writing, file, created);
    while (ThreadLocalRandom.current().nextInt(3) == 0) {
      count("appends", 1);
      stream(writing, file, writing.append(file.path));
    }
    count("files", 1);
    finished.add(file);
    if (finished.size() > MAX_FILES) {
      Written oldest = finished.remove();
      verify(oldest);
      oldest.deleted = true;
      files.remove(oldest);
      writing.delete(oldest.path, false);
    }
  }

  /** Returns with the file closed, by its writer or by a recovery. */
  private void stream(DistributedFileSystem writing, Written file, FSDataOutputStream out)
      throws IOException, InterruptedException {
    boolean closes = ThreadLocalRandom.current().nextInt(8) > 0;
    if (attempt(file.path, () -> writePieces(file, out, closes)) && closes) {
      return;
    }
    writing.getClient().closeAllFilesBeingWritten(true);
    count("recoveries", 1);
    while (!reading.recoverLease(file.path)) {
      Thread.sleep(10 * MAX_PAUSE_MILLIS);
    }
    long length = reading.getFileStatus(file.path).getLen();
    if (length < file.promised) {
      violations.add(file.path + " was recovered with " + length + " of " + file.promised + " bytes");
    }
    file.promised = Math.max(file.promised, length);
  }

  private void writePieces(Written file, FSDataOutputStream out, boolean closes)
      throws IOException, InterruptedException {
    var random = ThreadLocalRandom.current();
    for (int pieces = random.nextInt(MAX_PIECES); pieces >= 0 && !stopped; pieces--) {
      byte[] piece = new byte[random.nextInt(random.nextBoolean() ? 1_000 : MAX_PIECE_BYTES)];
      long start = out.getPos();
      for (int i = 0; i < piece.length; i++) {
        piece[i] = file.at(start + i);
      }
      out.write(piece);
      count("bytes written", piece.length);
      switch (random.nextInt(3)) {
        case 0 -> out.hflush();
        case 1 -> out.hsync();
        default -> {
          continue;
        }
      }
      count("flushes and syncs", 1);
      file.promised = out.getPos();
      pause();
    }
    if (closes) {
      long length = out.getPos();
      out.close();
      file.promised = length;
    }
  }

  private void readFile() throws InterruptedException {
    pause();
    var random = ThreadLocalRandom.current();
    Written[] known = files.toArray(Written[]::new);
    if (known.length > 0) {
      // Half of the reads go to the newest files, which are open.
      int among = random.nextBoolean() ? known.length : Math.min(known.length, writerCount);
      verify(known[known.length - 1 - random.nextInt(among)]);
    }
  }

  private void verify(Written file) {
    attempt(file.path, () -> {
      try {
        compare(file);
      } catch (IOException error) {
        if (file.deleted) {
          return;
        }
        if (error instanceof FileNotFoundException) {
          violations.add(file.path + " is gone");
        }
        throw error;
      }
    });
  }

  private void compare(Written file) throws IOException {
    long promised = file.promised;
    long offset = 0;
    byte[] buffer = new byte[1 << 16];
    try (var in = reading.open(file.path)) {
      for (int got; (got = in.read(buffer)) >= 0; offset += got) {
        for (int i = 0; i < got; i++) {
          if (buffer[i] != file.at(offset + i)) {
            violations.add(file.path + " has a wrong byte at " + (offset + i));
            return;
          }
        }
      }
    }
    count("bytes verified", offset);
    if (offset < promised && !file.deleted) {
      violations.add(file.path + " gave " + offset + " of " + promised + " bytes");
    }
  }

  public void stop() throws InterruptedException {
    stopped = true;
    for (Thread thread : threads) {
      thread.join();
    }
  }

  public void verifyAll() {
    files.forEach(this::verify);
  }

  public List<String> violations() {
    return List.copyOf(violations);
  }

  public List<String> errors() {
    return List.copyOf(errors);
  }

  public long count(String what) {
    return counts.getOrDefault(what, 0L);
  }

  public String summary() {
    return new TreeMap<>(counts).toString();
  }
}
