package differential;

import java.io.IOException;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.SnapshottableDirectoryStatus;

/** Sends the same seeded calls to Staddle and to Apache HDFS. test_differential.py drives it. */
public final class Differential {
  private static final Name ROOT = Name.of("/");
  private static final String RAW = "/.reserved/raw";

  private final Pair pair;
  private final Tally tally = new Tally();
  private Round round;

  public Differential(String staddleConf, String apacheConf) throws IOException, InterruptedException {
    pair = new Pair(staddleConf, apacheConf);
  }

  /** Empties both clusters, so that a seed's calls depend on nothing before them. */
  public void begin(long seed, String[] families) {
    empty(pair.staddle);
    empty(pair.apache);
    pair.forget();
    round = new Round(seed, Set.of(families), pair, tally);
  }

  /** Few enough that no lease lapses meanwhile. */
  public void run(int calls) throws IOException {
    pair.staddle.renewLeases();
    pair.apache.renewLeases();
    round.run(calls);
  }

  public void compareTrees() {
    round.compareTrees();
  }

  public int calls() {
    return tally.calls;
  }

  public int successes() {
    return tally.successes;
  }

  public List<String> mismatches() {
    return tally.mismatches();
  }

  public String report() {
    return tally.toString();
  }

  public static List<String> differences() {
    return Differences.names();
  }

  private static void empty(Side side) {
    side.abandonStreams();
    if (must(side, "getSnapshottableDirListing") instanceof SnapshottableDirectoryStatus[] roots) {
      for (SnapshottableDirectoryStatus status : roots) {
        String root = status.getFullPath().toUri().getPath();
        for (Object snapshot : (List<?>) must(side, "list", Name.child(root, ".snapshot"))) {
          must(side, "deleteSnapshot", root, ((HdfsFileStatus) snapshot).getLocalName());
        }
        must(side, "disallowSnapshot", root);
      }
    }
    for (Object child : (List<?>) must(side, "list", ROOT)) {
      must(side, "delete", "/" + ((HdfsFileStatus) child).getLocalName(), true);
    }
    for (Object attribute : (List<?>) must(side, "listXAttrs", RAW)) {
      must(side, "removeXAttr", RAW, attribute);
    }
    // Apache cannot clear the root's name quota.
    must(side, "setQuota", ROOT, HdfsConstants.QUOTA_DONT_SET - 1, HdfsConstants.QUOTA_RESET, null);
    for (StorageType type : StorageType.getTypesSupportingQuota()) {
      must(side, "setQuota", ROOT, HdfsConstants.QUOTA_DONT_SET, HdfsConstants.QUOTA_RESET, type);
    }
    must(side, "removeAcl", ROOT);
    must(side, "unsetStoragePolicy", ROOT);
    must(side, "setOwner", ROOT, Choices.SUPERUSER, "staff");
    must(side, "setPermission", ROOT, new FsPermission((short) 0777));
    must(side, "setTimes", ROOT, 0L, 0L);
  }

  private static Object must(Side side, String method, Object... arguments) {
    Call call = new Call(Choices.SUPERUSER, method, arguments);
    Answer answer = side.send(call);
    if (answer.failed()) {
      throw new IllegalStateException(call + " -> " + answer);
    }
    return answer.value;
  }
}
