package differential;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;

/** What each cluster listed in each snapshot when it was taken, to tell whose has changed since. */
final class TakenSnapshots {
  private record Entry(long inode, List<Object> attributes) {}

  /** By the path below the snapshot. */
  private record Contents(Map<String, Entry> staddle, Map<String, Entry> apache) {}

  private final Pair pair;
  private final Map<String, Contents> byPath = new HashMap<>();

  TakenSnapshots(Pair pair) {
    this.pair = pair;
  }

  void observe(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!call.is("createSnapshot", "renameSnapshot", "deleteSnapshot") || !exchange.bothSucceeded()) {
      return;
    }
    String path = pathOf(call, 1);
    Contents contents = call.is("createSnapshot") ? list(path) : byPath.remove(path);
    if (contents != null && !call.is("deleteSnapshot")) {
      byPath.put(call.is("renameSnapshot") ? pathOf(call, 2) : path, contents);
    }
  }

  /** By Apache's id. */
  boolean holds(long inode) {
    return byPath.values().stream().flatMap(taken -> taken.apache().values().stream()).anyMatch(entry -> entry.inode() == inode);
  }

  /** Whether the call concerns snapshots, of which Apache has altered one and Staddle none. */
  boolean onlyApachesHasChanged(Pair.Exchange exchange) {
    if (!exchange.call().reachesSnapshot() && !exchange.call().method().startsWith("getSnapshotDiff")) {
      return false;
    }
    boolean hasChanged = false;
    for (var taken : byPath.entrySet()) {
      Contents now = list(taken.getKey());
      if (!now.staddle().equals(taken.getValue().staddle())) {
        return false;
      }
      hasChanged |= !now.apache().equals(taken.getValue().apache());
    }
    return hasChanged;
  }

  private static String pathOf(Call call, int argument) {
    return Name.child(call.path().replaceFirst("^/+", "/"), ".snapshot/" + call.arguments()[argument]);
  }

  private Contents list(String snapshot) {
    return new Contents(list(pair.staddle, snapshot, ""), list(pair.apache, snapshot, ""));
  }

  private static Map<String, Entry> list(Side side, String snapshot, String below) {
    Map<String, Entry> entries = new HashMap<>();
    Object listed = side.send(new Call(Choices.SUPERUSER, "list", snapshot + below)).value;
    for (Object child : listed instanceof List<?> children ? children : List.of()) {
      HdfsFileStatus status = (HdfsFileStatus) child;
      String path = below + "/" + status.getLocalName();
      // A directory's time moves on in Apache's snapshots anyway.
      long modified = status.isDirectory() ? 0 : status.getModificationTime();
      entries.put(path, new Entry(status.getFileId(), List.of(status.getLen(), status.getPermission(), status.getOwner(),
          status.getGroup(), status.getReplication(), modified, status.getAccessTime())));
      if (status.isDirectory()) {
        entries.putAll(list(side, snapshot, path));
      }
    }
    return entries;
  }
}
