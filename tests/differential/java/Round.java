package differential;

import java.util.ArrayList;
import java.util.List;
import java.util.NavigableMap;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Supplier;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;

/**
 * One seed's calls, from an empty tree. After each change it compares the statuses that the change
 * touched. It ends early once the two trees may differ.
 */
final class Round {
  /** Thrown to end the round. */
  private static final class Diverged extends RuntimeException {
    private static final long serialVersionUID = 1;
  }

  private final long seed;
  private final Pair pair;
  private final Tally tally;
  private final NavigableMap<String, HdfsFileStatus> tree = new TreeMap<>();
  private final History history = new History();
  private final Choices choose;
  private final List<Family> families = new ArrayList<>();
  private final List<Supplier<Call>> lots = new ArrayList<>();
  private final Differences differences;
  private boolean hasDiverged;

  Round(long seed, Set<String> wanted, Pair pair, Tally tally) {
    this.seed = seed;
    this.pair = pair;
    this.tally = tally;
    choose = new Choices(seed, tree);
    differences = new Differences(pair, tree);
    families.addAll(List.of(new TreeCalls(choose), new FileCalls(choose)));
    List<Family> optional = List.of(new AclCalls(choose), new XAttrCalls(choose), new PolicyCalls(choose),
        new QuotaCalls(choose), new SnapshotCalls(choose));
    optional.stream().filter(family -> wanted.contains(family.getClass().getSimpleName())).forEach(families::add);
    families.forEach(family -> lots.addAll(family.lots));
    unlessDiverged(() -> look("/"));
  }

  void run(int calls) {
    unlessDiverged(() -> {
      for (int i = 0; i < calls; i++) {
        step(next());
      }
    });
  }

  /** Everything that a superuser can learn of every inode, in snapshots too. */
  void compareTrees() {
    unlessDiverged(() -> {
      pair.timeline.begin(history.next());
      try {
        ask("getSnapshottableDirListing");
        ask("listOpenFiles", Name.of("/"));
        tree.clear();
        walk("/", look("/"), true);
        tally.trees++;
      } finally {
        pair.timeline.end();
      }
    });
  }

  private void unlessDiverged(Runnable work) {
    try {
      if (!hasDiverged) {
        work.run();
      }
    } catch (Diverged diverged) {
      hasDiverged = true;
      tally.roundsCutShort++;
    }
  }

  private Call next() {
    for (Family family : families) {
      if (!family.sequels.isEmpty()) {
        return family.sequels.remove();
      }
    }
    return choose.among(lots).get();
  }

  private void step(Call call) {
    boolean mayChange = Side.mayChange(call);
    if (mayChange) {
      pair.timeline.begin(history.next());
    }
    Pair.Exchange exchange = pair.send(call);
    history.add(exchange);
    tally.count(exchange);
    try {
      boolean wasMended = differences.mendLeftovers(exchange, tally);
      if (!wasMended) {
        judge(exchange, mayChange && !call.is("read", "getBlockLocations") && !(exchange.staddle().failed() && exchange.apache().failed()));
      }
      differences.mendUndoneRename(exchange, tally);
      differences.observe(exchange);
      if (mayChange && (wasMended || !exchange.staddle().failed() || call.is("write", "append", "hold"))) {
        call.paths().stream().filter(path -> path.startsWith("/")).forEach(path -> refresh(path, call));
      }
    } finally {
      if (mayChange) {
        pair.timeline.end();
      }
    }
  }

  private void judge(Pair.Exchange exchange, boolean isFatal) {
    if (exchange.agrees()) {
      return;
    }
    Differences.Verdict verdict = differences.excuse(exchange, tally);
    if (verdict == Differences.Verdict.MISMATCH) {
      tally.mismatch(seed, exchange, history);
    }
    if (verdict == Differences.Verdict.TREES_DIFFER || verdict == Differences.Verdict.MISMATCH && isFatal) {
      throw new Diverged();
    }
  }

  /** The path and its parent, directories that are new above it, and whatever came or went below it. */
  private void refresh(String path, Call call) {
    if (!Choices.isLive(path) || path.startsWith("/.reserved") || path.contains("//")) {
      return;
    }
    for (String above = path; !above.equals("/"); ) {
      above = Name.parent(above);
      boolean wasKnown = tree.containsKey(above);
      if (look(above) != null && wasKnown) {
        break;
      }
    }
    HdfsFileStatus status = look(path);
    if (status == null || call.method().matches("rename.*|.*Snapshot")) {
      tree.keySet().removeIf(known -> !known.equals(path) && Name.isWithin(known, path));
      walk(path, status, false);
    }
  }

  private HdfsFileStatus look(String path) {
    HdfsFileStatus status = (HdfsFileStatus) ask("getFileInfo", Name.of(path));
    tree.compute(path, (unused, old) -> status);
    return status;
  }

  private void walk(String path, HdfsFileStatus status, boolean inFull) {
    if (status == null) {
      return;
    }
    tree.put(path, status);
    if (inFull) {
      examine(Name.of(path), status);
    }
    if (status.isDirectory() && (status.getChildrenNum() > 0 || inFull || !Choices.isLive(path))) {
      walkBelow(path, inFull);
    }
    if (status.isSnapshotEnabled() && Choices.isLive(path)) {
      List<HdfsFileStatus> snapshots = walkBelow(Name.child(path, ".snapshot"), inFull);
      for (int i = 0; inFull && i < snapshots.size(); i++) {
        ask("getSnapshotDiffReport", Name.of(path), snapshots.get(i).getLocalName(), "");
      }
    }
  }

  private List<HdfsFileStatus> walkBelow(String path, boolean inFull) {
    List<HdfsFileStatus> children = ask("list", Name.of(path)) instanceof List<?> listed
        ? listed.stream().map(HdfsFileStatus.class::cast).toList()
        : List.of();
    children.forEach(child -> walk(Name.child(path, child.getLocalName()), child, inFull));
    return children;
  }

  private void examine(Name name, HdfsFileStatus status) {
    ask("getXAttrs", new Name(name.plain(), "/.reserved/raw" + name.plain(), 0), null);
    if (((FileStatus) status).hasAcl()) {
      ask("getAclStatus", name);
    }
    if (status.isDirectory() && Choices.isLive(name.plain())) {
      ask("getContentSummary", name);
      ask("getQuotaUsage", name);
    } else if (status.getLen() > 0) {
      ask("read", name);
    }
  }

  /** A comparison that is not one of the seed's calls. Returns Apache's result. */
  private Object ask(String method, Object... arguments) {
    Pair.Exchange exchange = pair.send(new Call(Choices.SUPERUSER, method, arguments));
    tally.checks++;
    judge(exchange, exchange.call().is("getFileInfo", "list"));
    return exchange.apache().value;
  }
}
