import java.io.IOException;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** One thread's work on large files. The names are `staddle bench`'s. */
public final class Streams {
  private static final byte[] MIB = Timing.randomBytes(1 << 20);
  private static final int RANDOM_READ_BYTES = 64 << 10;
  private static final int FLUSHED_BYTES = 4096;

  private final FileSystem fs;
  private final Path top;
  private int files;
  /** The one that was written last, and is read. */
  private Path large;
  private int mebibytes;

  public Streams(FileSystem fs, Path top) {
    this.fs = fs;
    this.top = top;
  }

  public List<Number> write(int size) throws Exception {
    large = newFile();
    mebibytes = size;
    var out = fs.create(large);
    return Timing.repeat(1, size, Long.MAX_VALUE, number -> {
      out.write(MIB);
      if (number == size - 1) {
        out.close();
      }
    });
  }

  public List<Number> repeat(String workload, long millis) throws Exception {
    return switch (workload) {
      case "large-read", "random-read" -> read(workload.equals("random-read"), millis);
      case "hflush", "hsync" -> flush(workload.equals("hsync"), millis);
      default -> throw new IllegalArgumentException(workload);
    };
  }

  public void remove() throws IOException {
    fs.delete(top, true);
  }

  private List<Number> read(boolean isRandom, long millis) throws Exception {
    byte[] buffer = new byte[isRandom ? RANDOM_READ_BYTES : MIB.length];
    try (var in = fs.open(large)) {
      return Timing.repeat(1, Integer.MAX_VALUE, millis, number -> {
        if (isRandom) {
          in.readFully(ThreadLocalRandom.current().nextLong((long) mebibytes * MIB.length - buffer.length), buffer);
          return;
        }
        if (number % mebibytes == 0) {
          in.seek(0);
        }
        in.readFully(buffer);
      });
    }
  }

  private List<Number> flush(boolean syncs, long millis) throws Exception {
    try (var out = fs.create(newFile())) {
      return Timing.repeat(1, Integer.MAX_VALUE, millis, number -> {
        out.write(MIB, 0, FLUSHED_BYTES);
        if (syncs) {
          out.hsync();
        } else {
          out.hflush();
        }
      });
    }
  }

  private Path newFile() {
    return new Path(top, "file" + files++);
  }
}
