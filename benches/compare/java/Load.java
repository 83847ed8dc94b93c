import java.io.IOException;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Work on the numbered items of a tree, through Hadoop's FileSystem API alone. The names are `staddle bench`'s. */
public final class Load {
  private static final byte[] SMALL = Timing.randomBytes(4096);
  private static final int PER_DIRECTORY = 1000;
  private static final int FILLING_THREADS = 16;
  private static final Set<String> ADDING = Set.of("mkdirs", "create", "small-write");
  private static final Set<String> USING_UP = Set.of("rename", "delete");

  private final FileSystem fs;
  private final String top;
  private int items;

  public Load(FileSystem fs, String top) {
    this.fs = fs;
    this.top = top;
  }

  public void fill(String workload, int count) throws Exception {
    run(workload, FILLING_THREADS, count, Long.MAX_VALUE);
  }

  /** A read goes round the items. A rename takes each once, and a delete then those that were renamed. */
  public List<Number> repeat(String workload, int threads, long millis) throws Exception {
    return run(workload, threads, USING_UP.contains(workload) ? items : Integer.MAX_VALUE, millis);
  }

  public void remove() throws IOException {
    check(fs.delete(new Path(top), true));
  }

  private List<Number> run(String workload, int threads, int limit, long millis) throws Exception {
    List<Number> figures = Timing.repeat(threads, limit, millis, operation(workload));
    if (ADDING.contains(workload)) {
      items += figures.get(0).intValue();
    } else if (USING_UP.contains(workload)) {
      items = figures.get(0).intValue();
    }
    return figures;
  }

  private Timing.Operation operation(String workload) {
    return switch (workload) {
      case "mkdirs" -> number -> check(fs.mkdirs(path(items + number, 'x')));
      case "create" -> number -> fs.create(path(items + number, 'x'), false).close();
      case "small-write" -> number -> Hadoop.write(fs, path(items + number, 'x'), SMALL);
      case "rename" -> number -> check(fs.rename(path(number, 'x'), path(number, 'y')));
      case "delete" -> number -> check(fs.delete(path(number, 'y'), false));
      case "get-file-info" -> number -> fs.getFileStatus(path(number % items, 'x'));
      case "get-block-locations" ->
          number -> check(fs.getFileBlockLocations(path(number % items, 'x'), 0, SMALL.length).length == 1);
      case "listing" -> number -> check(fs.listStatus(path(0, 'x').getParent()).length == PER_DIRECTORY);
      case "small-read" -> number -> check(Hadoop.read(fs, path(number % items, 'x')).length == SMALL.length);
      default -> throw new IllegalArgumentException(workload);
    };
  }

  private Path path(int item, char ending) {
    return new Path(top + "/" + item / PER_DIRECTORY + "/part-" + (1_000_000_000L + item) + ending);
  }

  private static void check(boolean isRight) throws IOException {
    if (!isRight) {
      throw new IOException("a wrong answer");
    }
  }
}
