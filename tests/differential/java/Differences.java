package differential;

import java.util.List;
import java.util.NavigableMap;
import java.util.function.BiPredicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;

/** The deliberate differences, each under the name that docs/compatibility.md gives it. */
final class Differences {
  enum Verdict { EXCUSED, TREES_DIFFER, MISMATCH }

  /** {@code applies} recognizes the difference, and may make the two trees equal again. */
  private record Difference(String name, Verdict verdict, BiPredicate<Differences, Pair.Exchange> applies) {
    Difference(String name, BiPredicate<Differences, Pair.Exchange> applies) {
      this(name, Verdict.EXCUSED, applies);
    }
  }

  private static final String LEFTOVERS = "A refused creation";
  private static final String DENIED = "AccessControlException";
  private static final String LIMIT = "(NSQuotaExceeded|.*ItemsExceeded|.*TooLong|HadoopIllegalArgument)Exception";
  private static final Pattern MODIFIED = Pattern.compile("directory=(\\w+) .*? modified=(\\w+)");

  private static final List<Difference> ALL = List.of(
      new Difference("A relative path", Differences::relativePath),
      new Difference("A reserved path", Differences::reservedPath),
      new Difference("Overwriting under the sticky bit", Differences::stickyOverwrite),
      new Difference("Reading under the sticky bit", Differences::stickyRead),
      new Difference("A name that the user may not look up", Differences::hiddenName),
      new Difference("An attribute asked for twice", Differences::repeatedAttribute),
      new Difference("A located batched listing", Differences::locatedBatch),
      new Difference("Usage by storage type", (all, exchange) -> all.usage.byTypeDiffers(exchange)),
      new Difference("Usage with snapshots", (all, exchange) -> all.usage.differsInSnapshots(exchange)),
      new Difference("Usage under a quota", (all, exchange) -> all.usage.countHasDrifted(exchange)),
      new Difference("Reaching a quota", Verdict.TREES_DIFFER, (all, exchange) -> all.usage.quotaIsReachedApart(exchange)),
      new Difference("A status in a snapshot", Differences::statusInSnapshot),
      new Difference("A snapshot's new name", Verdict.TREES_DIFFER, Differences::unreachableSnapshot),
      new Difference("Permission for a diff", Differences::diffPermission),
      new Difference("A diff's entries", (all, exchange) -> all.trueDiff.isStaddles(exchange)));

  private final Pair pair;
  private final NavigableMap<String, HdfsFileStatus> tree;
  private final UsageDifferences usage;
  private final TrueDiff trueDiff;

  Differences(Pair pair, NavigableMap<String, HdfsFileStatus> tree) {
    this.pair = pair;
    this.tree = tree;
    usage = new UsageDifferences(pair);
    trueDiff = new TrueDiff(pair);
  }

  static List<String> names() {
    return Stream.concat(ALL.stream().map(Difference::name), Stream.of(LEFTOVERS)).toList();
  }

  /** Notes the changes that later excuses depend on. */
  void observe(Pair.Exchange exchange) {
    Call call = exchange.call();
    usage.hasSnapshots |= call.is("createSnapshot") && exchange.bothSucceeded();
    if (call.is("setStoragePolicy", "unsetStoragePolicy", "setQuota", "truncate") && tree.containsKey(call.path())) {
      trueDiff.changedUnseen.add(tree.get(call.path()).getFileId());
    }
  }

  Verdict excuse(Pair.Exchange exchange, Tally tally) {
    for (Difference difference : ALL) {
      if (difference.applies().test(this, exchange)) {
        tally.excuse(difference.name());
        return difference.verdict();
      }
    }
    return Verdict.MISMATCH;
  }

  /**
   * Apache meets a limit only after it has made the parents, or deleted the file to be replaced.
   * Both then lose what is there, and so get the same times and diffs.
   */
  boolean mendLeftovers(Pair.Exchange exchange, Tally tally) {
    Call call = exchange.call();
    if (!call.is("mkdirs", "create", "write", "hold") || !exchange.apache().failure.matches(LIMIT) || !call.path().startsWith("/")) {
      return false;
    }
    String first = call.path();
    while (!tree.containsKey(Name.parent(first))) {
      first = Name.parent(first);
    }
    Call look = new Call(Choices.SUPERUSER, "getFileInfo", first);
    boolean isOurs = pair.staddle.send(look).value != null;
    boolean isTheirs = pair.apache.send(look).value != null;
    boolean lostFile = isOurs && !isTheirs && tree.containsKey(call.path());
    boolean refusedWhole = !isOurs && !first.equals(call.path()) && exchange.staddle().failure.matches(LIMIT);
    if (!lostFile && !(refusedWhole && (isTheirs || !exchange.agrees()))) {
      return false;
    }
    if (isTheirs) {
      pair.staddle.send(new Call(Choices.SUPERUSER, "mkdirs", first, FsPermission.getDirDefault(), false));
    }
    pair.send(new Call(Choices.SUPERUSER, "delete", first, true));
    tally.excuse(LEFTOVERS);
    return true;
  }

  private boolean relativePath(Pair.Exchange exchange) {
    String refused = exchange.staddle().text.replace("org.apache.hadoop.fs.InvalidPathException", "java.lang.AssertionError");
    return exchange.call().paths().stream().anyMatch(path -> !path.startsWith("/"))
        && (refused.equals(exchange.apache().text)
            || exchange.call().is("getBatchedListing") && exchange.apache().failure.equals("AssertionError"));
  }

  private boolean reservedPath(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!call.is("allowSnapshot", "disallowSnapshot", "getSnapshotListing", "listOpenFiles")
        || !((Name) call.arguments()[0]).spelling().startsWith("/.reserved/")) {
      return false;
    }
    var plain = new Pair.Exchange(call, exchange.staddle(), pair.apache.send(call.plainly()), false);
    return plain.agreesBut("children") || call.path().startsWith("/.reserved/") && exchange.staddle().failed();
  }

  private boolean stickyOverwrite(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!call.is("rename2") || !exchange.staddle().message.contains("sticky bit: user=" + call.user())
        || exchange.staddle().message.contains("path=\"" + call.path() + '"') || exchange.apache().failure.equals(DENIED)) {
      return false;
    }
    return pair.staddle.send(call.as(Choices.SUPERUSER)).text.equals(exchange.apache().text);
  }

  private boolean stickyRead(Pair.Exchange exchange) {
    return exchange.call().is("getQuotaUsage", "getSnapshotDiffReport", "getSnapshotDiffReportListing")
        && exchange.apache().failedWith(DENIED, "sticky bit");
  }

  private boolean hiddenName(Pair.Exchange exchange) {
    return exchange.call().is("read", "getBlockLocations", "getSnapshotListing")
        && exchange.staddle().failedWith(DENIED, "access=EXECUTE")
        && exchange.apache().failure.matches("(FileNotFound|ParentNotDirectory)Exception");
  }

  private boolean repeatedAttribute(Pair.Exchange exchange) {
    return exchange.call().is("getXAttrs") && exchange.apache().value instanceof List<?> theirs
        && theirs.stream().distinct().toList().equals(exchange.staddle().value);
  }

  /** Without locations, where Apache leaves nothing out, the two must agree. */
  private boolean locatedBatch(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!call.is("getBatchedListing") || !call.arguments()[1].equals(true) || exchange.staddle().inodes.size() <= exchange.apache().inodes.size()) {
      return false;
    }
    Pair.Exchange bare = pair.send(new Call(call.user(), call.method(), call.arguments()[0], false));
    return (bare.agrees() || statusInSnapshot(bare)) && bare.staddle().inodes.equals(exchange.staddle().inodes);
  }

  private boolean statusInSnapshot(Pair.Exchange exchange) {
    Call call = exchange.call();
    boolean listsSnapshots = call.is("getSnapshotListing") || call.paths().stream().anyMatch(path -> path.endsWith("/.snapshot"));
    if (!listsSnapshots && !call.reachesSnapshot()) {
      return false;
    }
    return call.is("getStoragePolicy") && exchange.bothSucceeded()
        || exchange.agreesBut("modified|policy|snapshottable" + (listsSnapshots ? "|children" : "")) && onlyDirectoriesAged(exchange);
  }

  /** In Apache's snapshot, a directory's time moves on when it gets a child. */
  private static boolean onlyDirectoriesAged(Pair.Exchange exchange) {
    Matcher ours = MODIFIED.matcher(exchange.staddle().text);
    Matcher theirs = MODIFIED.matcher(exchange.apache().text);
    while (ours.find() && theirs.find()) {
      boolean hasAged = ours.group(1).equals("true") && callOf(theirs) > callOf(ours);
      if (!hasAged && !ours.group().equals(theirs.group())) {
        return false;
      }
    }
    return true;
  }

  private static int callOf(Matcher time) {
    return time.group(2).startsWith("call") ? Integer.parseInt(time.group(2).substring("call".length())) : -1;
  }

  private boolean unreachableSnapshot(Pair.Exchange exchange) {
    return exchange.call().is("renameSnapshot") && !exchange.apache().failed()
        && exchange.staddle().failedWith("InvalidPathException", "Invalid snapshot name");
  }

  /** Apache checks only the trees at {@code path/.snapshot/name}, and does so before anything else. */
  private boolean diffPermission(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!call.is("getSnapshotDiffReport", "getSnapshotDiffReportListing")) {
      return false;
    } else if (exchange.apache().failure.equals(DENIED)) {
      return exchange.staddle().failed() || call.arguments()[1].equals(call.arguments()[2]) || !isSnapshotRoot(call.path());
    }
    return exchange.staddle().failedWith(DENIED, "access=READ")
        && (List.of(call.arguments()).contains("") || !isSnapshotRoot(call.path()));
  }

  private boolean isSnapshotRoot(String path) {
    return tree.containsKey(path) && tree.get(path).isSnapshotEnabled();
  }
}
