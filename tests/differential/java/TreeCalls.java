package differential;

import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.fs.permission.FsCreateModes;
import org.apache.hadoop.fs.permission.FsPermission;

/** Names, listings, owners, modes and times. */
final class TreeCalls extends Family {
  TreeCalls(Choices choose) {
    super(choose);
    add(70, () -> on(choose.fresh(), "mkdirs", creationMode(choose), choose.percent(80)));
    add(30, () -> on(choose.live(), "rename", choose.percent(30) ? choose.directory() : choose.fresh()));
    add(30, () -> on(choose.live(), "rename2", choose.percent(35) ? choose.live() : choose.fresh(), renameOptions()));
    add(25, () -> on(choose.live(), "delete", choose.percent(50)));
    add(25, () -> on(choose.live(), "setPermission", choose.mode()));
    add(25, this::setOwner);
    add(20, () -> on(choose.live(), "setTimes", time(), time()));

    add(25, () -> on(choose.visible(), "getFileInfo"));
    add(5, () -> on(choose.visible(), "getFileLinkInfo"));
    add(10, () -> on(choose.visible(), "getLocatedFileInfo", choose.percent(50)));
    add(35, () -> on(listable(), "getListing", startAfter(), choose.percent(40)));
    add(10, this::getBatchedListing);
    add(20, () -> on(choose.visible(), "getContentSummary"));
    add(25, () -> on(choose.visible(), "checkAccess", choose.among(List.of(FsAction.values()))));
    add(2, () -> on(choose.visible(), "getEnclosingRoot"));
    add(2, () -> on(choose.visible(), "getEZForPath"));
    add(2, () -> on(choose.visible(), "getErasureCodingPolicy"));
  }

  /** With or without the mode from before the umask, which a default ACL uses. */
  static FsPermission creationMode(Choices choose) {
    FsPermission mode = choose.mode();
    return choose.percent(60) ? mode : FsCreateModes.applyUMask(mode, new FsPermission(choose.percent(80) ? "002" : "027"));
  }

  private Rename[] renameOptions() {
    return choose.among(List.of(new Rename[] {Rename.NONE}, new Rename[] {Rename.OVERWRITE},
        new Rename[] {Rename.OVERWRITE}, new Rename[] {Rename.TO_TRASH}, new Rename[] {Rename.OVERWRITE, Rename.TO_TRASH}));
  }

  private Call setOwner() {
    String owner = choose.percent(30) ? null : choose.mostly(Choices.USERS.subList(1, 6), List.of("nobody", ""));
    String group = choose.percent(30) ? null : choose.mostly(List.of("staff", "lab"), List.of("supergroup", "none", ""));
    Call call = on(choose.live(), "setOwner", owner, group);
    return choose.percent(60) ? call.as(choose.superuser()) : call;
  }

  private long time() {
    return choose.mostly(List.of(-1L, 0L, 1L + choose.below(1000), 1L + choose.below(1000)), List.of(-2L, Timeline.CLOCK_FROM - 1));
  }

  private Name listable() {
    return choose.percent(85) ? choose.visibleDirectory() : choose.visible();
  }

  private byte[] startAfter() {
    return (choose.percent(60) ? "" : choose.name()).getBytes(StandardCharsets.UTF_8);
  }

  private Call getBatchedListing() {
    Name[] names = Stream.generate(this::listable).limit(choose.mostly(List.of(1, 2, 3, 4), List.of(5))).toArray(Name[]::new);
    return new Call(choose.userFor(names[0]), "getBatchedListing", names, choose.percent(30));
  }
}
