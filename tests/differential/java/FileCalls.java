package differential;

import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import org.apache.hadoop.crypto.CryptoProtocolVersion;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.io.EnumSetWritable;

/** Files, their bytes and their leases. */
final class FileCalls extends Family {
  /** The client names of bare calls. */
  static final List<String> HOLDERS = List.of("first", "second");

  private static final long BLOCK = 512;

  /** The user who holds a stream open, if any. */
  private String holder;

  FileCalls(Choices choose) {
    super(choose);
    add(25, this::create);
    add(4, () -> on(choose.file(), "complete", choose.among(HOLDERS), null, 0L));
    add(35, () -> on(destination(), "write", choose.mode(), flags(), replication(), blockSize(), length()));
    add(15, () -> on(choose.file(), "append", appendFlags(), length()));
    add(8, this::holdOrRelease);
    add(10, this::truncate);
    add(12, this::concat);
    add(6, () -> on(choose.file(), "recoverLease"));
    add(15, () -> on(choose.file(), "setReplication", replication()));

    add(15, () -> on(choose.visibleFile(), "read"));
    add(15, () -> on(choose.visibleFile(), "getBlockLocations", offset(), offset()));
    add(5, () -> on(choose.visibleFile(), "isFileClosed"));
    add(3, () -> on(choose.visibleFile(), "getPreferredBlockSize"));
    add(2, () -> on(choose.directory(), "listOpenFiles").as(choose.superuser()));
  }

  private Name destination() {
    return choose.percent(10) ? choose.file() : choose.fresh();
  }

  /** An empty file, which now and then stays open. */
  private Call create() {
    Name name = destination();
    String client = choose.among(HOLDERS);
    String policy = choose.percent(95) ? null : choose.among(PolicyCalls.POLICIES);
    Call call = on(name, "create", TreeCalls.creationMode(choose), client, new EnumSetWritable<>(flags()),
        choose.percent(80), replication(), blockSize(), CryptoProtocolVersion.supported(), null, policy);
    if (choose.percent(80)) {
      sequels.add(new Call(call.user(), "complete", name, client, null, 0L));
    }
    return call;
  }

  /** A stream that stopped at a block's end would be in a race with that block's report. */
  private Call holdOrRelease() {
    Call call = holder == null ? on(choose.fresh(), "hold", 2 * BLOCK, length() | 1) : new Call(holder, "release");
    holder = holder == null ? call.user() : null;
    return call;
  }

  private Call truncate() {
    Name name = choose.file();
    HdfsFileStatus status = choose.status(name);
    long now = status == null ? 0 : status.getLen();
    long inside = choose.below((int) now + 1);
    return on(name, "truncate", choose.mostly(List.of(0L, now, inside, inside, inside / BLOCK * BLOCK), List.of(-1L, now + 1)));
  }

  private Call concat() {
    Name target = choose.matching((path, status) -> Choices.isLive(path) && !status.isDirectory() && !siblings(path).isEmpty());
    List<String> siblings = new ArrayList<>(siblings(target.plain()));
    List<Name> sources = new ArrayList<>();
    for (int count = choose.mostly(List.of(1, 1, 2), List.of(0, 3)); count > 0; count--) {
      if (choose.percent(8) || siblings.isEmpty() && sources.isEmpty()) {
        sources.add(choose.percent(30) && !sources.isEmpty() ? sources.get(0) : choose.file());
      } else if (!siblings.isEmpty()) {
        sources.add(Name.of(siblings.remove(choose.below(siblings.size()))));
      }
    }
    return on(target, "concat", (Object) sources.toArray(Name[]::new));
  }

  private List<String> siblings(String file) {
    String directory = Name.parent(file.isEmpty() ? "/" : file);
    return choose.paths((path, status) -> status.getLen() > 0 && !path.equals(file) && Name.parent(path).equals(directory));
  }

  private EnumSet<CreateFlag> flags() {
    return choose.mostly(
        List.of(EnumSet.of(CreateFlag.CREATE), EnumSet.of(CreateFlag.CREATE, CreateFlag.OVERWRITE)),
        List.of(EnumSet.of(CreateFlag.OVERWRITE)));
  }

  private EnumSet<CreateFlag> appendFlags() {
    return choose.percent(75) ? EnumSet.of(CreateFlag.APPEND) : EnumSet.of(CreateFlag.APPEND, CreateFlag.NEW_BLOCK);
  }

  private short replication() {
    return choose.mostly(List.of(1, 2, 3), List.of(0, -1, 512, 513)).shortValue();
  }

  private long blockSize() {
    return choose.mostly(List.of(2 * BLOCK, 2 * BLOCK, 2 * BLOCK, BLOCK), List.of(0L, 8 * BLOCK));
  }

  private int length() {
    return choose.among(List.of(0, 1024, 1 + choose.below(100), 1 + choose.below(1000), 1 + choose.below(2500)));
  }

  private long offset() {
    return choose.mostly(List.of(0L, 1024L, (long) choose.below(3000)), List.of(-1L, Long.MAX_VALUE));
  }
}
