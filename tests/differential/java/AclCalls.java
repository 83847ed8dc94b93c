package differential;

import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;

/** Access and default ACLs. */
final class AclCalls extends Family {
  private static final List<String> BASE = List.of("user:", "group:", "other:");
  private static final List<String> NAMED = List.of("user:alice", "user:bob", "user:stranger", "group:staff", "group:lab", "mask:");
  private static final List<String> ODD = List.of("mask:alice", "other:bob", "user:", "user:é");

  AclCalls(Choices choose) {
    super(choose);
    add(12, () -> withSpec("setAcl", BASE, true));
    add(22, () -> withSpec("modifyAclEntries", List.of(), true));
    add(10, () -> withSpec("removeAclEntries", List.of(), false));
    add(4, () -> on(choose.directory(), "removeDefaultAcl"));
    add(5, () -> on(choose.live(), "removeAcl"));
    add(12, () -> on(choose.visible(), "getAclStatus"));
  }

  private Call withSpec(String method, List<String> required, boolean withActions) {
    Name name = choose.live();
    HdfsFileStatus status = choose.status(name);
    boolean takesDefaults = status != null && status.isDirectory() || choose.percent(5);
    List<String> keys = new ArrayList<>(choose.percent(90) ? required : List.of());
    for (int count = choose.below(4); count >= 0; count--) {
      String key = (takesDefaults && choose.percent(40) ? "default:" : "")
          + choose.mostly(choose.percent(85) ? NAMED : BASE, ODD);
      if (!keys.contains(key) || choose.percent(10)) {
        keys.add(key);
      }
    }
    // Around the limit of 32 entries.
    for (int count = choose.percent(2) ? 26 + choose.below(8) : 0; count > 0; count--) {
      keys.add("user:many" + count);
    }
    return on(name, method, keys.stream().map(key -> AclEntry.parseAclEntry(key + action(withActions), withActions)).toList());
  }

  private String action(boolean wanted) {
    return wanted ? ":" + (choose.percent(70) ? FsAction.ALL : choose.among(List.of(FsAction.values()))).SYMBOL : "";
  }
}
