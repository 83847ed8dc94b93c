package differential;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.hdfs.DFSUtilClient;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.SnapshotDiffReport;
import org.apache.hadoop.hdfs.protocol.SnapshotDiffReport.DiffReportEntry;
import org.apache.hadoop.hdfs.protocol.SnapshotDiffReport.DiffType;
import org.apache.hadoop.hdfs.protocol.SnapshotStatus;

/** Settles two diff reports that disagree, by listing both trees on Apache HDFS and comparing them. */
final class TrueDiff {
  /** An inode at one moment. {@code path} starts at the compared directory. */
  private record Node(String fullPath, String path, HdfsFileStatus status, Map<String, Long> children) {}

  /** Apache's ids of the inodes that may have changed in a way that a listing does not show. */
  final Set<Long> changedUnseen = new HashSet<>();

  private final Pair pair;

  TrueDiff(Pair pair) {
    this.pair = pair;
  }

  boolean isStaddles(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!(exchange.staddle().value instanceof SnapshotDiffReport report)
        || exchange.apache().failed() && !exchange.apache().text.startsWith("java.lang.")
        || !(pair.askApache("getFileInfo", call.path()) instanceof HdfsFileStatus compared)) {
      return false;
    }
    String root = call.path();
    while (!((HdfsFileStatus) pair.askApache("getFileInfo", root)).isSnapshotEnabled()) {
      root = Name.parent(root);
    }
    String from = (String) call.arguments()[1];
    String to = (String) call.arguments()[2];
    boolean isForward = age(root, from) < age(root, to);
    var comparison = new Comparison(
        moment(root, isForward ? from : to, compared.getFileId()), moment(root, isForward ? to : from, compared.getFileId()), isForward);
    // As text, since equal entries have different hash codes.
    Set<String> reported = new HashSet<>(report.getDiffList().stream().map(String::valueOf).toList());
    Set<String> expected = comparison.entries(compared.getFileId());
    reported.removeIf(entry -> comparison.optional.contains(entry) && !expected.contains(entry));
    return reported.equals(expected);
  }

  private int age(String root, String name) {
    return Arrays.stream((SnapshotStatus[]) pair.askApache("getSnapshotListing", root))
        .filter(snapshot -> snapshot.getDirStatus().getLocalName().equals(name))
        .mapToInt(SnapshotStatus::getSnapshotID)
        .findAny()
        .orElse(Integer.MAX_VALUE);
  }

  /** The compared directory's tree by inode id, wherever in the snapshot that directory was. */
  private Map<Long, Node> moment(String root, String name, long compared) {
    String top = name.isEmpty() ? root : Name.child(root, ".snapshot/" + name);
    Map<Long, Node> nodes = new HashMap<>();
    collect(top, null, (HdfsFileStatus) pair.askApache("getFileInfo", top), compared, nodes);
    return nodes;
  }

  private void collect(String fullPath, String outerPath, HdfsFileStatus status, long compared, Map<Long, Node> nodes) {
    String path = status.getFileId() == compared ? "" : outerPath;
    Map<String, Long> children = new HashMap<>();
    for (Object entry : status.isDirectory() ? (List<?>) pair.askApache("list", fullPath) : List.of()) {
      HdfsFileStatus child = (HdfsFileStatus) entry;
      String name = child.getLocalName();
      children.put(name, child.getFileId());
      collect(Name.child(fullPath, name), path == null ? null : below(path, name), child, compared, nodes);
    }
    if (path != null) {
      nodes.put(status.getFileId(), new Node(fullPath, path, status, children));
    }
  }

  private static String below(String path, String name) {
    return path.isEmpty() ? name : path + "/" + name;
  }

  private final class Comparison {
    final Set<String> optional = new HashSet<>();

    private final Map<Long, Node> earlier;
    private final Map<Long, Node> later;
    private final boolean isForward;
    private final List<String> found = new ArrayList<>();
    private final Map<Long, String> arrivals = new HashMap<>();
    private final Set<Long> renamed = new HashSet<>();

    Comparison(Map<Long, Node> earlier, Map<Long, Node> later, boolean isForward) {
      this.earlier = earlier;
      this.later = later;
      this.isForward = isForward;
    }

    Set<String> entries(long compared) {
      visit(compared);
      arrivals.keySet().removeAll(renamed);
      found.addAll(arrivals.values());
      return new HashSet<>(found);
    }

    private void visit(long id) {
      Node before = earlier.get(id);
      Node after = later.get(id);
      if (before == null || after == null) {
        return;
      }
      String modified = entry(DiffType.MODIFY, before.path(), null);
      if (!before.children().equals(after.children()) || !attributes(before).equals(attributes(after))) {
        found.add(modified);
      } else if (changedUnseen.contains(id)) {
        optional.add(modified);
      }
      after.children().forEach((name, child) -> {
        if (!child.equals(before.children().get(name))) {
          arrivals.put(child, entry(isForward ? DiffType.CREATE : DiffType.DELETE, below(before.path(), name), null));
        }
      });
      before.children().forEach((name, child) -> {
        if (!child.equals(after.children().get(name))) {
          found.add(departure(earlier.get(child).path(), child));
        }
        visit(child);
      });
    }

    private String departure(String path, long id) {
      if (!later.containsKey(id)) {
        return entry(isForward ? DiffType.DELETE : DiffType.CREATE, path, null);
      }
      renamed.add(id);
      String target = later.get(id).path();
      return isForward ? entry(DiffType.RENAME, path, target) : entry(DiffType.RENAME, target, path);
    }

    private List<Object> attributes(Node node) {
      HdfsFileStatus status = node.status();
      Object extended = pair.askApache("getXAttrs", "/.reserved/raw" + node.fullPath(), null);
      return List.of(status.getLen(), status.getReplication(), status.getPermission(),
          pair.askApache("getAclStatus", node.fullPath()), new HashSet<>((List<?>) extended));
    }

    private String entry(DiffType type, String path, String target) {
      byte[] targetBytes = target == null ? null : DFSUtilClient.string2Bytes(target);
      return new DiffReportEntry(type, DFSUtilClient.string2Bytes(path), targetBytes).toString();
    }
  }
}
