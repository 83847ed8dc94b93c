package differential;

import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.apache.hadoop.hdfs.server.namenode.INodeId;

/** The two clusters, and which inode of one is which of the other. */
final class Pair {
  /** One call, and what each cluster said. */
  record Exchange(Call call, Answer staddle, Answer apache, boolean agrees) {
    /** Whether the answers are alike once the fields that this pattern names are left out. */
    boolean agreesBut(String fields) {
      String field = "\\b(" + fields + ")=[^ }]*";
      return staddle.text.replaceAll(field, "").equals(apache.text.replaceAll(field, ""));
    }

    boolean bothSucceeded() {
      return !staddle.failed() && !apache.failed();
    }
  }

  final Timeline timeline = new Timeline();
  final Side staddle;
  final Side apache;

  private final Executor apacheCaller = Executors.newSingleThreadExecutor();
  private final Map<Long, Long> toStaddle = new HashMap<>();
  private final Map<Long, Long> toApache = new HashMap<>();

  Pair(String staddleConf, String apacheConf) throws IOException, InterruptedException {
    staddle = new Side(staddleConf, timeline, id -> toStaddle.getOrDefault(id, INodeId.ROOT_INODE_ID));
    apache = new Side(apacheConf, timeline, id -> id);
  }

  Exchange send(Call call) {
    var sent = CompletableFuture.supplyAsync(() -> apache.send(call), apacheCaller);
    Answer ours = staddle.send(call);
    return compare(call, ours, sent.join());
  }

  Exchange compare(Call call, Answer ours, Answer theirs) {
    return new Exchange(call, ours, theirs, ours.text.equals(theirs.text) && sameInodes(ours, theirs));
  }

  /** Apache's result for the superuser, or null. */
  Object askApache(String method, Object... arguments) {
    return apache.send(new Call(Choices.SUPERUSER, method, arguments)).value;
  }

  /** Inodes are matched when they are first seen, and must stay so. */
  private boolean sameInodes(Answer ours, Answer theirs) {
    boolean same = ours.inodes.size() == theirs.inodes.size();
    for (int i = 0; same && i < ours.inodes.size(); i++) {
      long our = ours.inodes.get(i);
      long their = theirs.inodes.get(i);
      same = toStaddle.computeIfAbsent(their, id -> our) == our && toApache.computeIfAbsent(our, id -> their) == their;
    }
    return same;
  }

  void forget() {
    toStaddle.clear();
    toApache.clear();
    timeline.clear();
  }
}
