package differential;

import java.util.List;
import java.util.NavigableMap;
import java.util.function.BiFunction;
import java.util.function.BiPredicate;
import java.util.function.Consumer;
import java.util.regex.MatchResult;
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

  /** A difference in a part of an answer. {@code text} gives Apache's answer without it, and the rest is still judged. */
  private record Correction(String name, BiFunction<Call, String, String> text) {}

  private static final String LEFTOVERS = "A refused creation";
  private static final String UNDONE_RENAME = "A refused rename";
  private static final String DENIED = "AccessControlException";
  private static final String LIMIT = "(NSQuotaExceeded|.*ItemsExceeded|.*TooLong|HadoopIllegalArgument)Exception";
  private static final Pattern MODIFIED = Pattern.compile("directory=(\\w+) .*? modified=(\\w+)");
  private static final Pattern LOCATED = Pattern.compile("located=\\{[^}]*}");

  private static final List<Correction> CORRECTIONS = List.of(
      new Correction("The times in /.reserved", Differences::withoutReservedTimes),
      new Correction("Blocks in a snapshot", SnapshotBlocks::cutToLength));

  private static final List<Difference> ALL = List.of(
      new Difference("A relative path", Differences::relativePath),
      new Difference("A reserved path", Differences::reservedPath),
      new Difference("Overwriting under the sticky bit", Differences::stickyOverwrite),
      new Difference("Reading under the sticky bit", Differences::stickyRead),
      new Difference("Tokens for an unreadable file", Differences::unreadableTokens),
      new Difference("Another user's lease", Verdict.TREES_DIFFER, Differences::foreignLease),
      new Difference("A name that the user may not look up", Differences::hiddenName),
      new Difference("Renaming the root", Differences::rootRename),
      new Difference("A range without an end", Differences::endlessRange),
      new Difference("A quota on RAM_DISK", (all, exchange) -> all.usage.isQuotaOnMemory(exchange)),
      new Difference("An attribute asked for twice", Differences::repeatedAttribute),
      new Difference("A located batched listing", Differences::locatedBatch),
      new Difference("Usage by storage type", (all, exchange) -> all.usage.byTypeDiffers(exchange)),
      new Difference("Usage with snapshots", (all, exchange) -> all.usage.differsInSnapshots(exchange)),
      new Difference("Usage under a quota", (all, exchange) -> all.usage.countHasDrifted(exchange)),
      new Difference("Reaching a quota", Verdict.TREES_DIFFER, (all, exchange) -> all.usage.quotaIsReachedApart(exchange)),
      new Difference("A move within a quota", Verdict.TREES_DIFFER, (all, exchange) -> all.usage.isMoveWithinQuota(exchange)),
      new Difference("A status in a snapshot", Differences::statusInSnapshot),
      new Difference("A snapshot's new name", Verdict.TREES_DIFFER, Differences::unreachableSnapshot),
      new Difference("A snapshottable directory moved to the root", Verdict.TREES_DIFFER, Differences::movedToRoot),
      new Difference("Joining a file that no snapshot holds", Verdict.TREES_DIFFER, Differences::unheldSource),
      new Difference("A diff of a path in a snapshot", Differences::diffInSnapshot),
      new Difference("Permission for a diff", Differences::diffPermission),
      new Difference("A diff's entries", (all, exchange) -> all.trueDiff.isStaddles(exchange)),
      new Difference("A snapshot after a rename", Verdict.TREES_DIFFER, (all, exchange) -> all.taken.onlyApachesHasChanged(exchange)));

  private final Pair pair;
  private final NavigableMap<String, HdfsFileStatus> tree;
  private final UsageDifferences usage;
  private final TrueDiff trueDiff;
  private final TakenSnapshots taken;

  Differences(Pair pair, NavigableMap<String, HdfsFileStatus> tree) {
    this.pair = pair;
    this.tree = tree;
    usage = new UsageDifferences(pair);
    trueDiff = new TrueDiff(pair);
    taken = new TakenSnapshots(pair);
  }

  static List<String> names() {
    return Stream.of(ALL.stream().map(Difference::name), CORRECTIONS.stream().map(Correction::name), Stream.of(LEFTOVERS, UNDONE_RENAME))
        .flatMap(names -> names)
        .toList();
  }

  /** Notes the changes that later excuses depend on. */
  void observe(Pair.Exchange exchange) {
    Call call = exchange.call();
    taken.observe(exchange);
    usage.hasSnapshots |= call.is("createSnapshot") && exchange.bothSucceeded();
    if (call.is("setStoragePolicy", "unsetStoragePolicy", "setQuota", "truncate") && tree.containsKey(call.path())) {
      trueDiff.changedUnseen.add(tree.get(call.path()).getFileId());
    }
  }

  Verdict excuse(Pair.Exchange original, Tally tally) {
    Pair.Exchange exchange = corrected(original, tally::excuse);
    if (exchange.agrees()) {
      return Verdict.EXCUSED;
    }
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

  /** Apache meets a reserved name only after it has unlinked the inodes. Putting one back can move its directory's time on. */
  void mendUndoneRename(Pair.Exchange exchange, Tally tally) {
    Call call = exchange.call();
    if (!call.is("rename", "rename2") || !exchange.apache().failedWith("HadoopIllegalArgumentException", "reserved name")) {
      return;
    }
    Name parent = Name.of(Name.parent(call.path()));
    Pair.Exchange status = pair.send(new Call(Choices.SUPERUSER, "getFileInfo", parent));
    if (!status.agrees() && status.agreesBut("modified")) {
      pair.send(new Call(Choices.SUPERUSER, "setTimes", parent, 0L, -1L));
      tally.excuse(UNDONE_RENAME);
    }
  }

  private Pair.Exchange corrected(Pair.Exchange exchange, Consumer<String> met) {
    String text = exchange.apache().text;
    for (Correction correction : CORRECTIONS) {
      String before = text;
      text = correction.text().apply(exchange.call(), before);
      if (!text.equals(before)) {
        met.accept(correction.name());
      }
    }
    return pair.compare(exchange.call(), exchange.staddle(), exchange.apache().withText(text));
  }

  /** Only the two children of {@code /.reserved} have a group and no owner. */
  private static String withoutReservedTimes(Call call, String text) {
    String group = "owner= group=supergroup ";
    return text.replace(group + "modified=earlier accessed=earlier", group + "modified=0 accessed=0");
  }

  private boolean relativePath(Pair.Exchange exchange) {
    String refused = exchange.staddle().text.replace("org.apache.hadoop.fs.InvalidPathException", "java.lang.AssertionError");
    return exchange.call().paths().stream().anyMatch(path -> !path.startsWith("/"))
        && (refused.equals(exchange.apache().text)
            || exchange.call().path().isEmpty() && exchange.staddle().failure.equals("InvalidPathException")
                && exchange.apache().failure.equals("StringIndexOutOfBoundsException")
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

  private boolean unreadableTokens(Pair.Exchange exchange) {
    return exchange.call().is("getLocatedFileInfo") && Boolean.TRUE.equals(exchange.call().arguments()[1])
        && exchange.apache().value instanceof HdfsFileStatus status && !status.isDirectory()
        && (exchange.staddle().failedWith(DENIED, "access=READ") || exchange.staddle().failedWith(DENIED, "superuser is not allowed"));
  }

  /** All users share the holders of bare calls, and after a failover a stream's opener is unknown. The owner is never refused. */
  private boolean foreignLease(Pair.Exchange exchange) {
    Call call = exchange.call();
    Answer ours = exchange.staddle();
    return call.is("complete", "release") && !exchange.apache().failed()
        && (ours.failedWith(DENIED, "access=WRITE") && !ours.message.contains("\":" + call.user() + ":")
            || call.is("release") && ours.failedWith(DENIED, "access=EXECUTE"));
  }

  private boolean hiddenName(Pair.Exchange exchange) {
    return exchange.call().is("read", "getBlockLocations", "getSnapshotListing")
        && exchange.staddle().failedWith(DENIED, "access=EXECUTE")
        && exchange.apache().failure.matches("(FileNotFound|ParentNotDirectory)Exception");
  }

  private boolean rootRename(Pair.Exchange exchange) {
    return exchange.call().is("rename") && exchange.call().path().matches("/+") && exchange.apache().failure.equals("NullPointerException")
        && (exchange.staddle().text.equals("false") || exchange.staddle().failure.equals(DENIED));
  }

  /** Apache must agree once the range ends where a long does. */
  private boolean endlessRange(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!call.is("getBlockLocations") || !exchange.bothSucceeded() || (long) call.arguments()[1] + (long) call.arguments()[2] >= 0) {
      return false;
    }
    long offset = (long) call.arguments()[1];
    Call bounded = new Call(call.user(), call.method(), call.arguments()[0], offset, Long.MAX_VALUE - offset);
    return corrected(pair.compare(bounded, exchange.staddle(), pair.apache.send(bounded)), name -> {}).agrees();
  }

  private boolean repeatedAttribute(Pair.Exchange exchange) {
    return exchange.call().is("getXAttrs") && exchange.apache().value instanceof List<?> theirs
        && theirs.stream().distinct().toList().equals(exchange.staddle().value);
  }

  /** Without locations, where Apache leaves nothing out, the two must agree. So must the locations that both give. */
  private boolean locatedBatch(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!call.is("getBatchedListing") || !call.arguments()[1].equals(true) || !exchange.bothSucceeded()
        || !locations(exchange.staddle()).containsAll(locations(exchange.apache()))) {
      return false;
    }
    boolean isCutApart = exchange.staddle().inodes.size() > exchange.apache().inodes.size()
        || !batchSizes(exchange.staddle()).equals(batchSizes(exchange.apache()));
    Pair.Exchange bare = corrected(pair.send(new Call(call.user(), call.method(), call.arguments()[0], false)), name -> {});
    return isCutApart && (bare.agrees() || statusInSnapshot(bare)) && bare.staddle().inodes.equals(exchange.staddle().inodes);
  }

  private static List<String> locations(Answer answer) {
    return LOCATED.matcher(answer.text).results().map(MatchResult::group).toList();
  }

  private static List<Integer> batchSizes(Answer answer) {
    return Stream.of(answer.text.split("more=true")).map(batch -> batch.split("\\{(of|name)=").length).toList();
  }

  private boolean statusInSnapshot(Pair.Exchange exchange) {
    Call call = exchange.call();
    boolean listsSnapshots = call.is("getSnapshotListing") || call.paths().stream().anyMatch(path -> path.endsWith("/.snapshot"));
    if (!listsSnapshots && !call.reachesSnapshot()) {
      return false;
    }
    return call.is("getStoragePolicy") && exchange.bothSucceeded()
        || call.is("isFileClosed") && exchange.staddle().text.equals("true") && exchange.apache().text.equals("false")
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

  private boolean movedToRoot(Pair.Exchange exchange) {
    return exchange.apache().failedWith("SnapshotException", " and / is a descent of a snapshottable directory");
  }

  /** No snapshot of Apache's own may list the file that it refuses. */
  private boolean unheldSource(Pair.Exchange exchange) {
    Call call = exchange.call();
    return call.is("concat") && call.paths().stream().anyMatch(source ->
        exchange.apache().failedWith("SnapshotException", "source file " + source + " is ") && tree.containsKey(source)
            && !taken.holds(tree.get(source).getFileId()));
  }

  private boolean diffInSnapshot(Pair.Exchange exchange) {
    return exchange.call().is("getSnapshotDiffReport", "getSnapshotDiffReportListing") && exchange.call().reachesSnapshot()
        && exchange.staddle().failedWith("SnapshotException", "is in a snapshot");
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
