package differential;

import java.util.List;

/** Snapshots and their differences. The other families read through them. */
final class SnapshotCalls extends Family {
  private static final List<String> NAMES = List.of("s1", "s2", "s3", "s4", "s5", "é", "x y");
  private static final List<String> ODD_NAMES = List.of(".snapshot", "a/b", "a:b", "..", "n".repeat(41));

  SnapshotCalls(Choices choose) {
    super(choose);
    add(7, () -> on(shallow(), "allowSnapshot").as(choose.superuser()));
    add(2, () -> on(root(), "disallowSnapshot").as(choose.superuser()));
    add(18, () -> on(root(), "createSnapshot", choose.mostly(NAMES, ODD_NAMES)));
    add(9, () -> delete(root()));
    add(4, () -> rename(root()));
    add(4, () -> on(root(), "getSnapshotListing"));
    add(3, () -> new Call(choose.among(Choices.USERS), "getSnapshottableDirListing"));
    add(4, () -> on(Name.of(Name.child(root().plain(), ".snapshot")), "list"));
    add(10, () -> diff("getSnapshotDiffReport"));
    add(10, () -> diff("getSnapshotDiffReportListing"));
  }

  /** High in the tree, so that much happens under it. */
  private Name shallow() {
    return choose.percent(25) ? choose.directory() : choose.matching((path, status) -> status.isDirectory() && path.lastIndexOf('/') == 0 && path.length() > 1);
  }

  private Name root() {
    return choose.matching((path, status) -> status.isSnapshotEnabled() && Choices.isLive(path) && path.length() > 1);
  }

  private Call delete(Name root) {
    return on(root, "deleteSnapshot", snapshot(root));
  }

  private Call rename(Name root) {
    return on(root, "renameSnapshot", snapshot(root), choose.mostly(NAMES, ODD_NAMES));
  }

  private String snapshot(Name root) {
    String prefix = Name.child(root.plain(), ".snapshot/");
    List<String> taken = choose.paths((path, status) -> path.startsWith(prefix) && path.indexOf('/', prefix.length()) < 0);
    return taken.isEmpty() || choose.percent(5) ? choose.among(NAMES) : choose.among(taken).substring(prefix.length());
  }

  /** An empty name is the present. A diff may be asked of a directory below the snapshots' own. */
  private Call diff(String method) {
    Name root = root();
    Name scope = choose.percent(85) ? root : choose.matching((path, status) -> Choices.isLive(path) && status.isDirectory() && Name.isWithin(path, root.plain()));
    return on(scope, method, choose.percent(10) ? "" : snapshot(root), choose.percent(30) ? "" : snapshot(root));
  }
}
