import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.function.Predicate;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.ipc.RemoteException;

/** Fills a file system with what an import must carry over, and describes all that a client sees of one. */
public final class Imports {
  private static final int BLOCK = 1024;
  private static final int THREADS = 8;
  /** Each waits for a heartbeat. */
  private static final int MAX_CUTS_INSIDE_BLOCKS = 3;

  private final DistributedFileSystem fs;
  private final Random dice;
  /** Two have snapshots, and things move between all three. */
  private final List<String> tops;
  /** Whether each path below the tops is a directory. */
  private final TreeMap<String, Boolean> paths = new TreeMap<>();
  private final List<String[]> snapshots = new ArrayList<>();
  private int cuts;

  private Imports(DistributedFileSystem fs, String root, long seed) {
    this.fs = fs;
    dice = new Random(seed);
    tops = List.of(root + "/a", root + "/b", root + "/c");
  }

  /** The same seed makes the same calls. */
  public static void history(DistributedFileSystem fs, String root, int seed, int steps) throws Exception {
    var history = new Imports(fs, root, seed);
    for (String top : history.tops) {
      fs.mkdirs(new Path(top));
    }
    for (String top : history.tops.subList(0, 2)) {
      fs.allowSnapshot(new Path(top));
    }
    for (int step = 0; step < steps; step++) {
      history.step(step);
    }
  }

  private void step(int step) throws Exception {
    String parent = dice.nextInt(3) == 0 ? null : pick(paths::get);
    String fresh = (parent == null ? tops.get(dice.nextInt(3)) : parent) + "/" + "abcdé".charAt(dice.nextInt(5));
    String old = pick(path -> true);
    String file = pick(path -> !paths.get(path));
    boolean isFree = !paths.containsKey(fresh);
    int choice = dice.nextInt(32);
    if (choice < 4 && isFree) {
      fs.mkdirs(new Path(fresh));
      paths.put(fresh, true);
    } else if (choice < 10 && !paths.getOrDefault(fresh, false)) {
      try (var out = fs.create(new Path(fresh), true, 4096, (short) (1 + dice.nextInt(2)), BLOCK)) {
        out.write(bytes(dice, dice.nextInt(3 * BLOCK)));
      }
      paths.put(fresh, false);
    } else if (choice < 17 && old != null && isFree && !fresh.startsWith(old + "/")) {
      fs.rename(new Path(old), new Path(fresh), Options.Rename.NONE);
      forget(old).forEach((rest, isDirectory) -> paths.put(fresh + rest, isDirectory));
    } else if (choice == 17 && old != null) {
      fs.delete(new Path(old), true);
      forget(old);
    } else if (choice < 21 && file != null) {
      changeContent(new Path(file));
    } else if (choice < 28) {
      changeAttributes(old == null || dice.nextInt(6) == 0 ? tops.get(dice.nextInt(3)) : old, step);
    } else if (choice < 31 || snapshots.isEmpty()) {
      String top = tops.get(dice.nextInt(2));
      fs.createSnapshot(new Path(top), "s" + step);
      snapshots.add(new String[] {top, "s" + step});
    } else {
      String[] snapshot = snapshots.remove(dice.nextInt(snapshots.size()));
      if (dice.nextInt(3) == 0) {
        fs.renameSnapshot(new Path(snapshot[0]), snapshot[1], "renamed" + step);
      } else {
        fs.deleteSnapshot(new Path(snapshot[0]), snapshot[1]);
      }
    }
  }

  private void changeContent(Path file) throws Exception {
    long length = fs.getFileStatus(file).getLen();
    int choice = dice.nextInt(4);
    if (choice == 0) {
      fs.setReplication(file, (short) (1 + dice.nextInt(2)));
    } else if (choice == 1 && length > 1) {
      truncate(fs, file, cuts++ < MAX_CUTS_INSIDE_BLOCKS ? length - 1 : (length - 1) / BLOCK * BLOCK);
    } else {
      try (var out = fs.append(file)) {
        out.write(bytes(dice, 1 + dice.nextInt(BLOCK)));
      }
    }
  }

  private void changeAttributes(String name, int step) throws IOException {
    Path path = new Path(name);
    boolean isDirectory = paths.getOrDefault(name, true);
    switch (dice.nextInt(isDirectory ? 9 : 6)) {
      case 0 -> fs.setPermission(path, new FsPermission((short) dice.nextInt(isDirectory ? 02000 : 01000)));
      case 1 -> fs.setOwner(path, "user" + dice.nextInt(3), "group" + dice.nextInt(3));
      // Apache's image has no access times of directories.
      case 2 -> fs.setTimes(path, step * 1_000_000_007L, isDirectory ? -1 : step * 1_000_000_009L);
      case 3 -> Hadoop.changeAcl(fs, "modify", path, "user:user" + step % 4 + ":r-x,group:user0:-w-");
      case 4 -> fs.setXAttr(path, (step % 2 == 0 ? "user.k" : "trusted.k") + step % 3, bytes(dice, step % 5));
      case 5 -> fs.setStoragePolicy(path, List.of("HOT", "WARM", "ONE_SSD").get(dice.nextInt(3)));
      case 6 -> Hadoop.changeAcl(fs, "modify", path, "default:group:group" + step % 3 + ":rwx");
      case 7 -> fs.setQuota(path, 1_000_000 + step, (1L << 40) + step);
      default -> fs.setQuotaByStorageType(path, StorageType.SSD, (1L << 40) + step);
    }
  }

  private String pick(Predicate<String> isFit) {
    List<String> fit = paths.keySet().stream().filter(isFit).toList();
    return fit.isEmpty() ? null : fit.get(dice.nextInt(fit.size()));
  }

  /** Returns the rest of each path from this one down. */
  private Map<String, Boolean> forget(String top) {
    var forgotten = new TreeMap<String, Boolean>();
    for (String path : List.copyOf(paths.keySet())) {
      if ((path + "/").startsWith(top + "/")) {
        forgotten.put(path.substring(top.length()), paths.remove(path));
      }
    }
    return forgotten;
  }

  /** One file in `sparseness` has a block, an ACL and an attribute. The others are empty. */
  public static void fill(DistributedFileSystem fs, String directory, int files, int sparseness) throws Exception {
    var tasks = new ArrayList<Callable<String>>();
    for (int number = 0; number < files; number++) {
      Path path = new Path(directory, "part-" + number);
      byte[] content = bytes(new Random(path.hashCode()), number % sparseness == 0 ? 1 + number : 0);
      tasks.add(() -> {
        Hadoop.write(fs, path, content);
        if (content.length > 0) {
          Hadoop.changeAcl(fs, "modify", path, "user:reader:r--");
          fs.setXAttr(path, "user.length", Integer.toString(content.length).getBytes("UTF-8"));
        }
        return "";
      });
    }
    inParallel(tasks);
  }

  /** Appends to every other file that has bytes, and cuts a byte off the rest. Returns how many it changed. */
  public static int changeFiles(DistributedFileSystem fs, String root) throws Exception {
    var tasks = new ArrayList<Callable<String>>();
    for (var files = fs.listFiles(new Path(root), true); files.hasNext(); ) {
      var file = files.next();
      boolean appends = tasks.size() % 2 == 0;
      if (file.getLen() > 0) {
        tasks.add(() -> change(fs, file.getPath(), appends));
      }
    }
    return inParallel(tasks).size();
  }

  private static String change(DistributedFileSystem fs, Path file, boolean appends) throws Exception {
    byte[] before = Hadoop.read(fs, file);
    byte[] expected = Arrays.copyOf(before, before.length + (appends ? 700 : -1));
    if (appends) {
      try (var out = fs.append(file)) {
        out.write(new byte[700]);
      }
    } else {
      truncate(fs, file, expected.length);
    }
    if (!Arrays.equals(Hadoop.read(fs, file), expected)) {
      throw new IOException(file + " has the wrong bytes after its change");
    }
    return "";
  }

  private static void truncate(DistributedFileSystem fs, Path file, long length) throws Exception {
    fs.truncate(file, length);
    while (!fs.isFileClosed(file)) {
      Thread.sleep(20);
    }
  }

  /** A line for each path from the root down, snapshots included. Only a quick one skips empty files' attributes. */
  public static String describe(DistributedFileSystem fs, String root, boolean isQuick, String[] skipped)
      throws Exception {
    var snapshottable = new TreeSet<String>();
    for (var directory : fs.getSnapshottableDirListing()) {
      snapshottable.add(directory.getFullPath().toString());
    }
    var tasks = new ArrayList<Callable<String>>();
    walk(fs, root, fs.getClient().getFileInfo(root), snapshottable, (path, status) -> tasks.add(() -> {
      if (List.of(skipped).contains(path)) {
        return path;
      }
      boolean isPlain = isQuick && status.isFile() && status.getLen() == 0;
      return path + " " + snapshottable.contains(path) + " " + status(status, path) + (isPlain ? "" : details(fs, path, status));
    }));
    return String.join("\n", inParallel(tasks));
  }

  private interface Visitor {
    void visit(String path, HdfsFileStatus status);
  }

  private static void walk(
      DistributedFileSystem fs, String path, HdfsFileStatus status, TreeSet<String> snapshottable, Visitor visitor)
      throws IOException {
    visitor.visit(path, status);
    for (byte[] after = {}; status.isDirectory() && after != null; ) {
      var page = fs.getClient().listPaths(path, after);
      for (var child : page.getPartialListing()) {
        walk(fs, path + "/" + child.getLocalName(), child, snapshottable, visitor);
      }
      after = page.hasMore() ? page.getLastName() : null;
    }
    if (snapshottable.contains(path)) {
      for (var snapshot : fs.listStatus(new Path(path, ".snapshot"))) {
        String top = path + "/.snapshot/" + snapshot.getPath().getName();
        walk(fs, top, fs.getClient().getFileInfo(top), snapshottable, visitor);
      }
    }
  }

  /** In a snapshot, Apache shows the present's storage policies, and Staddle those of its moment. */
  private static String status(HdfsFileStatus it, String path) {
    return Arrays.asList(it.getFileId(), it.isDirectory(), it.getLen(), it.getOwner(), it.getGroup(),
        it.getPermission(), it.hasAcl(), it.getModificationTime(), it.getAccessTime(), it.getReplication(),
        it.getBlockSize(), it.getChildrenNum(), path.contains("/.snapshot/") ? -1 : it.getStoragePolicy()).toString();
  }

  private static String details(DistributedFileSystem fs, String name, HdfsFileStatus status) throws IOException {
    Path path = new Path(name);
    var xattrs = new TreeMap<String, String>();
    fs.getXAttrs(path).forEach((key, value) -> xattrs.put(key, value == null ? "" : HexFormat.of().formatHex(value)));
    String common = " " + fs.getAclStatus(path).getEntries() + " " + xattrs + " ";
    if (status.isFile()) {
      return common + content(fs, path, status.getLen());
    }
    if (name.contains("/.snapshot/")) {
      return common;
    }
    var quotas = fs.getQuotaUsage(path);
    // Hadoop 2.7 shows the highest number for "none" once it has loaded a quota of a storage type.
    long names = quotas.getQuota() == Long.MAX_VALUE ? -1 : quotas.getQuota();
    return common + List.of(names, quotas.getSpaceQuota(), quotas.getTypeQuota(StorageType.SSD));
  }

  private static String content(DistributedFileSystem fs, Path path, long length) throws IOException {
    try {
      // Apache gives a file that is empty in a snapshot another checksum once it has been appended to.
      return Arrays.hashCode(Hadoop.read(fs, path)) + " " + (length > 0 ? fs.getFileChecksum(path) : "");
    } catch (RemoteException error) {
      if (error.getClassName().startsWith("java.lang.")) {
        return "UNREADABLE";
      }
      throw error;
    }
  }

  /** Has a NameNode in this JVM save its image with each codec, as `into`/the codec's name. */
  public static void saveWithCodecs(String nameDirectory, String into, String[] codecs, Map<String, String> settings)
      throws Exception {
    Configuration conf = new HdfsConfiguration();
    settings.forEach(conf::set);
    conf.set("fs.defaultFS", "hdfs://127.0.0.1:0");
    conf.set("dfs.namenode.http-address", "127.0.0.1:0");
    conf.set("dfs.namenode.name.dir", Paths.get(nameDirectory).toUri().toString());
    NameNode namenode = new NameNode(conf);
    try {
      namenode.getRpcServer().setSafeMode(HdfsConstants.SafeModeAction.SAFEMODE_ENTER, false);
      for (String codec : codecs) {
        conf.set("dfs.image.compression.codec", "org.apache.hadoop.io.compress." + codec);
        namenode.getRpcServer().saveNamespace(0, 0);
        Files.copy(namenode.getFSImage().getStorage().getHighestFsImageName().toPath(), Paths.get(into, codec));
      }
    } finally {
      namenode.stop();
    }
  }

  private static List<String> inParallel(List<Callable<String>> tasks) throws Exception {
    var pool = Executors.newFixedThreadPool(THREADS);
    try {
      var results = new ArrayList<String>();
      for (var future : pool.invokeAll(tasks)) {
        results.add(future.get());
      }
      return results;
    } finally {
      pool.shutdown();
    }
  }

  private static byte[] bytes(Random dice, int length) {
    byte[] bytes = new byte[length];
    dice.nextBytes(bytes);
    return bytes;
  }
}
