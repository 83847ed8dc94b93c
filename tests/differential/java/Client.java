package differential;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeoutException;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.hdfs.DFSOutputStream;
import org.apache.hadoop.hdfs.DFSUtilClient;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream.SyncFlag;
import org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException;
import org.apache.hadoop.hdfs.protocol.BatchedDirectoryListing;
import org.apache.hadoop.hdfs.protocol.ClientProtocol;
import org.apache.hadoop.hdfs.protocol.DirectoryListing;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.OpenFileEntry;
import org.apache.hadoop.hdfs.protocol.OpenFilesIterator.OpenFilesType;
import org.apache.hadoop.hdfs.protocol.SnapshotDiffReport;
import org.apache.hadoop.io.IOUtils;
import org.apache.hadoop.ipc.RemoteException;

/**
 * One user of one cluster. Its public methods are the calls that take several RPCs. Each returns
 * only when the cluster has settled, so that no later answer depends on timing.
 */
final class Client {
  private static final int BUFFER_BYTES = 4096;
  private static final long PATIENCE_NANOS = 120_000_000_000L;

  final DFSClient dfs;
  final ClientProtocol namenode;
  private DFSOutputStream held;

  Client(DFSClient dfs) {
    this.dfs = dfs;
    namenode = dfs.getNamenode();
  }

  public void write(String path, FsPermission mode, EnumSet<CreateFlag> flags, short replication, long blockSize, int length)
      throws Exception {
    finish(dfs.create(path, mode, flags, true, replication, blockSize, null, BUFFER_BYTES, null), length);
  }

  public void append(String path, EnumSet<CreateFlag> flags, int length) throws Exception {
    finish((DFSOutputStream) dfs.append(path, BUFFER_BYTES, flags, null, null).getWrappedStream(), length);
  }

  /** Leaves the file open, with its bytes synced, until {@link #release}. */
  public void hold(String path, long blockSize, int length) throws Exception {
    var out = dfs.create(path, null, EnumSet.of(CreateFlag.CREATE), true, (short) 2, blockSize, null, BUFFER_BYTES, null);
    try {
      fill(out, length);
      out.hsync(EnumSet.of(SyncFlag.UPDATE_LENGTH));
      held = out;
    } catch (IOException refused) {
      throw giveUp(out, refused);
    }
  }

  /** Asks the NameNode first: a DataNode learns at some later time that a file is gone. */
  public boolean release() throws IOException {
    DFSOutputStream out = held;
    if (out == null) {
      return false;
    }
    try {
      namenode.fsync("/", out.getFileId(), dfs.getClientName(), -1);
      out.close();
      return true;
    } finally {
      abandon();
    }
  }

  public String read(String path) throws IOException {
    try (var in = dfs.open(path)) {
      byte[] content = in.readAllBytes();
      return content.length + " bytes with hash " + Arrays.hashCode(content);
    }
  }

  public boolean truncate(String path, long length) throws Exception {
    return settle(path, namenode.truncate(path, length, dfs.getClientName()));
  }

  public boolean recoverLease(String path) throws Exception {
    return settle(path, namenode.recoverLease(path, dfs.getClientName()));
  }

  /** Every page. */
  public List<HdfsFileStatus> list(String path) throws IOException {
    List<HdfsFileStatus> entries = new ArrayList<>();
    for (byte[] after = HdfsFileStatus.EMPTY_NAME; after != null; ) {
      DirectoryListing page = namenode.getListing(path, after, false);
      if (page == null) {
        return null;
      }
      entries.addAll(List.of(page.getPartialListing()));
      after = page.hasMore() ? page.getLastName() : null;
    }
    return entries;
  }

  /** Every batch, since the position between two is the cluster's own. */
  public List<BatchedDirectoryListing> getBatchedListing(String[] paths, boolean located) throws IOException {
    List<BatchedDirectoryListing> batches = new ArrayList<>();
    for (byte[] after = HdfsFileStatus.EMPTY_NAME; after != null; ) {
      BatchedDirectoryListing batch = namenode.getBatchedListing(paths, after, located);
      batches.add(batch);
      after = batch != null && batch.hasMore() ? batch.getStartAfter() : null;
    }
    return batches;
  }

  public List<OpenFileEntry> listOpenFiles(String path) throws IOException {
    List<OpenFileEntry> files = new ArrayList<>();
    for (var open = dfs.listOpenFiles(EnumSet.of(OpenFilesType.ALL_OPEN_FILES), path); open.hasNext(); ) {
      files.add(open.next());
    }
    return files;
  }

  /** Every page, joined as DistributedFileSystem does. */
  public SnapshotDiffReport getSnapshotDiffReportListing(String path, String from, String to) throws IOException {
    return DFSUtilClient.getSnapshotDiffReport(
        path, from, to, namenode::getSnapshotDiffReport, namenode::getSnapshotDiffReportListing);
  }

  void abandon() {
    held = null;
    dfs.closeAllFilesBeingWritten(true);
  }

  private void finish(DFSOutputStream out, int length) throws Exception {
    try {
      fill(out, length);
      out.close();
    } catch (IOException refused) {
      throw giveUp(out, refused);
    }
  }

  /** The one DataNode has no disk for cold files, so they stay as they are. */
  private void fill(DFSOutputStream out, int length) throws IOException {
    if (length > 0 && namenode.getFileInfo(byId(out)).getStoragePolicy() != HdfsConstants.COLD_STORAGE_POLICY_ID) {
      byte[] content = new byte[length];
      new Random(length).nextBytes(content);
      out.write(content);
    }
  }

  /** Closes a file whose writer was stopped, by a quota say. Its last block's report may be on its way. */
  private IOException giveUp(DFSOutputStream out, IOException cause) throws Exception {
    IOUtils.closeStream(out);
    await(() -> {
      try {
        return namenode.recoverLease(byId(out), dfs.getClientName());
      } catch (RemoteException refused) {
        return !refused.getClassName().equals(AlreadyBeingCreatedException.class.getName());
      }
    });
    return cause;
  }

  /** The path that opened a file may have named the inode that it replaced. */
  private static String byId(DFSOutputStream out) {
    return "/.reserved/.inodes/" + out.getFileId();
  }

  private boolean settle(String path, boolean isDone) throws Exception {
    await(() -> isDone || namenode.isFileClosed(path));
    return isDone;
  }

  private static void await(Callable<Boolean> condition) throws Exception {
    for (long start = System.nanoTime(); !condition.call(); Thread.sleep(5)) {
      if (System.nanoTime() - start > PATIENCE_NANOS) {
        throw new TimeoutException("the file stays open");
      }
    }
  }
}
