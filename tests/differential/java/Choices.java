package differential;

import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.function.BiPredicate;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;

/** Seeded paths, users and modes. Most suit the tree as it is, and a few of each are wrong. */
final class Choices {
  static final String SUPERUSER = System.getProperty("user.name");
  /** The test's settings give their groups. */
  static final List<String> USERS = List.of(SUPERUSER, "chief", "alice", "bob", "carol", "stranger");

  private static final List<String> NAMES =
      List.of("a", "b", "c", "d", "e", "ab", "B", "0", "é", "日本", "x y", "%2F", "a+b#", ".hidden");
  private static final List<String> ODD_NAMES =
      List.of(".", "..", "a:b", ".snapshot", ".reserved", "n".repeat(40), "n".repeat(41), "é".repeat(21), "\n", "*");
  private static final List<String> ODD_PATHS = List.of(
      "", "a", "a/b", "/", "//", "/.reserved", "/.reserved/a", "/.reserved/.inodes", "/.reserved/.inodes/x",
      "/.reserved/.inodes/7", "/.snapshot", "/deep".repeat(1001), "/" + "n".repeat(8000));

  private final Random random;
  /** Apache's status for each path, those in snapshots too. */
  private final NavigableMap<String, HdfsFileStatus> tree;
  private String recent = "/";

  Choices(long seed, NavigableMap<String, HdfsFileStatus> tree) {
    // The first numbers of neighbouring seeds are alike.
    random = new Random(new SplittableRandom(seed).nextLong());
    this.tree = tree;
  }

  boolean percent(int chance) {
    return below(100) < chance;
  }

  int below(int bound) {
    return random.nextInt(bound);
  }

  <T> T among(List<T> options) {
    return options.get(below(options.size()));
  }

  /** One of the first list, and one time in twenty of the second. */
  <T> T mostly(List<T> good, List<T> odd) {
    return among(percent(95) ? good : odd);
  }

  HdfsFileStatus status(Name name) {
    return tree.get(name.plain());
  }

  List<String> paths(BiPredicate<String, HdfsFileStatus> wanted) {
    return tree.entrySet().stream()
        .filter(entry -> wanted.test(entry.getKey(), entry.getValue()))
        .map(Map.Entry::getKey)
        .toList();
  }

  /** Anything to read, in snapshots too. */
  Name visible() {
    return matching((path, status) -> true);
  }

  Name visibleFile() {
    return matching((path, status) -> !status.isDirectory());
  }

  Name visibleDirectory() {
    return matching((path, status) -> status.isDirectory());
  }

  /** Anything to change. */
  Name live() {
    return matching((path, status) -> isLive(path) && !path.equals("/"));
  }

  Name file() {
    return matching((path, status) -> isLive(path) && !status.isDirectory());
  }

  Name directory() {
    return matching((path, status) -> isLive(path) && status.isDirectory() && !path.equals("/"));
  }

  /** Probably free, and at times under directories that are missing. */
  Name fresh() {
    if (percent(3)) {
      return stray();
    }
    String path = Name.child(pick((at, status) -> isLive(at) && status.isDirectory()), name());
    while (percent(12)) {
      path = Name.child(path, name());
    }
    return spelled(path);
  }

  String name() {
    return among(percent(97) ? NAMES : ODD_NAMES);
  }

  Name matching(BiPredicate<String, HdfsFileStatus> wanted) {
    return percent(6) ? stray() : spelled(pick(wanted));
  }

  /** Usually somebody who has a right: the owner of the nearest inode, or a superuser. */
  String userFor(Name name) {
    String path = name.plain();
    while (!tree.containsKey(path)) {
      path = path.startsWith("/") ? Name.parent(path) : "/";
    }
    String owner = tree.get(path).getOwner();
    return percent(45) && USERS.contains(owner) ? owner : percent(35) ? superuser() : among(USERS);
  }

  String superuser() {
    return percent(90) ? among(USERS.subList(0, 2)) : among(USERS);
  }

  FsPermission mode() {
    return new FsPermission((short) (percent(8) ? below(02000) : among(List.of(0777, 0777, 0777, 0775, 0755, 01777, 0770))));
  }

  static boolean isLive(String path) {
    return !path.contains("/.snapshot");
  }

  /** Often near the last choice, so that calls meet on the same inodes. */
  private String pick(BiPredicate<String, HdfsFileStatus> wanted) {
    String near = percent(25) ? Name.parent(Name.live(recent)) : "/";
    List<String> paths = paths((path, status) -> wanted.test(path, status) && Name.isWithin(path, near));
    paths = paths.isEmpty() ? paths(wanted) : paths;
    recent = paths.isEmpty() ? Name.child("/", among(NAMES)) : among(paths);
    return recent;
  }

  /** Of any kind, missing, under a file, in a snapshot, or no path at all. */
  private Name stray() {
    String path = pick((at, status) -> true);
    return switch (below(6)) {
      case 0, 1 -> spelled(path);
      case 2 -> spelled(Name.child(path, name()));
      case 3 -> spelled(Name.child(Name.child(path, name()), name()));
      case 4 -> spelled(Name.child(path, among(ODD_NAMES)));
      default -> Name.of(among(ODD_PATHS));
    };
  }

  private Name spelled(String path) {
    return switch (below(50)) {
      case 0 -> new Name(path, path + "/", 0);
      case 1 -> new Name(path, path.replaceFirst("/([^/]*)$", "//$1"), 0);
      case 2 -> new Name(path, "/.reserved/raw" + path, 0);
      case 3, 4, 5 -> path.contains("/..") ? Name.of(path) : byInode(path);
      default -> Name.of(path);
    };
  }

  private Name byInode(String path) {
    String base = path;
    while (!base.equals("/") && (!isLive(base) || !tree.containsKey(base) || percent(40))) {
      base = Name.parent(base);
    }
    String rest = base.equals(path) ? "" : path.substring(Name.child(base, "").length() - 1);
    long inode = tree.get(base).getFileId();
    return rest.isEmpty() && percent(10)
        ? new Name(Name.parent(path), Name.INODE + "/..", inode)
        : new Name(path, Name.INODE + rest, inode);
  }
}
