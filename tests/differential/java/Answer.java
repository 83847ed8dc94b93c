package differential;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.hadoop.fs.ContentSummary;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.QuotaUsage;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.fs.permission.AclStatus;
import org.apache.hadoop.hdfs.DFSUtilClient;
import org.apache.hadoop.hdfs.protocol.BatchedDirectoryListing;
import org.apache.hadoop.hdfs.protocol.DirectoryListing;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.HdfsLocatedFileStatus;
import org.apache.hadoop.hdfs.protocol.HdfsPartialListing;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.apache.hadoop.hdfs.protocol.OpenFileEntry;
import org.apache.hadoop.hdfs.protocol.SnapshotDiffReport;
import org.apache.hadoop.hdfs.protocol.SnapshotStatus;
import org.apache.hadoop.hdfs.protocol.SnapshottableDirectoryStatus;
import org.apache.hadoop.hdfs.server.namenode.INodeId;
import org.apache.hadoop.ipc.RemoteException;

/**
 * A result or an exception, as text that is equal on two clusters that agree. Inode ids, which
 * each cluster chooses, are kept apart. Block ids, DataNodes and messages are left out.
 */
final class Answer {
  private static final Pattern BY_INODE = Pattern.compile("(?<=^/\\.reserved/\\.inodes/)\\d+");

  /** Null after an exception. */
  final Object value;
  /** The exception's class without its package, or empty. */
  final String failure;
  final String message;
  final String text;
  final List<Long> inodes = new ArrayList<>();

  private final Timeline timeline;

  Answer(Object result, Timeline timeline) {
    this.timeline = timeline;
    text = render(result);
    boolean failed = result instanceof Throwable;
    value = failed ? null : result;
    failure = failed ? text.substring(text.lastIndexOf('.') + 1) : "";
    message = failed ? String.valueOf(((Throwable) result).getMessage()).lines().findFirst().orElse("") : "";
  }

  private Answer(Answer original, String text) {
    this.text = text;
    timeline = original.timeline;
    value = original.value;
    failure = original.failure;
    message = original.message;
    inodes.addAll(original.inodes);
  }

  Answer withText(String other) {
    return new Answer(this, other);
  }

  boolean failed() {
    return !failure.isEmpty();
  }

  boolean failedWith(String simpleClass, String words) {
    return failure.equals(simpleClass) && message.contains(words);
  }

  @Override
  public String toString() {
    return failed() ? text + ": " + message : text;
  }

  private String render(Object result) {
    if (result instanceof RemoteException remote) {
      return remote.getClassName();
    } else if (result instanceof Throwable thrown) {
      return thrown.getClass().getName();
    } else if (result instanceof Object[] items) {
      return render(Arrays.asList(items));
    } else if (result instanceof List<?> items) {
      return items.stream().map(this::render).collect(Collectors.joining(", ", "[", "]"));
    } else if (result instanceof String path) {
      return BY_INODE.matcher(path).replaceAll(id -> inode(Long.parseLong(id.group())));
    } else if (result instanceof HdfsFileStatus status) {
      return status(status);
    } else if (result instanceof DirectoryListing page) {
      return fields("entries", page.getPartialListing(), "remaining", page.getRemainingEntries());
    } else if (result instanceof BatchedDirectoryListing batch) {
      return fields("listings", batch.getListings(), "more", batch.hasMore());
    } else if (result instanceof HdfsPartialListing part) {
      return fields("of", part.getParentIdx(), "entries", part.getPartialListing(), "failure", part.getException());
    } else if (result instanceof LocatedBlocks blocks) {
      return fields("length", blocks.getFileLength(), "open", blocks.isUnderConstruction(),
          "blocks", blocks.getLocatedBlocks(), "last", blocks.getLastLocatedBlock(),
          "complete", blocks.isLastBlockComplete());
    } else if (result instanceof LocatedBlock block) {
      return block.getStartOffset() + "+" + block.getBlockSize() + "x" + block.getLocations().length;
    } else if (result instanceof ContentSummary summary) {
      return fields("length", summary.getLength(), "files", summary.getFileCount(),
          "directories", summary.getDirectoryCount(), "snapshotLength", summary.getSnapshotLength(),
          "snapshotFiles", summary.getSnapshotFileCount(), "snapshotDirectories", summary.getSnapshotDirectoryCount(),
          "snapshotSpace", summary.getSnapshotSpaceConsumed(), "coding", summary.getErasureCodingPolicy(),
          "usage", usage(summary));
    } else if (result instanceof QuotaUsage usage) {
      return usage(usage);
    } else if (result instanceof AclStatus acl) {
      return fields("acl", acl.toString(), "mode", acl.getPermission());
    } else if (result instanceof OpenFileEntry open) {
      return fields("path", open.getFilePath(), "id", inode(open.getId()));
    } else if (result instanceof SnapshotStatus snapshot) {
      return fields("path", snapshot.getFullPath(), "deleted", snapshot.isDeleted(), "status", snapshot.getDirStatus());
    } else if (result instanceof SnapshottableDirectoryStatus directory) {
      return fields("path", directory.getFullPath(), "snapshots", directory.getSnapshotNumber(),
          "limit", directory.getSnapshotQuota(), "status", directory.getDirStatus());
    } else if (result instanceof SnapshotDiffReport report) {
      return fields("from", report.getFromSnapshot(), "to", report.getLaterSnapshotName(), "diff", report.getDiffList());
    }
    return String.valueOf(result);
  }

  private String status(HdfsFileStatus status) {
    return fields("name", DFSUtilClient.bytes2String(status.getLocalNameInBytes()), "id", inode(status.getFileId()),
        "directory", status.isDirectory(), "length", status.getLen(), "mode", status.getPermission(),
        "owner", status.getOwner(), "group", status.getGroup(),
        "modified", timeline.describe(status.getModificationTime()),
        "accessed", timeline.describe(status.getAccessTime()),
        "replication", status.getReplication(), "blockSize", status.getBlockSize(),
        "children", status.getChildrenNum(), "policy", status.getStoragePolicy(),
        "acl", ((FileStatus) status).hasAcl(), "snapshottable", status.isSnapshotEnabled(),
        "located", status instanceof HdfsLocatedFileStatus located ? located.getLocatedBlocks() : null);
  }

  static String usage(QuotaUsage usage) {
    return String.format("{names=%d nameQuota=%d space=%d spaceQuota=%d typeSpace=%s typeQuota=%s}",
        usage.getFileAndDirectoryCount(), usage.getQuota(), usage.getSpaceConsumed(), usage.getSpaceQuota(),
        byType(usage::getTypeConsumed), byType(usage::getTypeQuota));
  }

  private static String byType(Function<StorageType, Long> figure) {
    return StorageType.getTypesSupportingQuota().stream().map(figure).map(String::valueOf).collect(Collectors.joining("/"));
  }

  private String inode(long id) {
    if (id < INodeId.ROOT_INODE_ID) {
      return Long.toString(id);
    }
    inodes.add(id);
    return "*";
  }

  private String fields(Object... namesAndValues) {
    var text = new StringBuilder("{");
    for (int i = 0; i < namesAndValues.length; i += 2) {
      text.append(i == 0 ? "" : " ").append(namesAndValues[i]).append('=').append(render(namesAndValues[i + 1]));
    }
    return text.append('}').toString();
  }
}
